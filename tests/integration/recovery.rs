//! Damage to a table: finding it, and mending it with `restore`, `--rebuild` and `verify --repair`.

use std::path::PathBuf;

use proptest::prelude::*;

use super::support::*;

const IN_PAIRS: &str = "steps: [ingest: {files: 'in/*', commit_every: 2}]";
const ALL: [(&str, i64); 4] = [("a", 1), ("b", 2), ("c", 3), ("d", 4)];

/// Version 1 has a and b, and version 2 adds c and d. Also gives the data file of a and b.
fn two_fragments() -> (Site, PathBuf) {
    let site = Site::loaded(IN_PAIRS, ALL);
    let first = site.files("t.lance/data").remove(0);
    (site, first)
}

fn repair(site: &Site, arguments: &[&str]) -> Outcome {
    site.on_table("verify", &[&["--recipe", "recipe.yaml", "--repair"], arguments].concat())
}

fn manifest(version: u64) -> String {
    format!("{TABLE}/_versions/{}.manifest", u64::MAX - version)
}

#[test]
fn every_flipped_bit_is_harmless_or_found_and_repair_brings_the_rows_back() {
    let site = Site::loaded("steps: [sync: {files: 'in/*', commit_every: 2}]", ALL);
    // Another size and type bring a second data file for each fragment, and a deletion file.
    let values: Vec<String> = (0..30_000u64).map(|at| (at * at % 65_521).to_string()).collect();
    site.netcdf(
        "in/e",
        "classic",
        &format!("dimensions: n = 30000; variables: short N; int BIG(n); data: N = 1; BIG = {};", values.join(",")),
    );
    site.run().exits(0);
    site.netcdf("in/a", "classic", "variables: int N; data: N = 70000;");
    site.run().exits(0);
    site.on_table("tag", &["good"]).exits(0);
    let sorted = |mut rows: Vec<Value>| {
        rows.sort_by_key(|row| row["attrs"]["source_file"].to_string());
        rows
    };
    let truth = sorted(site.scan(&[]));
    let newest = site.path(manifest(*site.versions().last().unwrap()));
    let mut victims = site.files(TABLE);
    victims.retain(|path| !path.starts_with(site.path("t.lance/_ndkeep/reports")));
    // The files that matter most are drawn more often.
    for _ in 0..3 {
        victims.extend([site.files("t.lance/data"), site.files("t.lance/_deletions"), vec![newest.clone()]].concat());
    }
    site.copy(TABLE, "sound.lance");

    let found = std::cell::Cell::new(0);
    let flips = (proptest::sample::select(victims), any::<prop::sample::Index>());
    seeded(60)
        .run(&flips, |(victim, bit)| {
            site.remove(TABLE);
            site.copy("sound.lance", TABLE);
            site.flip(&victim, bit.index(8 * std::fs::metadata(&victim).unwrap().len() as usize));
            let verified = site.on_table("verify", &[]).omits("panicked").omits("internal check").omits(".rs:");
            if verified.code == Some(0) {
                prop_assert_eq!(&sorted(site.scan(&["--version", "good"])), &truth);
            } else {
                found.set(found.get() + 1);
                verified.exits(1);
                let scanned = site.on_table("scan", &["--json"]).omits("panicked").omits(".rs:");
                prop_assert!(matches!(scanned.code, Some(0 | 1)), "{scanned:?}");
                repair(&site, &[]).exits(i32::from(victim.ends_with("good.json")));
            }
            prop_assert_eq!(&sorted(site.scan(&[])), &truth);
            Ok(())
        })
        .unwrap();
    assert!(found.get() >= 20, "only {} flips were found", found.get());
}

