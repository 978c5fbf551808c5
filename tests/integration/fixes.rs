//! What `read.fixes` does to a file as it is read.

use super::support::*;

fn loaded_with(fixes: &[&str]) -> Site {
    let site = Site::new(&with_fixes(fixes, SYNC));
    site.mooring("in/k.nc", "M1", "K", 283);
    site.mooring("in/c.nc", "M2", "degC", 20);
    site.run().exits(0);
    site
}

#[test]
fn a_fix_changes_the_files_that_it_matches_and_is_recorded_with_them() {
    let site = loaded_with(&[KELVIN]);
    assert_eq!(
        site.answer("SELECT source_file, TEMP.min, TEMP.max, TEMP.attrs.units, source.fixes FROM datasets ORDER BY 1"),
        ["c.nc,20.0,22.0,degC,", r#"k.nc,10.0,12.0,degC,"[{""name"":""kelvin"",""why"":""Logger 7""}]""#]
    );
    assert_eq!(site.run_idle(0).json()["fixes"], json!([{"name": "kelvin", "datasets": 1}]));
    site.on_table("verify", &["--recipe", "recipe.yaml"]).exits(0);

    let inspect = |file| site.ndkeep(&["inspect", file, "--recipe", "recipe.yaml"]).exits(0);
    inspect("in/k.nc").says("matched      kelvin: Logger 7").says("[10.0, 11.0, 12.0]");
    inspect("in/c.nc").says("not matched  kelvin");

    site.on_table("export", &["out"]).exits(0);
    let exported = site.ndkeep(&["inspect", "out/in/k.nc", "--json"]).exits(0).json();
    assert_eq!(exported["attrs"]["history"], "ndkeep fix kelvin: Logger 7");
    assert_eq!(exported["variables"]["TEMP"]["values"], json!([10.0, 11.0, 12.0]));
}

#[test]
fn fixes_apply_in_order_and_never_trigger_each_other() {
    let double = "{name: double, set: {TEMP: TEMP * 2, BEFORE: TEMP}, attributes: {BEFORE: {units: degC}}}";
    let was_celsius = "{name: was-celsius, when: \"TEMP.attrs.units = 'degC'\", global_attributes: {kept: true}}";
    let site = loaded_with(&[KELVIN, double, was_celsius]);
    let row = &site.rows_of("k.nc")[0];
    assert_eq!(row["variables"]["TEMP"]["values"], json!([20.0, 22.0, 24.0]));
    assert_eq!(
        row["variables"]["BEFORE"],
        json!({"dims": ["TIME"], "shape": [3], "attrs": {"units": "degC"}, "values": [10.0, 11.0, 12.0]})
    );
    assert!(row["attrs"]["kept"].is_null());
    assert_eq!(site.rows_of("c.nc")[0]["attrs"]["kept"], true);
}

#[test]
fn where_chooses_points_by_values_indices_and_attributes() {
    let site = loaded_with(&[
        "{name: fouled, when: \"attrs.station = 'M1'\", where: \"TIME BETWEEN '2024-03-02' AND '2024-03-09'\", \
         set: {QC: 4, TEMP: NULL}}",
        "{name: last, where: \"TIME_index = 2 AND attrs.station = 'M2' AND source.path LIKE 'in/%'\", \
         set: {QC: 6 / (TIME_index - 1), TIME: \"TIME + INTERVAL '1 day'\"}}",
    ]);
    assert_eq!(site.values_of("k.nc", "TEMP"), json!([283.0, null, null]));
    assert_eq!(site.values_of("k.nc", "QC"), json!([1, 4, 4]));
    assert_eq!(site.values_of("c.nc", "QC"), json!([1, 1, 6]));
    assert!(site.values_of("c.nc", "TIME")[2].as_str().unwrap().starts_with("2024-03-04"));
}

#[test]
fn attributes_are_mended_before_decoding() {
    let fix = "{name: logger, when: \"TIME.max < '1990-01-01'\", global_attributes: {comment: null, made: 2024}, \
               attributes: {TIME: {units: days since 2024-01-01}, TEMP: {scale_factor: 1.0e-1, missing_value: -999, \
               add_offset: null}}}";
    let site = Site::new(&with_fixes(&[fix], SYNC));
    let cdl = r#"dimensions: n = 2; variables: int TIME(n); TIME:units = "days since 1970-01-01"; short TEMP(n);
        TEMP:scale_factor = 0.01f; TEMP:add_offset = 5.f; :comment = "wrong"; data: TIME = 0, 1; TEMP = 150, -999;"#;
    site.netcdf("in/a.nc", "classic", cdl);
    site.run().exits(0);
    site.on_table("export", &["out"]).exits(0);
    for row in [site.scan(&[]).remove(0), site.ndkeep(&["inspect", "out/in/a.nc", "--json"]).json()] {
        assert_eq!(row["variables"]["TEMP"]["values"], json!([15.0, null]));
        assert!(row["variables"]["TIME"]["values"][1].as_str().unwrap().starts_with("2024-01-02"));
        assert_eq!((&row["attrs"]["comment"], &row["attrs"]["made"]), (&Value::Null, &json!(2024)));
    }
    site.on_table("info", &[]).says("float32");
}

#[test]
fn later_fixes_and_require_go_by_new_names_and_a_fix_may_use_what_it_drops() {
    let old = "{name: old, when: temperature IS NOT NULL, rename: {temperature: TEMP, t: TIME}, drop: ['[UV]'], \
               set: {SPEED: sqrt(U * U + V * V)}}";
    let site = Site::new(&format!(
        "read: {{require: [TEMP, SPEED], fixes: [{old}, {{name: up, set: {{TEMP: TEMP + TIME}}}}]}}\n{SYNC}"
    ));
    let cdl = "dimensions: t = 2; variables: float temperature(t); int U(t); int V; \
               data: temperature = 1, 1; U = 3, 0; V = 4;";
    site.netcdf("in/a.nc", "classic", cdl);
    site.netcdf("in/b.nc", "classic", "dimensions: TIME = 1; variables: float TEMP(TIME); data: TEMP = 1;");
    site.run().exits(3).lists(&["in/a.nc added", "in/b.nc missing_variable"]);
    let variables = &site.scan(&[])[0]["variables"];
    assert_eq!(variables.as_object().unwrap().len(), 2);
    assert_eq!((&variables["TEMP"]["values"], &variables["TEMP"]["dims"]), (&json!([1.0, 2.0]), &json!(["TIME"])));
    assert_eq!(variables["SPEED"]["values"], json!([5.0, 4.0]));
}

#[test]
fn a_value_that_does_not_fit_fails_the_file_and_keeps_its_row() {
    let site = loaded_with(&[]);
    for (set, cause) in [
        ("QC: QC * 200", "the value 200 does not fit its type int8"),
        ("QC: QC / 2.0", "the value 0.5 does not fit"),
        ("TEMP: TEMP * 1e300", "does not fit its type float32"),
        ("TEMP: \"'warm'\"", "does not fit"),
        ("TIME: 5", "does not fit its type timestamp"),
        ("TEMP: TEMPP - 273", "the file has no TEMPP"),
        ("QC: QC / (QC - 1)", "zero"),
    ] {
        site.recipe(&with_fixes(&[&format!("{{name: bad, when: \"source.key = 'k.nc'\", set: {{{set}}}}}")], SYNC));
        site.run_idle(3).lists(&["in/k.nc fix_failed"]).says("the fix bad fails on").says(cause);
    }
    assert_eq!(site.values_of("k.nc", "TEMP"), json!([283.0, 284.0, 285.0]));
}

#[test]
fn a_name_that_a_file_lacks_is_null() {
    let when = "NO.max - NO.min > INTERVAL '1 day' OR abs(NO.attrs.x) = 1 OR NO.shape[1] > 0 \
                OR lower(attrs.no) LIKE 'x%' OR attrs.no[1] = 2 \
                OR date_part('year', NO.min) IN (1, 2) OR TEMP.max BETWEEN NO.min AND 0";
    let never = format!("{{name: never, when: \"{when}\", set: {{TEMP: 0}}}}");
    let others =
        "{name: others, when: \"coalesce(attrs.no, 'a') = 'a' AND NO IS NULL\", set: {PSAL: PSAL + 1, X: NULL}}";
    let site = loaded_with(&[&never, others]);
    assert_eq!(site.run_idle(0).warnings(), ["fix_unused"]);
    assert_eq!(site.info_brief()["variables"], json!(["TIME", "TEMP", "QC"]));

    site.recipe(&with_fixes(&["{name: typo, where: TIMEE > '2024-03-02', set: {TEMP: 0}}"], SYNC));
    site.run().exits(0).says("`where` of the fix typo names TIMEE");
    assert_eq!(site.values_of("c.nc", "TEMP"), json!([20.0, 21.0, 22.0]));
}

#[test]
fn an_attribute_that_is_a_number_in_one_file_is_compared_as_text() {
    let site = loaded_with(&[KELVIN]);
    site.netcdf("in/n.nc", "classic", "variables: float TEMP; TEMP:units = 1; data: TEMP = 7;");
    site.run().exits(0).lists(&["in/n.nc added"]);
    assert_eq!(site.values_of("n.nc", "TEMP"), json!([7.0]));
    site.run_idle(0);
}

#[test]
fn a_split_file_is_matched_as_a_whole_and_fixed_in_every_row() {
    let fix =
        "{name: hot, when: 'TEMP.max > 284 AND TEMP.shape[1] = 3', where: TIME_index > 0, set: {TEMP: TIME_index}}";
    let site = Site::new(&format!("read: {{split: {{TIME: 1}}, fixes: [{fix}]}}\n{SYNC}"));
    site.mooring("in/k.nc", "M1", "K", 283);
    site.run().exits(0);
    assert_eq!(site.values_of("k.nc", "TEMP"), json!([283.0, 1.0, 2.0]));
    site.run_idle(0);
    site.on_table("verify", &["--recipe", "recipe.yaml"]).exits(0);
}

#[test]
fn a_template_stays_one_text_inside_sql() {
    let fix = "{name: one, when: \"attrs.station = '{{ station }}'\", set: {TEMP: 0}}";
    let site = Site::new(&format!("vars: {{station: M1}}\n{}", with_fixes(&[fix], SYNC)));
    site.mooring("in/a.nc", "O'Neill", "degC", 1);
    site.run_with(&["--var", "station=x' OR 'a' = 'a"]).exits(0);
    assert_eq!(site.values_of("a.nc", "TEMP"), json!([1.0, 2.0, 3.0]));
    site.run_with(&["--var", "station=O'Neill"]).exits(0).lists(&["in/a.nc replaced"]);
}

#[test]
fn a_wrong_fix_is_refused_with_its_line() {
    let site = Site::new(SYNC);
    for (keys, cause) in [
        ("when: TEMP.max >", "syntax error"),
        ("when: TEMP > 5", "`TEMP` is not one value of a whole file"),
        ("when: max(TEMP.max) > 5", "takes many rows"),
        ("when: source.fixes IS NULL", "has no `source.fixes`"),
        ("when: TIME.max < now()", "would differ from run to run"),
        ("when: TEMP.max IN (SELECT 1)", "cannot have a query"),
        ("when:", "`when` is empty"),
        ("set: {TEMP: TEMP.max}", "a point has no `TEMP.max`"),
        ("set: {TEMP: sqr(TEMP)}", "did you mean `sqrt`"),
        ("where: TEMP > 1", "`where` chooses the points for `set`"),
        ("attributes: {units: K}", "global_attributes"),
        ("global_attributes: {source_file: x}", "set by ndkeep itself"),
        ("wehn: true", "did you mean `when`"),
    ] {
        site.recipe(&format!("read:\n  fixes:\n    - name: a\n      drop: X\n      {keys}\n{SYNC}"));
        site.ndkeep(&["validate", "recipe.yaml"]).exits(2).says("recipe.yaml:7:").says(cause);
    }
    for (fixes, cause) in [
        (&["{drop: X}"][..], "`name` is missing"),
        (&["{name: a}"], "changes nothing"),
        (&["{name: a, drop: X}", "{name: a, drop: Y}"], "two entries of `fixes` are called a"),
    ] {
        site.recipe(&with_fixes(fixes, SYNC));
        site.ndkeep(&["validate", "recipe.yaml"]).exits(2).says(cause);
    }
}
