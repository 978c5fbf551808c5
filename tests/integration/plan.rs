//! `plan` says what `run` does, and writes nothing.

use crate::support::*;

const PLAN: [&str; 3] = ["plan", "recipe.yaml", "--json"];
const STEPS: &str =
    "steps: [sync: {files: 'in/*'}, correct: {files: 'fix/*', optional: true}, check: {min_datasets: 1},
  compact, tag: {tag: latest, move: true}, cleanup: {older_than: 0s}]";

fn table_files(site: &Site) -> Vec<(std::path::PathBuf, Vec<u8>)> {
    site.files(TABLE).into_iter().map(|path| (path.clone(), std::fs::read(path).unwrap())).collect()
}

#[test]
fn a_plan_lists_what_the_run_then_does() {
    let site = Site::loaded(STEPS, [("a.nc", 1), ("b.nc", 2), ("c.nc", 3)]);
    site.profile("in/a.nc", 4);
    site.remove("in/b.nc");
    site.set_age("in/c.nc", DAY);
    site.profile("in/d.nc", 5);
    site.profile("fix/d.nc", 6);
    site.profile("in/e.nc", 7);
    site.profile("fix/e.nc", 7);
    let before = table_files(&site);
    let expected = ["in/a.nc replaced", "in/b.nc removed", "in/d.nc added", "in/e.nc added", "fix/d.nc replaced"];
    site.ndkeep(&PLAN).exits(0).lists(&expected);
    site.ndkeep(&["plan", "recipe.yaml", "--read"]).exits(0).says("removed   in/b.nc").says("Nothing was written");
    assert!(table_files(&site) == before);
    site.run().exits(0).lists(&expected);
}

#[test]
fn a_reading_plan_shows_failures_and_schema_changes() {
    let site = Site::new(STEPS);
    site.typed_profile("in/a.nc", "short", 1, "");
    site.ndkeep(&PLAN).exits(0).lists(&["in/a.nc added"]);
    assert!(!site.path(TABLE).exists());
    site.run().exits(0);
    site.typed_profile("in/b.nc", "int", 70_000, "DOXY");
    site.write("in/c.nc", "");
    site.ndkeep(&["plan", "recipe.yaml", "--read"])
        .exits(3)
        .says("TEMP goes from int16 to int32")
        .says("DOXY (int32) is new")
        .says("in/c.nc: the file is empty");
    assert_eq!(site.versions(), [1]);
}

#[test]
fn a_plan_estimates_compaction_and_cleanup() {
    let site = Site::loaded("steps: [ingest: {files: 'in/*', commit_every: 1}]", [("a.nc", 1), ("b.nc", 2)]);
    site.recipe("steps: [compact, cleanup: {older_than: 0s}]");
    site.ndkeep(&["plan", "recipe.yaml"]).exits(0).says("2 fragments removed").says("1 versions removed");
    assert_eq!(site.versions(), [1, 2]);
}
