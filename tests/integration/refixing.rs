//! What a run does to stored datasets when the recipe's fixes have changed.

use super::support::*;

const M2: &str = "{name: m2, when: \"attrs.station = 'M2'\", set: {TEMP: TEMP + 100}}";

fn two_moorings(steps: &str) -> Site {
    let site = Site::new(steps);
    site.mooring("in/k.nc", "M1", "K", 283);
    site.mooring("in/c.nc", "M2", "degC", 20);
    site.run().exits(0);
    site
}

/// Runs with these fixes after a plan that must agree, and gives the files that were opened and the report.
fn refix(site: &Site, fixes: &[&str], steps: &str) -> (Vec<String>, Outcome) {
    site.recipe(&with_fixes(fixes, steps));
    let plan = site.ndkeep(&["plan", "recipe.yaml", "--json"]).exits(0);
    let (outcome, opened) = site.run_watched();
    assert_eq!(plan.files(), outcome.files());
    let (again, opened_again) = site.run_watched();
    assert_eq!(
        (again.json()["version_after"].clone(), opened_again),
        (outcome.json()["version_after"].clone(), vec![])
    );
    (opened, outcome.exits(0))
}

#[test]
fn adding_changing_and_removing_a_fix_reads_only_its_files() {
    let site = two_moorings(INGEST);
    let changed = KELVIN.replace("273", "272");
    for (fixes, file, reason, first) in [
        (&[KELVIN][..], "k.nc", "fix kelvin added", 10.0),
        (&[KELVIN, M2], "c.nc", "fix m2 added", 120.0),
        (&[&changed, M2], "k.nc", "fix kelvin changed", 11.0),
        (&[M2], "k.nc", "fix kelvin removed", 283.0),
    ] {
        let (opened, outcome) = refix(&site, fixes, INGEST);
        assert_eq!(opened, [format!("in/{file}")]);
        assert_eq!(outcome.lists(&[&format!("in/{file} replaced")]).json()["steps"][0]["files"][0]["reason"], reason);
        assert_eq!(site.values_of(file, "TEMP")[0], first);
    }
    site.on_table("diff", &["1"]).exits(0).says("replaced  c.nc").omits("k.nc");
}

