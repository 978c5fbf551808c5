//! `read.expect`, and the warning that needs no recipe: `units_differ`.

use crate::support::*;

const EXPECT: &str = "expect: [{name: celsius, that: \"TEMP.attrs.units IN ('degC', 'degree_Celsius')\"},
  {name: plausible, that: 'TEMP.max < 40 AND TIME.max < now()', severity: warn}, {name: absent, that: PSAL.max < 0}]";

#[test]
fn a_file_that_misses_an_expectation_fails_and_leaves_its_predecessor() {
    let site = Site::new(&format!("read: {{split: {{TIME: 1}}, {EXPECT}}}\n{SYNC}"));
    site.mooring("in/a.nc", "M1", "degC", 38);
    let outcome = site.run().exits(0).says("the expectation plausible is false (TEMP.max = 40.0, TIME.max = ");
    assert_eq!(outcome.warnings(), ["unexpected"]);

    site.mooring("in/a.nc", "M1", "K", 283);
    site.ndkeep(&["plan", "recipe.yaml", "--read", "--json"]).exits(3).lists(&["in/a.nc unexpected"]);
    site.run_idle(3).lists(&["in/a.nc unexpected"]).says(r#"celsius is false (TEMP.attrs.units = \"K\")"#);
    assert_eq!(site.values_of("a.nc", "TEMP"), json!([38.0, 39.0, 40.0]));

    site.recipe(&format!("read: {{fixes: [{KELVIN}], {EXPECT}}}\n{SYNC}"));
    site.run().exits(0).lists(&["in/a.nc replaced"]).omits("unexpected");
}

#[test]
fn new_units_are_a_warning_of_the_step_and_info_counts_each_spelling() {
    let site = Site::new(&format!("read: {{strict: true}}\n{SYNC}"));
    site.mooring("in/a.nc", "M1", "degC", 1);
    assert!(site.run().exits(0).warnings().is_empty());
    site.mooring("in/b.nc", "M1", "K", 283);
    site.mooring("in/c.nc", "M1", "K", 283);
    let message = r#"TEMP has the units "degC" in a.nc, "K" in in/b.nc"#;
    site.ndkeep(&["plan", "recipe.yaml", "--read"]).exits(0).says(message);
    site.ndkeep(&["run", "recipe.yaml"]).exits(0).says("units_differ").says(message);
    site.mooring("in/d.nc", "M1", "K", 283);
    assert!(site.run().exits(0).warnings().is_empty());

    assert_eq!(site.info()["variables"][1]["unit_counts"], json!({"K": 3, "degC": 1}));
    site.on_table("info", &[]).says("units differ");
    assert_eq!(site.run_with(&["--rebuild"]).exits(0).warnings(), ["units_differ"]);
}
