//! Kills, signals, torn manifests and full disks.

use std::os::unix::process::CommandExt;

use super::support::*;

const STAGES: [&str; 6] =
    ["data-written", "batch-read", "before-commit", "manifest-written", "manifest-linked", "after-commit"];
const BATCHES: &str = "steps: [sync: {files: 'in/*', commit_every: 2}]";

fn tidy(site: &Site) {
    site.recipe_at("tidy.yaml", "steps: [cleanup: {older_than: 0s}]");
    site.ndkeep(&["run", "tidy.yaml"]).exits(0);
}

#[test]
fn after_a_kill_at_any_stage_the_table_is_whole_and_the_next_run_finishes() {
    for stage in STAGES {
        // The first commit creates the table, replaces a row, adds a field, or widens a column.
        for (has_table, kind, extra) in
            [(false, "short", ""), (true, "short", ""), (true, "short", "DOXY"), (true, "int", "")]
        {
            let (site, mark) = (Site::new(BATCHES), if kind == "int" { 70_000 } else { 2 });
            if has_table {
                site.typed_profile("in/a", "short", 1, "");
                site.run().exits(0);
            }
            ["in/a", "in/b", "in/c"].iter().for_each(|path| site.typed_profile(path, kind, mark, extra));
            site.pause(stage, &RUN).kill();
            let is_committed = stage.ends_with("linked") || stage == "after-commit";
            let has_batch = is_committed && kind == "short" && extra.is_empty();
            if has_table || has_batch {
                let expected = if has_batch { holding([("a", mark), ("b", mark)]) } else { holding([("a", 1)]) };
                assert_eq!(site.contents(), expected, "{stage} {kind} {extra}");
            }
            site.run().exits(0).says(if has_batch { "reading 1 file" } else { "reading 3 file" });
            tidy(&site);
            assert_eq!(site.contents(), holding([("a", mark), ("b", mark), ("c", mark)]));
            assert_eq!(json!(site.files("t.lance/data").len()), site.info()["fragments"], "{stage} {kind} {extra}");
            assert_eq!(site.files("t.lance/_ndkeep/writers").len(), 0);
        }
    }
}

#[test]
fn a_killed_compaction_or_rebuild_changes_no_row() {
    for (stage, rebuild) in
        [("data-written", false), ("manifest-linked", false), ("after-commit", true), ("before-swap", true)]
    {
        let site = Site::loaded(BATCHES, [("a", 1), ("b", 2), ("c", 3)]);
        site.recipe("steps: [sync: {files: 'in/*'}, compact]");
        site.pause(stage, &["run", "recipe.yaml", if rebuild { "--rebuild" } else { "--json" }]).kill();
        site.run().exits(0).lists(&[]);
        tidy(&site);
        assert_eq!(site.contents(), holding([("a", 1), ("b", 2), ("c", 3)]));
        assert_eq!((site.files("t.lance/data").len(), site.files("t.lance/_ndkeep/writers").len()), (1, 0), "{stage}");
    }
}

#[test]
fn a_signal_keeps_finished_batches_ends_the_workers_and_prints_the_report() {
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGKILL] {
        let site = Site::new(BATCHES);
        site.plugin("tests/fixtures/faulty.c", &[]);
        site.profile("in/a", 1);
        site.profile("in/b", 2);
        site.write("in/c", "fault:hang");
        let run = site.pause("after-commit", &RUN);
        let workers = run.workers();
        run.signal(signal);
        let outcome = run.resume();
        if signal != libc::SIGKILL {
            assert_eq!(outcome.exits(130).lists(&["in/a added", "in/b added"]).json()["status"], "interrupted");
        }
        assert!(!workers.is_empty());
        wait_until(|| !workers.iter().any(|worker| is_running(worker)));
        assert_eq!(site.contents(), holding([("a", 1), ("b", 2)]));
    }
}

#[test]
fn a_torn_manifest_is_recognised_and_has_a_way_back() {
    for kept_bytes in [0, 100] {
        let site = Site::loaded(BATCHES, [("a", 1), ("b", 2), ("c", 3)]);
        let manifest = format!("{TABLE}/_versions/{}.manifest", u64::MAX - 2);
        site.write(&manifest, &site.read(&manifest)[..kept_bytes]);
        site.on_table("scan", &[]).exits(1).says("torn");
        site.run().exits(1).says("ndkeep restore TABLE 1");
        site.on_table("restore", &["1"]).exits(0);
        site.run().exits(0).lists(&["in/c added"]);
        site.verify();
    }
}

#[test]
fn a_full_disk_stops_the_run_cleanly() {
    let site = Site::loaded(BATCHES, [("a", 1)]);
    site.profile("in/a", 2);
    let limit_files = || {
        // SAFETY: the limit is a valid value on the stack.
        unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: 500, rlim_max: 500 }) };
        Ok(())
    };
    // SAFETY: the closure makes one system call.
    let outcome = unsafe { Outcome::of(site.command(&RUN).pre_exec(limit_files)) };
    outcome.exits(1).says("free space").says("--only cleanup").omits(".rs").lists(&[]);
    assert_eq!((site.contents(), site.files("t.lance/data").len()), (holding([("a", 1)]), 1));
    site.run().exits(0).lists(&["in/a replaced"]);
}

#[test]
fn a_hint_is_chosen_by_the_cause_and_not_by_the_path() {
    let site = Site::new("table: {uri: '403 credentials 401.lance'}\nsteps: [ingest: {files: 'in/*'}]");
    site.profile("in/a", 1);
    site.run().exits(0);
    site.remove("403 credentials 401.lance/data");
    site.ndkeep(&["scan", "403 credentials 401.lance"]).exits(1).says("--repair").omits("storage_options").omits(".rs");
}