#[test]
fn repair_reads_only_the_datasets_of_a_lost_file_and_names_those_that_are_gone() {
    let (site, first) = two_fragments();
    std::fs::remove_file(first).unwrap();
    site.remove("in/b");
    site.on_table("verify", &[]).exits(1).says("is missing; it has 2 row(s): a, b").says("--repair");
    site.run().exits(1).says("--repair").omits("credentials");
    let result = repair(&site, &["--json"]).exits(1).json();
    assert_eq!(result["repaired"], json!(["a"]));
    assert_eq!(result["removed"], json!([{"dataset": "b", "message": "it is lost, and its file in/b is gone"}]));
    assert_eq!(site.contents(), holding([("a", 1), ("c", 3), ("d", 4)]));
    let versions = site.versions();
    repair(&site, &[]).exits(0).says("Read 0 dataset(s) again");
    assert_eq!(site.versions(), versions);
    site.run_idle(0).lists(&[]);
}

#[test]
fn what_is_left_of_a_damaged_dataset_goes_only_with_force() {
    type Harm = fn(&Site);
    let cases: [(Harm, &str, bool); 4] = [
        (|site| site.remove("in/b"), "its file in/b is gone", false),
        (|site| site.write("in/b", ""), "in/b fails now", false),
        (|site| site.recipe("steps: [ingest: {files: 'in/*', exclude: b}]"), "does not take its file in/b", false),
        (|site| site.profile("in/b", 9), "in/b has other content", true),
    ];
    for (harm, reason, is_replaced) in cases {
        let (site, first) = two_fragments();
        site.flip(&first, 100);
        harm(&site);
        repair(&site, &[]).exits(1).says("repaired  a").says(reason).says("--force");
        assert_eq!(site.info_brief()["datasets"], 4);
        repair(&site, &["--force"]).exits(0);
        let mut expected = holding([("a", 1), ("c", 3), ("d", 4)]);
        expected.extend(is_replaced.then(|| ("b".into(), 9)));
        assert_eq!(site.contents(), expected);
    }
}

#[test]
fn repair_finds_a_moved_file_and_keeps_a_correction_and_the_parts_of_a_split_file() {
    let site =
        Site::new("read: {split: {depth: 1}}\nsteps: [ingest: {files: 'in/**'}, correct: {files: 'fix/*'}, compact]");
    site.profile("in/a", 1);
    site.profile("in/b", 2);
    site.profile("fix/a", 3);
    site.run().exits(0);
    let mut before = site.scan(&[]);
    site.rename("in/b", "in/moved/b");
    site.files("t.lance/data").iter().for_each(|file| site.flip(file, 100));
    repair(&site, &[]).exits(0).says("Read 2 dataset(s) again");
    let mut after = site.scan(&[]);
    [&mut before, &mut after].into_iter().for_each(|rows| rows.sort_by_key(Value::to_string));
    assert_eq!(after, before);
    site.run_idle(0).lists(&["in/a superseded"]);
}

#[test]
fn repair_replaces_rows_that_differ_from_their_files_and_no_others() {
    let site = Site::loaded(INGEST, [("a", 1), ("b", 2)]);
    site.typed_profile("in/c", "double", 3, "EXTRA");
    site.run().exits(0);
    site.recipe(&format!("read: {{drop: EXTRA}}\n{INGEST}"));
    site.profile("in/b", 9);
    let result = repair(&site, &["--json"]).exits(1).says("in/b has changed").json();
    assert_eq!(result["repaired"], json!(["c"]));
    assert_eq!(site.names(&["--filter", "EXTRA IS NOT NULL"]).len(), 0);
    assert_eq!(site.contents()["b"], 2);
    site.recipe(&format!("read: {{drop: EXTRA}}\n{SYNC}"));
    repair(&site, &[]).exits(0).says("repaired  b");
    assert_eq!(site.contents(), holding([("a", 1), ("b", 9), ("c", 3)]));
}

#[test]
fn without_spares_repair_reads_the_files_that_have_no_row() {
    let (site, first) = two_fragments();
    site.remove("t.lance/_ndkeep");
    site.flip(&first, 100);
    repair(&site, &[]).exits(1).says("nothing tells which datasets its 2 row(s) were").says("--force");
    assert_eq!(site.versions(), [1, 2]);
    repair(&site, &["--force"]).exits(0).says("Read 2 dataset(s) again");
    assert_eq!(site.contents(), holding(ALL));
}

