//! `variables`, `drop`, `rename`, `require` and `strict`, and the commands that try them out.

use crate::support::*;

const CDL: &str = r#"dimensions: z = 1; variables: int z(z); int TEMP(z); int TEMP_QC(z); int HISTORY_A;
    int t; t:units = "months since 2000-01-01"; data: z = 1; TEMP = 2; TEMP_QC = 3; HISTORY_A = 4; t = 5;"#;

fn site_reading(read: &str) -> Site {
    let site = Site::new(&format!("read: {{{read}}}\n{INGEST}"));
    site.netcdf("in/a.nc", "classic", CDL);
    site
}

fn variables(site: &Site) -> Vec<String> {
    site.run().exits(0);
    site.scan(&[])[0]["variables"].as_object().unwrap().keys().cloned().collect()
}

#[test]
fn variables_are_chosen_and_renamed() {
    assert_eq!(variables(&site_reading("variables: ['TEMP*', z], drop: '*_QC'")), ["z", "TEMP"]);
    let site = site_reading("drop: ['HISTORY_*', t], rename: {z: depth, TEMP: T}, require: T");
    assert_eq!(variables(&site), ["depth", "T", "TEMP_QC"]);
    assert_eq!(site.scan(&[])[0]["variables"]["T"]["dims"], json!(["depth"]));
}

#[test]
fn attributes_that_name_a_variable_follow_its_renaming() {
    let site = Site::new(&format!("read: {{rename: {{lat: y, area: size, mean: average}}}}\n{INGEST}"));
    let cdl = r#"variables: int lat, lat2, area, mean, v; v:coordinates = "lat2  lat"; v:long_name = "lat";
        v:cell_measures = "area: area"; v:cell_methods = "lat: mean"; :coordinates = "lat";"#;
    site.netcdf("in/a.nc", "classic", cdl);
    site.run().exits(0);
    let row = &site.scan(&[])[0];
    let expected =
        json!({"coordinates": "lat2  y", "long_name": "lat", "cell_measures": "area: size", "cell_methods": "y: mean"});
    assert_eq!((&row["variables"]["v"]["attrs"], &row["attrs"]["coordinates"]), (&expected, &json!("y")));
}

#[test]
fn a_step_overrides_the_recipe_key_by_key() {
    let site = site_reading("");
    site.recipe("read: {variables: 'TEMP*', drop: TEMP}\nsteps: [ingest: {files: 'in/*', read: {drop: TEMP_QC}}]");
    assert_eq!(variables(&site), ["TEMP"]);
}

#[test]
fn options_that_a_file_cannot_meet_fail_it() {
    site_reading("require: [temp]").run().exits(3).lists(&["in/a.nc missing_variable"]).says("it has TEMP");
    site_reading("rename: {TEMP: TEMP_QC}").run().exits(3).lists(&["in/a.nc type_conflict"]);
    site_reading("strict: true").run().exits(3).lists(&["in/a.nc strict"]).says("months");
    site_reading("strict: true, drop: t").run().exits(0);
}

#[test]
fn a_run_warns_when_rows_were_read_with_other_options() {
    let site = site_reading("drop: t");
    site.run().exits(0);
    site.recipe(&format!("read: {{drop: t, timeout: 1h}}\n{INGEST}"));
    site.run_idle(0).omits("options_changed");
    site.recipe(INGEST);
    site.run_idle(0).says("options_changed");
}

#[test]
fn inspect_shows_what_would_be_stored() {
    let site = site_reading("drop: 'TEMP*'");
    site.ndkeep(&["inspect", "in/a.nc"]).exits(0).says("TEMP(z=1) int32: 2").says("warning: t stays numbers");
    let shown = site.ndkeep(&["inspect", "in/a.nc", "--recipe", "recipe.yaml", "--json"]).exits(0).json();
    site.run().exits(0);
    assert_eq!(shown["variables"], site.scan(&[])[0]["variables"]);
    site.ndkeep(&["inspect", "recipe.yaml"]).exits(1).says("unknown_format");
}

#[test]
fn init_writes_a_recipe_that_loads_the_folder() {
    let site = Site::new("");
    site.profile("in/x/a.nc", 1);
    site.profile("in/y/a.nc", 2);
    site.netcdf("in/b.cdf", "netCDF-4", r#"variables: string TEMP; data: TEMP = "warm";"#);
    site.write("in/README.txt", "notes");
    site.ndkeep(&["init", "in"]).exits(2).says("exists already");
    site.remove("recipe.yaml");
    site.ndkeep(&["init", "in"]).exits(0);
    site.run().exits(0).lists(&["b.cdf added", "x/a.nc added", "y/a.nc added"]);
}
