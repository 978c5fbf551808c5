//! `run --rebuild`.

use super::support::*;

const REBUILD: [&str; 4] = ["run", "recipe.yaml", "--json", "--rebuild"];

#[test]
fn readers_see_the_old_table_until_one_commit_and_restore_brings_it_back() {
    let site = Site::loaded(INGEST, [("a.nc", 1), ("b.nc", 2)]);
    site.profile("in/a.nc", 3);
    site.profile("fix/b.nc", 4);
    site.recipe(
        "read: {attributes: {edition: 2}}
steps: [ingest: {files: 'in/*'}, correct: {files: 'fix/*'}, check: {min_datasets: 2}, tag: {tag: new}]",
    );
    let rebuild = site.pause("before-swap", &REBUILD);
    assert_eq!(site.contents(), holding([("a.nc", 1), ("b.nc", 2)]));
    rebuild.resume().exits(0);
    assert_eq!((site.versions(), site.contents()), (vec![1, 2], holding([("a.nc", 3), ("b.nc", 4)])));
    assert_eq!(site.names(&["--version", "new", "--filter", "__global_attrs__.edition = 2"]).len(), 2);
    site.run_idle(0).omits("options_changed");
    assert_eq!(site.files("t.lance/_ndkeep/writers").len(), 0);
    site.on_table("restore", &["1"]).exits(0);
    assert_eq!(site.contents(), holding([("a.nc", 1), ("b.nc", 2)]));
}

#[test]
fn nothing_is_swapped_in_after_a_failed_check_a_failed_file_or_a_waiting_one() {
    let site = Site::loaded(INGEST, [("a.nc", 1)]);
    site.profile("in/b.nc", 2);
    site.write("bad/c.nc", "");
    for (steps, said) in [
        ("ingest: {files: 'in/*'}, check: {min_datasets: 3}", "min_datasets"),
        ("ingest: {files: ['in/*', 'bad/*']}", "1 file(s) failed"),
        ("ingest: {files: 'in/*', min_age: 1h}", "waiting"),
    ] {
        site.recipe(&format!("steps: [{steps}]"));
        site.ndkeep(&REBUILD).exits(1).says(said).omits("\"outcome\":\"added\"");
        assert_eq!(site.versions(), [1]);
    }
    site.recipe("steps: [ingest: {files: ['in/*', 'bad/*'], allowed_failures: 1}]");
    site.ndkeep(&REBUILD).exits(0);
    assert_eq!(site.contents().len(), 2);
}

#[test]
fn losing_or_reverting_a_row_without_a_source_needs_force() {
    let site = Site::loaded(
        "steps: [ingest: {files: 'in/*'}, correct: {files: 'fix/*', optional: true}]",
        [("a", 1), ("b", 2)],
    );
    site.profile("fix/a", 3);
    site.run().exits(0);
    site.remove("fix");
    site.remove("in/b");
    site.ndkeep(&REBUILD).exits(1).says("2 dataset(s)").says("--force");
    assert_eq!(site.contents(), holding([("a", 3), ("b", 2)]));
    site.run_with(&["--rebuild", "--force"]).exits(0);
    assert_eq!(site.contents(), holding([("a", 1)]));
}

#[test]
fn another_writers_commit_stops_it() {
    for has_table in [true, false] {
        let site = Site::new(INGEST);
        site.profile("in/a.nc", 1);
        if has_table {
            site.run().exits(0);
        }
        let rebuild = site.pause("before-swap", &REBUILD);
        site.profile("in/b.nc", 2);
        site.run().exits(0);
        rebuild.resume().exits(1).says("another writer");
        assert_eq!(site.contents(), holding([("a.nc", 1), ("b.nc", 2)]));
    }
}

#[test]
fn an_allowed_failure_does_not_excuse_losing_the_last_good_copy() {
    let site = Site::loaded("steps: [sync: {files: 'in/*', allowed_failures: 1}]", [("a", 1), ("b", 2)]);
    site.write("in/a", "");
    site.ndkeep(&REBUILD).exits(1).says("--force");
    assert_eq!(site.contents(), holding([("a", 1), ("b", 2)]));
}

#[test]
fn a_row_whose_file_the_recipe_does_not_take_needs_force_and_is_counted() {
    for options in
        ["files: in/a", "files: 'in/*', exclude: b", "files: 'in/*', allowed_failures: 1, read: {require: X}"]
    {
        let site = Site::loaded(INGEST, [("b", 2)]);
        site.typed_profile("in/a", "double", 1, "X");
        site.run().exits(0);
        site.recipe(&format!("steps: [ingest: {{{options}}}]"));
        site.ndkeep(&REBUILD).exits(1).says("1 dataset(s)").says("such as b").says("--force");
        let files = site.run_with(&["--rebuild", "--force"]).exits(0).files();
        assert!(files.contains(&"in/b removed".into()), "{files:?}");
        assert_eq!(site.contents(), holding([("a", 1)]));
    }
}

#[test]
fn a_restored_row_and_an_unlisted_correction_need_force() {
    let site = Site::loaded(SYNC, [("a", 1), ("b", 2)]);
    site.profile("in/b", 9);
    site.run().exits(0);
    site.on_table("restore", &["1"]).exits(0);
    site.profile("fix/a", 3);
    site.recipe("steps: [correct: {files: 'fix/*'}]");
    site.run().exits(0);
    site.recipe("steps: [sync: {files: 'in/*', exclude: b}]");
    site.ndkeep(&REBUILD).exits(1).says("such as a, b");
    assert_eq!(site.contents(), holding([("a", 3), ("b", 2)]));
}

#[test]
fn new_keys_and_renamed_files_need_no_force() {
    let site = Site::loaded(INGEST, [("a", 1), ("b", 2)]);
    site.rename("in/b", "in/c");
    site.recipe(&format!("read: {{key: '{{{{ file.path }}}}'}}\n{INGEST}"));
    site.ndkeep(&REBUILD).exits(0).lists(&["in/a added", "in/c added"]);
}

#[test]
fn the_hint_for_a_type_that_a_faulty_file_has_fixed_leads_to_the_way_out() {
    let site = Site::new(SYNC);
    let write =
        |path, units| site.netcdf(path, "classic", &format!("variables: int t; t:units = \"{units}\"; data: t = 1;"));
    write("in/a", "days sincd 1950-01-01");
    write("in/b", "days since 1950-01-01");
    site.run().exits(3).lists(&["in/a added", "in/b type_conflict"]).says("--rebuild");
    write("in/a", "days since 1950-01-01");
    site.ndkeep(&REBUILD).exits(0).lists(&["in/a added", "in/b added"]);
}

#[test]
fn a_twin_does_not_stand_in_for_a_file_that_is_gone() {
    let site = Site::loaded(INGEST, [("a", 1), ("b", 1)]);
    site.remove("in/a");
    site.ndkeep(&REBUILD).exits(1).says("such as a");
    site.profile("in/a", 2);
    site.ndkeep(&REBUILD).exits(0).says("such as a, have other content");
}