#[test]
fn a_repair_that_is_killed_or_overtaken_changes_nothing() {
    const REPAIR: [&str; 5] = ["verify", TABLE, "--recipe", "recipe.yaml", "--repair"];
    let (site, first) = two_fragments();
    site.flip(&first, 100);
    site.pause("before-commit", &REPAIR).kill();
    let slow = site.pause("before-repair", &REPAIR);
    assert_eq!(site.versions(), [1, 2]);
    repair(&site, &[]).exits(0);
    slow.resume().exits(1).says("another writer");
    assert_eq!(site.contents(), holding(ALL));
}

#[test]
fn no_step_copies_damaged_values_into_a_file_with_a_good_checksum() {
    let site = Site::new(IN_PAIRS);
    ALL.iter().for_each(|(name, mark)| site.typed_profile(&format!("in/{name}"), "short", *mark, ""));
    site.run().exits(0);
    site.flip(&site.files("t.lance/data")[0], 100);
    site.typed_profile("wide/e", "int", 70_000, "");
    for step in ["compact", "ingest: {files: 'wide/*'}"] {
        site.recipe(&format!("steps: [{step}]"));
        site.run_idle(1).says("its checksum is wrong").says("--repair");
    }
}

#[test]
fn a_rebuild_mends_a_lost_data_file_and_needs_force_only_for_what_it_loses() {
    for (has_spares, is_b_gone) in [(true, false), (true, true), (false, false)] {
        let (site, first) = two_fragments();
        std::fs::remove_file(first).unwrap();
        let mut expected = holding(ALL);
        if is_b_gone {
            site.remove("in/b");
            expected.remove("b");
        }
        if !has_spares {
            site.remove("t.lance/_ndkeep");
        }
        if has_spares && !is_b_gone {
            site.run_with(&["--rebuild"]).exits(0);
        } else {
            site.run_with(&["--rebuild"]).exits(1).says("--force");
            site.run_with(&["--rebuild", "--force"]).exits(0);
        }
        assert_eq!(site.contents(), expected);
        site.on_table("verify", &[]).exits(0).says("Files without a checksum: 0.");
    }
}

#[test]
fn the_newest_manifest_comes_back_from_its_spare_without_any_source_file() {
    type Harm = fn(&Site);
    let harms: [Harm; 3] = [
        |site| site.flip(&site.path(manifest(2)), 4000),
        |site| site.write(manifest(2), ""),
        |site| site.remove(&manifest(2)),
    ];
    for harm in harms {
        let (site, _) = two_fragments();
        site.recipe("steps: [cleanup: {older_than: 0s}]");
        site.run().exits(0);
        site.remove("in");
        harm(&site);
        site.on_table("verify", &[]).exits(1).says("ndkeep restore TABLE 2");
        site.run().exits(1).says("ndkeep restore TABLE 2");
        site.on_table("restore", &["2"]).exits(0).says("put back from its spare");
        assert_eq!((site.versions(), site.contents()), (vec![2], holding(ALL)));
    }
}

#[test]
fn without_its_spare_a_damaged_manifest_is_set_aside_only_on_request() {
    let restore = ["restore", TABLE, "1"];
    let rebuild = ["run", "recipe.yaml", "--rebuild", "--force"];
    let repair = ["verify", TABLE, "--recipe", "recipe.yaml", "--repair", "--force"];
    for (command, has_earlier) in
        [(&restore[..], true), (&rebuild, true), (&rebuild, false), (&repair, true), (&repair, false)]
    {
        let (site, _) = two_fragments();
        site.remove("t.lance/_ndkeep/spares");
        site.flip(&site.path(manifest(2)), 4000);
        if has_earlier {
            site.on_table("history", &[]).exits(0).says("version 2 is left out");
            assert_eq!(site.names(&["--version", "1"]), ["a", "b"]);
        } else {
            site.remove(&manifest(1));
        }
        site.on_table("restore", &["7"]).exits(2);
        site.ndkeep(&rebuild[..3]).exits(1).says("--force");
        site.ndkeep(&repair[..5]).exits(1).says("--force");
        assert!(site.path(manifest(2)).exists());
        site.ndkeep(command).exits(0).says("set aside");
        site.run().exits(0);
        assert_eq!(site.contents(), holding(ALL));
    }
}