#[test]
fn another_why_name_or_spacing_opens_no_file() {
    let site = two_moorings(&with_fixes(&[KELVIN], SYNC));
    let reworded = KELVIN.replace("Logger 7", "Logger 8").replace("kelvin", "units").replace(" - ", "-");
    let (opened, outcome) = refix(&site, &[&reworded], SYNC);
    assert!(opened.is_empty() && outcome.files().is_empty(), "{outcome:?}");
    site.on_table("sql", &["SELECT source.fixes FROM datasets"]).says(r#"{"name":"units","why":"Logger 8"}"#);
    assert_eq!(site.values_of("k.nc", "TEMP"), json!([10.0, 11.0, 12.0]));
}

#[test]
fn a_condition_on_what_a_fix_has_changed_is_asked_of_the_file_once() {
    let site = two_moorings(&with_fixes(&[KELVIN], SYNC));
    let cold = "{name: cold, when: TEMP.max < 15, set: {QC: 3}}";
    let (opened, outcome) = refix(&site, &[KELVIN, cold], SYNC);
    assert_eq!((opened, outcome.files()), (vec!["in/k.nc".to_string()], vec![]));
    refix(&site, &[KELVIN, "{name: hot, when: TEMP.max > 100, set: {QC: 4}}"], SYNC).1.lists(&["in/k.nc replaced"]);
}

#[test]
fn a_condition_means_the_files_own_type_after_its_column_has_widened() {
    let site = Site::new(SYNC);
    site.netcdf("in/a.nc", "classic", "variables: float TEMP; data: TEMP = 55.1;");
    site.netcdf("in/b.nc", "classic", "variables: double TEMP; data: TEMP = 0.1;");
    site.netcdf("in/c.nc", "classic", "variables: int TEMP; data: TEMP = 3;");
    site.run().exits(0);
    let fixes = ["{name: a, when: TEMP.max = 55.1, set: {X: 1}}", "{name: c, when: TEMP.max / 2 = 1, set: {X: 2}}"];
    refix(&site, &fixes, SYNC).1.lists(&["in/a.nc replaced", "in/c.nc replaced"]);
}

#[test]
fn a_stored_row_gets_a_new_set_when_its_file_is_gone() {
    let site = two_moorings(&format!("read: {{split: {{TIME: 2}}}}\n{INGEST}"));
    site.netcdf("in/wide.nc", "classic", "variables: double TEMP; data: TEMP = 0.1;");
    site.run().exits(0);
    site.remove("in/k.nc");
    let third = "{name: third, when: \"attrs.station = 'M1'\", set: {TEMP: TEMP / 3, LATE: TIME_index > 1}}";
    let steps = "steps: [ingest: {files: 'in/*', read: {split: {TIME: 2}}}]";
    refix(&site, &[KELVIN], steps).1.lists(&["in/k.nc replaced"]).says("fixed_without_file");
    refix(&site, &[KELVIN, third], steps).1.lists(&["in/k.nc replaced"]);
    let rounded: Vec<f64> = [10.0f32, 11.0, 12.0].iter().map(|value| f64::from(value / 3.0)).collect();
    assert_eq!(site.values_of("k.nc", "TEMP"), json!(rounded));
    assert_eq!(site.values_of("k.nc", "LATE"), json!([false, false, true]));
    site.on_table("export", &["out"]).exits(0);
    site.verify();

    for (fixes, cause) in [
        (&[KELVIN][..], "only the file can take back the fix third"),
        (&[third, KELVIN], "the fix third must come before kelvin"),
        (&[KELVIN, third, "{name: d, when: \"source.key = 'k.nc'\", drop: QC}"], "changes how the file is read"),
    ] {
        site.recipe(&with_fixes(fixes, steps));
        site.run_idle(0).says("in/k.nc keeps the fixes that it had: its file is gone").says(cause);
    }
}

#[test]
fn two_runs_that_race_fix_a_stored_row_once() {
    let site = two_moorings(INGEST);
    site.remove("in/c.nc");
    site.recipe(&with_fixes(&[M2], INGEST));
    site.pause("rows-fixed", &RUN).kill();
    let slow = site.pause("rows-fixed", &RUN);
    site.run().exits(0).lists(&["in/c.nc replaced"]);
    slow.resume().exits(0).lists(&[]);
    assert_eq!(site.values_of("c.nc", "TEMP"), json!([120.0, 121.0, 122.0]));
}

#[test]
fn a_dataset_has_the_fixes_of_the_step_that_stored_it() {
    let steps = "steps: [ingest: {files: 'in/*'}, correct: {files: ['fix/*', in/c.nc], read: {fixes: []}}]";
    let site = Site::new(&with_fixes(&[KELVIN, M2], steps));
    site.mooring("in/k.nc", "M1", "K", 283);
    site.mooring("in/c.nc", "M2", "degC", 20);
    site.mooring("fix/k.nc", "M1", "K", 293);
    site.run().exits(0);
    site.run_idle(0);
    assert_eq!(
        (&site.values_of("k.nc", "TEMP")[0], &site.values_of("c.nc", "TEMP")[0]),
        (&json!(293.0), &json!(120.0))
    );
}

#[test]
fn a_copy_stands_in_for_a_file_that_has_moved_and_another_recipes_rows_are_left_alone() {
    let site = two_moorings(INGEST);
    site.rename("in/k.nc", "archive/k.nc");
    let steps = "steps: [ingest: {files: 'archive/*'}]";
    refix(&site, &[KELVIN, M2], steps).1.lists(&["archive/k.nc replaced"]).says("no step takes their files");
    assert_eq!(site.values_of("c.nc", "TEMP")[0], 20.0);
}

#[test]
fn shards_share_the_work_and_a_fixed_file_stays_off_the_done_list() {
    let site = two_moorings(INGEST);
    site.recipe(&with_fixes(&[KELVIN], INGEST));
    let replaced: Vec<String> =
        ["1/2", "2/2"].iter().flat_map(|shard| site.run_with(&["--shard", shard]).files()).collect();
    assert_eq!(replaced, ["in/k.nc replaced"]);
    site.run_with(&["--done-list", "done"]).exits(0).says("values from before their fixes");
    assert_eq!(site.text("done"), format!("{}\n", site.path("in/c.nc").display()));
}
