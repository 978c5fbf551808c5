//! `undo`, its holds, and `plan --rebuild`.

use super::support::*;

/// A bad run has replaced `a`, removed `b` and added `d`. Gives its id too.
fn after_a_bad_run() -> (Site, String) {
    let site = Site::loaded(SYNC, [("a", 1), ("b", 2), ("c", 3)]);
    site.profile("in/a", 10);
    site.remove("in/b");
    site.profile("in/d", 40);
    let run = site.run().exits(0).run_id();
    (site, run)
}

#[test]
fn an_undo_keeps_later_work_and_lasts_until_it_is_released() {
    let (site, run) = after_a_bad_run();
    site.profile("in/c", 30);
    site.run().exits(0);
    let undone = site.on_table("undo", &[&run[..8], "--json"]).exits(0).json();
    assert_eq!((&undone["put_back"], &undone["removed"]), (&json!(["a", "b"]), &json!(["d"])));
    let good = holding([("a", 1), ("b", 2), ("c", 30)]);
    assert_eq!(site.contents(), good);
    site.on_table("undo", &[&run]).exits(0).says("Nothing of the run");

    site.run_idle(0).lists(&["in/a held", "in/d held"]);
    assert_eq!(site.info()["holds"][2], json!({"key": "d", "run": run, "path": "in/d"}));
    site.on_table("verify", &["--recipe", "recipe.yaml", "--repair"]).exits(0);
    site.ndkeep(&["plan", "recipe.yaml", "--rebuild", "--json"]).exits(0).lists(&[
        "in/a held",
        "in/c added",
        "in/d held",
    ]);
    site.run_with(&["--rebuild"]).exits(0).lists(&["in/a held", "in/c added", "in/d held"]);
    site.run_idle(0);
    assert_eq!(site.contents(), good);

    site.on_table("undo", &["--release", &run]).exits(0).says("Lifted 3 hold(s)");
    site.run().exits(0).lists(&["in/a replaced", "in/b removed", "in/d added"]);
    site.on_table("undo", &["--release", &run]).exits(2).says("nothing is on hold");
}

#[test]
fn a_hold_ends_when_its_file_has_other_content() {
    let (site, run) = after_a_bad_run();
    site.on_table("undo", &[&run]).exits(0);
    site.profile("in/a", 1);
    site.profile("in/d", 4);
    site.run().exits(0).lists(&["in/d added"]);
    assert_eq!(site.info()["holds"], json!([{"key": "b", "run": run, "path": "in/b"}]));
    site.remove("in/a");
    site.run().exits(0).lists(&["in/a removed"]);
}

#[test]
fn a_key_that_a_later_run_has_changed_waits_for_that_runs_undo() {
    let (site, first) = after_a_bad_run();
    site.profile("in/a", 100);
    let second = site.run().exits(0).run_id();
    site.on_table("undo", &[&first]).exits(0).says("such as a, have been changed since");
    site.on_table("undo", &[&second]).exits(0);
    site.on_table("undo", &[&first]).exits(0).says("put back  a");
    site.run_idle(0);
    assert_eq!(site.contents(), holding([("a", 1), ("b", 2), ("c", 3)]));
}

#[test]
fn all_that_a_run_stored_is_held_through_compaction_and_splits() {
    let steps = "read: {split: {depth: 1}}\nsteps: [ingest: {files: 'in/*', commit_every: 1}, \
                 correct: {files: 'fix/*', optional: true}, compact]";
    let site = Site::loaded(steps, [("a", 1)]);
    let before = site.scan(&[]);
    site.profile("in/b", 2);
    site.profile("fix/a", 10);
    site.typed_profile("fix/b", "double", 20, "DOXY");
    let run = site.run().exits(0).run_id();
    site.on_table("undo", &[&run]).exits(0);
    site.run().exits(0).lists(&["in/b held", "fix/a held", "fix/b held"]);
    assert_eq!(site.scan(&[]), before);
    site.verify();
}

#[test]
fn an_undo_takes_back_a_fix_whose_file_is_gone() {
    let site = Site::loaded(INGEST, [("a", 1)]);
    site.remove("in/a");
    site.recipe(&with_fixes(&["{name: up, set: {TEMP: TEMP + 1}}"], INGEST));
    let run = site.run().exits(0).run_id();
    site.on_table("undo", &[&run]).exits(0);
    site.run_idle(0);
    assert_eq!(site.contents(), holding([("a", 1)]));
}

#[test]
fn an_undo_refuses_to_remove_a_last_copy_and_a_run_that_is_cleaned_up() {
    let (site, run) = after_a_bad_run();
    site.remove("in/d");
    site.on_table("undo", &[&run]).exits(1).says("the last copy of 1 dataset(s)").says("--force");
    site.on_table("undo", &[&run, "--force"]).exits(0).says("removed   d");

    let (site, run) = after_a_bad_run();
    site.recipe("steps: [cleanup: {older_than: 0s}]");
    site.run().exits(0);
    site.on_table("undo", &[&run]).exits(2).says(&format!("the run {run} cannot be undone")).says("cleaned up");
    site.on_table("undo", &["nobody"]).exits(2).says("no version is from the run nobody");
}

#[test]
fn an_undo_is_whole_or_nothing_and_a_run_under_way_respects_it() {
    let (site, run) = after_a_bad_run();
    let bad = site.contents();
    site.pause("manifest-written", &["undo", TABLE, &run]).kill();
    assert_eq!((site.contents(), &site.info()["holds"]), (bad, &json!([])));

    site.recipe(&with_fixes(&["{name: up, set: {TEMP: TEMP + 1}}"], SYNC));
    let slow = site.pause("batch-read", &RUN);
    site.on_table("undo", &[&run]).exits(0);
    slow.resume().exits(0).lists(&["in/a held", "in/c replaced", "in/d held"]);
    assert_eq!(site.contents(), holding([("a", 1), ("b", 2), ("c", 4)]));
}

#[test]
fn the_shards_of_one_group_are_undone_together() {
    let site = Site::loaded(INGEST, [("a", 1)]);
    (2..8).for_each(|mark| site.profile(&format!("in/{mark}"), mark));
    let shard = |shard| Outcome::of(site.command(&RUN).args(["--shard", shard]).env("NDKEEP_RUN_GROUP", "7")).exits(0);
    let runs = ["1/2", "2/2"].map(shard);
    assert!(runs.iter().all(|run| !run.files().is_empty()));
    site.on_table("undo", &[&runs[0].run_id()]).exits(0);
    assert_eq!(site.contents(), holding([("a", 1)]));
}

#[test]
fn a_plan_of_a_rebuild_says_what_it_would_lose_and_writes_nothing() {
    let site = Site::loaded(INGEST, [("a", 1), ("b", 2)]);
    site.remove("in/b");
    let before = site.files(TABLE);
    let plan = ["plan", "recipe.yaml", "--rebuild", "--json"];
    site.ndkeep(&plan).exits(1).says("would lose or revert 1 dataset(s)");
    let forced = site.ndkeep(&[&plan[..], &["--force", "--read"]].concat()).exits(0);
    assert_eq!((forced.warnings(), site.files(TABLE)), (vec![], before));
    assert_eq!(forced.files(), site.run_with(&["--rebuild", "--force"]).exits(0).files());
}