#[test]
fn a_version_that_cannot_be_read_is_not_offered_tagged_or_restored() {
    let site = Site::loaded(SYNC, [("a", 1)]);
    let old = site.files("t.lance/data").remove(0);
    site.profile("in/a", 2);
    site.run().exits(0);
    site.flip(&old, 100);
    site.on_table("restore", &["1"]).exits(1).says("its checksum is wrong");
    std::fs::remove_file(old).unwrap();
    site.on_table("restore", &["1"]).exits(1).says("is missing");
    site.on_table("tag", &["old", "--version", "1"]).exits(1).says("is missing");
    assert_eq!((site.versions(), site.contents()), (vec![2], holding([("a", 2)])));
}

#[test]
fn a_damaged_tag_is_found_and_stops_cleanup_until_it_is_set_again() {
    let (site, _) = two_fragments();
    site.on_table("tag", &["first", "--version", "1"]).exits(0);
    let file = "t.lance/_refs/tags/first.json";
    site.write(file, site.text(file).replace("\"version\": 1", "\"version\": 2"));
    site.recipe("steps: [cleanup: {older_than: 0s}]");
    for outcome in [site.on_table("verify", &[]), site.on_table("scan", &["--version", "first"]), site.run()] {
        outcome.exits(1).says("the tag first is damaged");
    }
    site.on_table("tag", &["first", "--version", "1", "--move"]).exits(0);
    site.run().exits(0);
    assert_eq!(site.names(&["--version", "first"]), ["a", "b"]);
}

#[test]
fn an_exit_code_survives_a_closed_pipe() {
    let (site, first) = two_fragments();
    std::fs::remove_file(first).unwrap();
    site.write("bad.yaml", "steps: [");
    for (arguments, code) in [(&["verify", TABLE][..], 1), (&["validate", "recipe.yaml", "bad.yaml"], 2)] {
        let (_, writer) = std::io::pipe().unwrap();
        Outcome::of(site.command(arguments).stdout(writer)).exits(code);
    }
}

#[test]
fn no_writer_builds_on_the_version_before_a_lost_manifest() {
    let (site, _) = two_fragments();
    site.remove(&manifest(2));
    site.profile("in/e", 5);
    for outcome in [site.run(), site.on_table("delete", &["--filter", "true"])] {
        outcome.exits(1).says("has lost its manifest");
    }
    // A restore that fails changes nothing.
    site.on_table("restore", &["9"]).exits(2);
    std::fs::remove_file(site.files("t.lance/data").remove(1)).unwrap();
    site.on_table("restore", &["2"]).exits(1).says("is missing");
    assert!(!site.path(manifest(2)).exists());
    site.on_table("restore", &["1"]).exits(0);
    site.run().exits(0).lists(&["in/c added", "in/d added", "in/e added"]);
}

#[test]
fn a_lost_dataset_stays_for_the_recipe_that_can_read_it() {
    let (site, first) = two_fragments();
    std::fs::remove_file(first).unwrap();
    site.recipe("steps: [ingest: {files: in/a}]");
    repair(&site, &[]).exits(1).says("b: it is lost, and this recipe does not take its file");
    site.recipe(INGEST);
    repair(&site, &[]).exits(0).says("repaired  b");
    assert_eq!(site.contents(), holding(ALL));
}

#[test]
fn repair_does_not_take_a_file_that_is_still_arriving() {
    let site = Site::loaded(SYNC, [("a", 1)]);
    site.profile("in/a", 2);
    site.recipe("steps: [sync: {files: 'in/*', min_age: 1h}]");
    repair(&site, &[]).exits(1).says("has changed");
    assert_eq!(site.contents(), holding([("a", 1)]));
}
