//! One operation is held before its commit while another runs to its end.

use std::collections::BTreeMap;

use super::support::*;

/// Each with its step. A folder's files are in `prepare`.
const OPERATIONS: [(&str, &str); 8] = [
    ("add", "ingest: {files: 'add/*'}"),
    ("doxy", "ingest: {files: 'doxy/*'}"),
    ("psal", "ingest: {files: 'psal/*'}"),
    ("widen", "ingest: {files: 'widen/*'}"),
    ("correct", "correct: {files: 'correct/*'}"),
    ("remove", "sync: {files: 'in/*'}"),
    ("compact", "compact"),
    ("cleanup", "compact, cleanup: {older_than: 0s}"),
];

fn prepare() -> Site {
    let site = Site::new("steps: [ingest: {files: 'in/*', commit_every: 2}]");
    for (path, kind, mark, extra) in [
        ("in/a", "short", 1, ""),
        ("in/b", "short", 2, ""),
        ("in/c", "short", 3, ""),
        ("add/add", "short", 4, ""),
        ("doxy/doxy", "short", 5, "DOXY"),
        ("psal/psal", "short", 6, "PSAL"),
        ("widen/widen", "int", 70_000, ""),
        ("correct/a", "short", 7, ""),
    ] {
        site.typed_profile(path, kind, mark, extra);
    }
    OPERATIONS.iter().for_each(|(name, step)| site.recipe_at(&format!("{name}.yaml"), &format!("steps: [{step}]")));
    site
}

fn apply(operation: &str, contents: &mut BTreeMap<String, i64>) {
    match operation {
        "add" => contents.insert("add".into(), 4),
        "doxy" => contents.insert("doxy".into(), 5),
        "psal" => contents.insert("psal".into(), 6),
        "widen" => contents.insert("widen".into(), 70_000),
        "correct" => contents.insert("a".into(), 7),
        "remove" => contents.remove("b"),
        _ => None,
    };
}

fn interleave(site: &Site, stage: &str, [held, other]: [&str; 2], mut expected: BTreeMap<String, i64>) {
    let first = site.pause(stage, &["run", &format!("{held}.yaml")]);
    site.ndkeep(&["run", &format!("{other}.yaml")]).exits(0);
    first.resume().exits(0);
    [held, other].iter().for_each(|operation| apply(operation, &mut expected));
    assert_eq!(site.contents(), expected, "{held} held at {stage} during {other}");
    for name in ["doxy", "psal"].into_iter().filter(|name| expected.contains_key(*name)) {
        assert_eq!(site.names(&["--filter", &format!("{} IS NOT NULL", name.to_uppercase())]), [name]);
    }
    site.verify();
}

fn every_pair_at(stage: &str) {
    let site = prepare();
    site.run().exits(0);
    site.remove("in/b");
    site.rename(TABLE, "start.lance");
    for (held, _) in OPERATIONS {
        for (other, _) in OPERATIONS {
            site.copy("start.lance", TABLE);
            let stage = if held == "cleanup" && stage == "manifest-written" { "before-cleanup" } else { stage };
            interleave(&site, stage, [held, other], holding([("a", 1), ("b", 2), ("c", 3)]));
            site.remove(TABLE);
        }
    }
}

#[test]
fn every_pair_succeeds_when_one_is_about_to_commit() {
    every_pair_at("before-commit");
}

#[test]
fn every_pair_succeeds_when_one_has_written_its_manifest() {
    every_pair_at("manifest-written");
}

#[test]
fn both_succeed_when_neither_finds_a_table() {
    let site = prepare();
    for stage in ["batch-read", "before-commit", "manifest-written"] {
        for pair in [["add", "add"], ["doxy", "psal"], ["add", "widen"], ["widen", "add"]] {
            interleave(&site, stage, pair, BTreeMap::new());
            site.remove(TABLE);
        }
    }
}

#[test]
fn a_file_that_no_longer_fits_after_a_race_fails_alone() {
    let site = prepare();
    site.netcdf("text/text", "netCDF-4", r#"variables: string DOXY; double TEMP; data: DOXY = "high"; TEMP = 1;"#);
    site.recipe("steps: [ingest: {files: ['add/*', 'text/*']}]");
    let first = site.pause("before-commit", &RUN);
    site.ndkeep(&["run", "doxy.yaml"]).exits(0);
    first.resume().exits(3).lists(&["add/add added", "text/text type_conflict"]);
    assert_eq!(site.contents(), holding([("add", 4), ("doxy", 5)]));
}

#[test]
fn a_slow_run_does_not_put_back_an_earlier_state_of_a_file() {
    let site = Site::loaded(SYNC, [("a", 1)]);
    site.profile("in/a", 2);
    let slow = site.pause("before-commit", &RUN);
    site.profile("in/a", 3);
    site.run().exits(0);
    slow.resume().exits(0).lists(&["in/a superseded"]);
    assert_eq!(site.contents(), holding([("a", 3)]));
}
