//! What `cleanup` must leave: other people's files, and every version that is offered, tagged or restored.

use std::os::unix::fs::PermissionsExt;

use super::support::*;

const CLEAN: [&str; 3] = ["run", "clean.yaml", "--json"];
const RESTORE: [&str; 3] = ["restore", TABLE, "1"];
const TAG: [&str; 5] = ["tag", TABLE, "old", "--version", "1"];

/// Version N has the profile a with the mark N, up to 3.
fn three_versions() -> Site {
    let site = Site::new(SYNC);
    for mark in 1..=3 {
        site.profile("in/a", mark);
        site.run().exits(0);
    }
    site.recipe_at("clean.yaml", "steps: [cleanup: {older_than: 0s}]");
    site
}

#[track_caller]
fn assert_every_version_is_whole(site: &Site) {
    site.on_table("history", &[]).exits(0).omits("left out");
    for version in site.versions() {
        site.on_table("verify", &["--version", &version.to_string()]).exits(0);
    }
}

#[track_caller]
fn assert_version_one_is_kept(site: &Site, command: &[&str]) {
    let rows = if command == TAG { site.scan(&["--version", "old"]) } else { site.scan(&[]) };
    assert_eq!(rows[0]["variables"]["TEMP"]["values"][0], 1.0);
}

#[test]
fn a_cleanup_spares_the_version_that_is_being_restored_or_tagged() {
    let cases: [(&[&str], &str); 5] = [
        (&RESTORE, "version-claimed"),
        (&RESTORE, "before-commit"),
        (&RESTORE, "manifest-written"),
        (&TAG, "version-claimed"),
        (&TAG, "before-tag"),
    ];
    for (command, stage) in cases {
        let site = three_versions();
        let held = site.pause(stage, command);
        assert_eq!(site.ndkeep(&CLEAN).exits(0).json()["steps"][0]["result"]["versions_removed"], 1);
        held.resume().exits(0);
        site.ndkeep(&CLEAN).exits(0);
        assert_version_one_is_kept(&site, command);
        assert_every_version_is_whole(&site);
    }
}

#[test]
fn a_restore_or_tag_during_a_cleanup_wins_whole_or_is_refused() {
    for command in [&RESTORE[..], &TAG] {
        for (stage, code) in
            [("before-cleanup", 0), ("versions-claimed", 1), ("manifests-removed", 2), ("files-removed", 2)]
        {
            let site = three_versions();
            let cleanup = site.pause(stage, &CLEAN);
            site.ndkeep(command).exits(code);
            cleanup.resume().exits(0);
            if code == 0 {
                assert_version_one_is_kept(&site, command);
            } else {
                assert_eq!((site.versions(), site.on_table("tag", &["--json"]).json()), (vec![3], json!({})));
            }
            assert_every_version_is_whole(&site);
        }
    }
}

#[test]
fn a_killed_cleanup_leaves_whole_versions_and_the_next_one_finishes() {
    for stage in ["before-cleanup", "versions-claimed", "manifests-removed", "files-removed"] {
        let site = three_versions();
        site.pause(stage, &CLEAN).kill();
        assert_every_version_is_whole(&site);
        let oldest = site.versions()[0];
        site.on_table("restore", &[&oldest.to_string()]).exits(0);
        site.ndkeep(&CLEAN).exits(0);
        assert_eq!(site.contents(), holding([("a", oldest as i64)]));
        let counts = ["data", "_transactions", "_ndkeep/spares", "_ndkeep/writers"]
            .map(|folder| site.files(&format!("{TABLE}/{folder}")).len());
        assert_eq!(counts, [1, 1, 2, 0], "{stage}");
    }
}

#[test]
fn a_killed_restore_does_not_hold_its_version_for_ever() {
    let site = three_versions();
    site.pause("before-commit", &RESTORE).kill();
    site.ndkeep(&CLEAN).exits(0);
    assert_eq!((site.versions(), site.files("t.lance/_ndkeep/writers").len()), (vec![3], 0));
}

#[test]
fn only_the_tables_own_files_are_removed() {
    let site = three_versions();
    let foreign =
        ["data/profile.nc", "data/other.lance/data/x.lance", "_deletions/notes.txt", "_indices/notes/x", "x.lance"];
    let abandoned = ["data/abandoned.lance", "_deletions/0-1-2.arrow", "_transactions/1-x.txn"];
    for name in foreign.iter().chain(&abandoned) {
        site.write(format!("{TABLE}/{name}"), "x");
        site.set_age(format!("{TABLE}/{name}"), 8 * DAY);
    }
    site.write("t.lance/data/of-a-writer-at-work.lance", "x");
    site.ndkeep(&CLEAN).exits(0);
    let exists = |name: &&str| site.path(format!("{TABLE}/{name}")).exists();
    assert!(foreign.iter().all(exists) && exists(&"data/of-a-writer-at-work.lance"));
    assert!(!abandoned.iter().any(exists));
}

#[test]
fn a_file_that_cannot_be_removed_stops_the_run_and_breaks_no_version() {
    for folder in ["t.lance/_versions", "t.lance/data"] {
        let site = three_versions();
        site.rename("clean.yaml", "recipe.yaml");
        let set_mode =
            |mode| std::fs::set_permissions(site.path(folder), std::fs::Permissions::from_mode(mode)).unwrap();
        set_mode(0o555);
        let outcome = site.run_unprivileged();
        set_mode(0o755);
        outcome.exits(1).says("2 file(s) could not be removed").says("Permission denied");
        assert_every_version_is_whole(&site);
        site.run().exits(0);
        assert_eq!((site.versions(), site.files("t.lance/data").len()), (vec![3], 1));
    }
}

#[test]
fn a_damaged_old_manifest_does_not_stop_it() {
    let site = three_versions();
    site.write(format!("{TABLE}/_versions/{}.manifest", u64::MAX - 2), "junk");
    site.ndkeep(&CLEAN).exits(0);
    assert_eq!((site.files("t.lance/_versions").len(), site.contents()), (1, holding([("a", 3)])));
}

#[test]
fn the_files_of_a_tagged_version_outlast_damage_to_its_manifest() {
    let site = three_versions();
    site.ndkeep(&TAG).exits(0);
    let manifest = site.path(format!("{TABLE}/_versions/{}.manifest", u64::MAX - 1));
    site.flip(&manifest, 4000);
    site.files("t.lance/data").iter().for_each(|file| site.set_age(file, 8 * DAY));
    site.on_table("verify", &[]).exits(1).says("tag old: its version, 1, is damaged");
    site.ndkeep(&CLEAN).exits(0).says("no file is freed");
    site.flip(&manifest, 4000);
    site.ndkeep(&CLEAN).exits(0);
    assert_eq!((site.versions(), site.files("t.lance/data").len()), (vec![1, 3], 2));
    assert_every_version_is_whole(&site);
}
