//! What `ingest`, `correct` and `sync` do with a key, and the rules that hold for all three.

use crate::support::*;

/// `2-a.nc` has the key `a.nc` and the rank 2.
const RANKED: &str = "read: {key: '{{ file.name[2:] }}', rank: '{{ file.name[0] }}'}";
const DAILY: &str = "steps: [ingest: {files: 'in/*'}, correct: {files: 'fix/*', optional: true}]";

/// The whole policy table is tested beside `policy::judge`. These are the lines on which the policies differ.
#[test]
fn the_table_ends_up_as_each_policy_says() {
    // What stored `old/2-a.nc` with the mark 1; the file that comes; what the three policies say.
    for (first, name, mark, outcomes) in [
        ("correct", "2-a.nc", 5, ["superseded", "replaced", "superseded"]),
        ("ingest", "2-a.nc", 5, ["changed", "replaced", "replaced"]),
    ] {
        for (policy, outcome) in ["ingest", "correct", "sync"].into_iter().zip(outcomes) {
            let site = Site::new(&format!("{RANKED}\nsteps: [{first}: {{files: 'old/*'}}]"));
            site.profile("old/2-a.nc", 1);
            site.run().exits(0);
            site.profile(&format!("in/{name}"), mark);
            site.recipe(&format!("{RANKED}\nsteps: [{policy}: {{files: 'in/*'}}]"));
            assert_eq!(site.run().files(), [format!("in/{name} {outcome}")], "{policy} after {first}");
            let expected = match outcome {
                "replaced" => holding([(name, mark)]),
                _ => holding([("2-a.nc", 1)]),
            };
            assert_eq!(site.contents(), expected, "{policy} after {first}");
            site.run_idle(if outcome == "changed" { 3 } else { 0 });
        }
    }
}

#[test]
fn a_second_run_makes_no_version_even_when_every_time_has_changed() {
    let site = Site::new(DAILY);
    site.profile("in/a.nc", 1);
    site.profile("in/b.nc", 2);
    site.profile("fix/a.nc", 3);
    site.run().exits(0).lists(&["in/a.nc added", "in/b.nc added", "fix/a.nc replaced"]);
    site.run_idle(0).lists(&["in/a.nc superseded"]);
    ["in/a.nc", "in/b.nc", "fix/a.nc"].iter().for_each(|path| site.set_age(path, DAY));
    site.run_idle(0).says("comparing");
    site.run_idle(0).omits("comparing");
    site.files("t.lance/_ndkeep/digests").iter().for_each(|cache| site.write(cache, "junk"));
    site.run_idle(0).says("comparing");
    assert_eq!(site.contents(), holding([("a.nc", 3), ("b.nc", 2)]));
}

#[test]
fn a_replacement_is_one_version() {
    let site = Site::loaded(DAILY, [("a.nc", 1), ("b.nc", 2)]);
    site.profile("fix/a.nc", 3);
    site.run().exits(0);
    assert_eq!(site.versions(), [1, 2]);
    assert_eq!(site.names(&[]), ["b.nc", "a.nc"]);
}

#[test]
fn a_broken_correction_leaves_the_old_dataset() {
    let site = Site::loaded(DAILY, [("a.nc", 1)]);
    site.write("fix/a.nc", &site.read("in/a.nc")[..60]);
    site.run_idle(3).lists(&["fix/a.nc truncated"]);
    assert_eq!(site.contents(), holding([("a.nc", 1)]));
    site.profile("fix/a.nc", 2);
    site.run().exits(0).lists(&["fix/a.nc replaced"]);
}

#[test]
fn the_last_of_several_corrections_wins_also_under_only() {
    let site = Site::new("steps: [correct: {name: first, files: 'in/*'}, correct: {name: last, files: 'fix/*'}]");
    site.profile("in/a.nc", 1);
    site.profile("fix/a.nc", 2);
    site.run().exits(0).lists(&["in/a.nc superseded", "fix/a.nc added"]);
    site.run_with(&["--only", "first"]).exits(0).lists(&["in/a.nc superseded"]);
    site.run_idle(0);
    assert_eq!(site.contents(), holding([("a.nc", 2)]));
}

#[test]
fn the_highest_rank_is_taken_and_the_next_only_if_the_table_lacks_the_key() {
    let site = Site::new(&format!("{RANKED}\n{INGEST}"));
    site.profile("in/1-a.nc", 1);
    site.profile("in/2-a.nc", 2);
    site.write("in/3-a.nc", "");
    site.run().exits(3).lists(&["in/1-a.nc superseded", "in/2-a.nc added", "in/3-a.nc unknown_format"]);
    site.run_idle(3);
    assert_eq!(site.contents(), holding([("2-a.nc", 2)]));
}

#[test]
fn files_that_tie_fail_unless_they_are_copies() {
    let site = Site::new("steps: [ingest: {files: 'in/**/*.nc'}]");
    for (path, mark) in [("in/x/a.nc", 1), ("in/y/a.nc", 2), ("in/x/b.nc", 3), ("in/y/b.nc", 3)] {
        site.profile(path, mark);
    }
    site.run()
        .exits(3)
        .lists(&["in/x/a.nc duplicate_key", "in/x/b.nc added", "in/y/a.nc duplicate_key", "in/y/b.nc superseded"])
        .says("the same key and rank as in/y/a.nc");
    site.run_idle(3);
}

#[test]
fn an_original_that_is_newer_than_its_correction_gets_a_warning() {
    let site = Site::new(DAILY);
    site.profile("fix/a.nc", 2);
    site.set_age("fix/a.nc", DAY);
    site.run().exits(0);
    site.profile("in/a.nc", 1);
    site.run_idle(0).lists(&["in/a.nc superseded"]).says("newer_than_correction");
}

#[test]
fn a_changed_key_stops_the_run() {
    let site = Site::loaded(INGEST, [("a.nc", 1)]);
    site.recipe(&format!("read: {{key: '{{{{ file.stem }}}}'}}\n{INGEST}"));
    site.run_idle(1).says("--rebuild");
    site.run_with(&["--rebuild"]).exits(0);
    site.run_idle(0);
    assert_eq!(site.contents(), holding([("a.nc", 1)]));
}

#[test]
fn rows_follow_their_paths_and_batches_are_versions() {
    let site = Site::new("steps: [ingest: {files: 'in/*', commit_every: 5}]");
    let names: Vec<String> = (10..22).map(|number| format!("{number}.nc")).collect();
    names.iter().rev().for_each(|name| site.profile(&format!("in/{name}"), 1));
    site.run_with(&["--jobs", "4"]).exits(0);
    assert_eq!(site.names(&[]), names);
    assert_eq!(site.history().iter().map(|entry| entry["counts"]["added"].clone()).collect::<Vec<_>>(), [5, 5, 2]);
}
