//! `history`, `diff`, `restore`, `tag`, `delete` and `verify`.

use crate::support::*;

/// Version 1 has a and b. Later a is replaced, b is removed, and c brings a new variable.
fn changed_site() -> Site {
    let site = Site::loaded(SYNC, [("a.nc", 1), ("b.nc", 2)]);
    site.profile("in/a.nc", 3);
    site.remove("in/b.nc");
    site.typed_profile("in/c.nc", "double", 4, "DOXY");
    site.run().exits(0);
    site
}

#[test]
fn history_and_diff_tell_what_changed() {
    let site = changed_site();
    site.on_table("tag", &["first", "--version", "1"]).exits(0);
    let first = &site.history()[0];
    assert_eq!(
        [&first["recipe"], &first["step"], &first["tags"]],
        [&json!("recipe.yaml"), &json!("sync"), &json!(["first"])]
    );
    site.on_table("history", &[]).exits(0).says("1 added, 1 replaced").says("1 removed");
    let diff = site.on_table("diff", &["first", "4", "--json"]).exits(0).json();
    assert_eq!(
        [&diff["added"], &diff["replaced"], &diff["removed"]],
        [&json!(["c.nc"]), &json!(["a.nc"]), &json!(["b.nc"])]
    );
    assert_eq!(diff["schema_changes"], json!([{"name": "DOXY", "before": null, "after": "int32"}]));
}

#[test]
fn restore_makes_a_new_version_and_the_next_run_works_from_it() {
    let site = changed_site();
    site.on_table("restore", &["1"]).exits(0);
    assert_eq!(site.versions(), [1, 2, 3, 4, 5]);
    assert_eq!(site.contents(), holding([("a.nc", 1), ("b.nc", 2)]));
    site.typed_profile("in/d.nc", "double", 5, "PSAL");
    site.run().exits(0).lists(&["in/a.nc replaced", "in/b.nc removed", "in/c.nc added", "in/d.nc added"]);
    assert_eq!(site.contents(), holding([("a.nc", 3), ("c.nc", 4), ("d.nc", 5)]));
}

#[test]
fn a_tag_stays_unless_it_is_moved() {
    let site = Site::loaded("steps: [ingest: {files: 'in/*'}, tag: {tag: good}]", [("a.nc", 1)]);
    site.run_idle(0).omits("stays");
    site.profile("in/b.nc", 2);
    site.run().exits(0).says("stays at version 1");
    site.on_table("tag", &["good"]).exits(1).says("--move");
    site.on_table("tag", &["größe"]).exits(2);
    assert_eq!(site.names(&["--version", "good"]), ["a.nc"]);
    site.recipe("steps: [tag: {tag: good, move: true}]");
    site.run().exits(0);
    assert_eq!(site.on_table("tag", &["--json"]).json(), json!({"good": 2}));
    site.on_table("tag", &["good", "--remove"]).exits(0);
    site.on_table("scan", &["--version", "good"]).exits(2).says("no tag");
}

#[test]
fn delete_says_that_the_file_will_return() {
    let site = Site::loaded(INGEST, [("a.nc", 1), ("b.nc", 2)]);
    site.on_table("delete", &["--filter", "TEMP.values[1] = 9"]).exits(0).says("Deleted 0");
    site.on_table("delete", &["--filter", "TEMP.values[1] = 1"]).exits(0).says("`exclude`");
    assert_eq!((site.versions(), site.contents()), (vec![1, 2], holding([("b.nc", 2)])));
    site.run().exits(0).lists(&["in/a.nc added"]);
}

#[test]
fn verify_finds_changed_sources_and_damaged_data() {
    let site = Site::loaded(INGEST, [("a.nc", 1), ("b.nc", 2)]);
    let verify = || site.on_table("verify", &["--recipe", "recipe.yaml"]);
    verify().exits(0).says("Compared 2 file(s)");
    site.profile("in/a.nc", 3);
    site.profile("in/c.nc", 4);
    verify().exits(1).says("in/a.nc has changed").says("in/c.nc has no row").omits("b.nc");
    site.recipe(&format!("read: {{rename: {{TEMP: T}}}}\n{INGEST}"));
    verify().exits(1).says("b.nc: its rows differ");
    site.files("t.lance/data").iter().for_each(|file| site.write(file, "junk"));
    site.on_table("verify", &[]).exits(1).says("cannot be read");
}

#[test]
fn delete_refuses_to_take_a_value_in_a_sibling_for_null() {
    let site = Site::new(&format!("table: {{uri: {TABLE}, casting: rescue}}\n{INGEST}"));
    site.netcdf("in/number", "netCDF-4", "variables: int v; :qc = 1; data: v = 1;");
    site.netcdf("in/text", "netCDF-4", r#"variables: string v; :qc = "good"; data: v = "x";"#);
    site.netcdf("in/without", "netCDF-4", "variables: int other; data: other = 1;");
    site.run().exits(0);
    for filter in ["__global_attrs__.qc IS NULL", "v IS NULL", "(v.values[1] = 1) IS NOT TRUE"] {
        site.on_table("delete", &["--filter", filter]).exits(2).says("text matches, but has a value in");
    }
    site.on_table("delete", &["--filter", "v IS NULL AND `v%:utf8` IS NULL"]).exits(0);
    site.on_table("delete", &["--filter", "__global_attrs__.qc = 1"]).exits(0);
    assert_eq!(site.names(&[]), ["text"]);
}
