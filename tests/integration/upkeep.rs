//! `compact`, `cleanup` and `check`.

use super::support::*;

fn four_versions() -> Site {
    Site::loaded(
        "steps: [ingest: {files: 'in/*', commit_every: 1}]",
        [("a.nc", 1), ("b.nc", 2), ("c.nc", 3), ("d.nc", 4)],
    )
}

fn run_step(site: &Site, step: &str) -> Value {
    site.recipe(&format!("steps: [{step}]"));
    site.run().exits(0).json()["steps"][0]["result"].clone()
}

/// Rewrites the seconds of a manifest's timestamp, which are a varint of five bytes.
fn backdate(site: &Site, version: u64, days: i64) {
    let entry = site.history().into_iter().find(|entry| entry["version"] == version).unwrap();
    let seconds = chrono::DateTime::parse_from_rfc3339(entry["time"].as_str().unwrap()).unwrap().timestamp();
    let varint = |number: i64| [0, 1, 2, 3, 4].map(|n| (number >> (7 * n)) as u8 & 0x7f | if n < 4 { 0x80 } else { 0 });
    let path = format!("{TABLE}/_versions/{}.manifest", u64::MAX - version);
    let mut bytes = site.read(&path);
    let at = bytes.windows(5).position(|window| window == varint(seconds)).unwrap();
    bytes[at..at + 5].copy_from_slice(&varint(seconds - days * 86_400));
    // Without its mark, the manifest passes for another writer's, which has no checksum.
    bytes[0] = 0;
    site.write(path, bytes);
}

#[test]
fn compaction_goes_by_bytes_and_changes_no_row() {
    let site = four_versions();
    let before = site.scan(&[]);
    assert_eq!(run_step(&site, "compact: {target_fragment_size: 100B}")["fragments_removed"], 0);
    assert_eq!(run_step(&site, "compact")["fragments_removed"], 4);
    assert_eq!((site.scan(&[]), &site.info()["fragments"]), (before, &json!(1)));
    site.run_idle(0);
    site.recipe(INGEST);
    site.run_idle(0).lists(&[]);
}

#[test]
fn compaction_drops_deleted_rows_past_the_fraction() {
    let site = four_versions();
    run_step(&site, "compact");
    site.on_table("delete", &["--filter", "TEMP.values[1] = 2"]).exits(0);
    assert_eq!(run_step(&site, "compact: {deleted_fraction: 0.3}")["deleted_rows_dropped"], 0);
    assert_eq!(run_step(&site, "compact")["deleted_rows_dropped"], 1);
    assert_eq!(site.contents(), holding([("a.nc", 1), ("c.nc", 3), ("d.nc", 4)]));
}

#[test]
fn a_version_that_was_current_until_a_moment_ago_survives_however_old() {
    let site = four_versions();
    [(1, 400), (2, 300), (3, 200)].iter().for_each(|&(version, days)| backdate(&site, version, days));
    assert_eq!(run_step(&site, "cleanup: {older_than: 1d}")["versions_removed"], 2);
    assert_eq!(site.versions(), [3, 4]);
    assert_eq!(site.names(&["--version", "3"]), ["a.nc", "b.nc", "c.nc"]);
    site.on_table("scan", &["--version", "2"]).exits(2).says("cleaned up");
}

#[test]
fn cleanup_spares_tags_and_the_newest_versions_and_frees_the_rest() {
    let site = four_versions();
    site.on_table("tag", &["first", "--version", "1"]).exits(0);
    run_step(&site, "compact");
    run_step(&site, "cleanup: {older_than: 0s, keep_versions: 2}");
    assert_eq!(site.versions(), [1, 4, 5]);
    run_step(&site, "cleanup: {older_than: 0s}");
    assert_eq!((site.versions(), site.files("t.lance/data").len()), (vec![1, 5], 2));
    assert_eq!(site.names(&["--version", "first"]), ["a.nc"]);
    site.verify();
}

#[test]
fn reports_age_out_after_90_days() {
    let site = four_versions();
    let report = site.files("t.lance/_ndkeep/reports").remove(0);
    for (days, stays) in [(89, true), (91, false)] {
        site.set_age(&report, days * DAY);
        run_step(&site, "cleanup");
        assert_eq!(report.exists(), stays);
    }
}

#[test]
fn a_failed_check_stops_the_later_steps_and_names_the_datasets() {
    let site = four_versions();
    for (check, code, said) in [
        ("min_datasets: 5", 1, "has 4 dataset(s)"),
        ("every: 'TEMP.values[1] < 3'", 1, "c.nc, d.nc"),
        ("every: 'TEMP.values[3] < 9'", 1, "4 dataset(s) do not match"),
        ("every: \"__global_attrs__.source_file = '{{ name }}'\"", 1, "4 dataset(s) do not match"),
        ("min_datasets: 4, every: 'TEMP IS NOT NULL'", 0, "checked"),
    ] {
        site.recipe(&format!("vars: {{name: \"x' OR 'a' = 'a\"}}\nsteps: [check: {{{check}}}, tag: {{tag: checked}}]"));
        site.run().exits(code).says(said);
        assert_eq!(site.on_table("tag", &[]).stdout.contains("checked"), code == 0);
    }
}

#[test]
fn min_datasets_counts_a_split_file_once() {
    let site = Site::loaded(&format!("read: {{split: {{depth: 1}}}}\n{INGEST}"), [("a.nc", 1)]);
    site.recipe("steps: [check: {min_datasets: 2}]");
    site.run().exits(1).says("has 1 dataset(s)");
}
