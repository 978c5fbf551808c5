//! What `sync` removes, and what it must not.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn only_datasets_that_its_patterns_cover_and_no_step_lists_are_removed() {
    let site = Site::new("steps: [ingest: {files: ['in/*', 'other/*']}]");
    ["gone", "broken", "young", "excluded", "listed"].iter().for_each(|name| site.profile(&format!("in/{name}"), 1));
    site.profile("other/foreign", 1);
    site.run().exits(0);
    site.remove("other");
    site.remove("in/gone");
    site.rename("in/listed", "fix/listed");
    site.write("in/broken", "");
    site.set_age("in/broken", DAY);
    site.profile("in/young", 2);
    site.recipe("steps: [sync: {files: 'in/*', exclude: excluded, min_age: 1h}, correct: {files: 'fix/*'}]");
    site.run_with(&["--only", "sync"]).exits(3).lists(&[
        "in/broken unknown_format",
        "in/gone removed",
        "in/young waiting",
    ]);
    assert_eq!(site.names(&[]), ["broken", "excluded", "listed", "young", "foreign"]);
}

#[test]
fn a_moved_file_replaces_its_row_once() {
    let site = Site::loaded("steps: [sync: {files: 'in/**'}]", [("a.nc", 1)]);
    site.rename("in/a.nc", "in/x/a.nc");
    site.run().exits(0).lists(&["in/x/a.nc replaced"]);
    site.run_idle(0).lists(&[]);
}

#[test]
fn a_lower_rank_takes_over_from_a_file_that_is_gone() {
    let site = Site::loaded(&format!("read: {{key: k, rank: '{{{{ file.name }}}}'}}\n{SYNC}"), [("1", 1), ("2", 2)]);
    site.remove("in/2");
    site.run().exits(0).lists(&["in/1 replaced"]).says("lower_rank");
    assert_eq!(site.contents(), holding([("1", 1)]));
}

#[test]
fn the_brake_lets_additions_through_and_removes_nothing() {
    let site = Site::new("steps: [sync: {files: 'in/**'}, tag: {tag: ran, move: true}]");
    (0..11).for_each(|number| site.profile(&format!("in/old/{number}"), 1));
    site.run().exits(0);
    site.remove("in/old");
    site.run_idle(1).says("no file matches at all");
    site.profile("in/new", 2);
    site.run().exits(1).lists(&["in/new added"]).says("11 in in/old").says("--force").omits("\"tag\"");
    assert_eq!(site.contents().len(), 12);
    site.run_with(&["--force"]).exits(0);
    assert_eq!(site.contents(), holding([("new", 2)]));
}

#[test]
fn a_folder_that_cannot_be_listed_is_not_an_empty_one() {
    let site = Site::loaded("steps: [sync: {files: 'in/**'}]", [("a.nc", 1), ("x/b.nc", 2)]);
    let set_mode = |mode| std::fs::set_permissions(site.path("in/x"), std::fs::Permissions::from_mode(mode)).unwrap();
    set_mode(0o0);
    let outcome = site.run_unprivileged();
    set_mode(0o755);
    outcome.exits(1).says("cannot be listed");
    assert_eq!(site.contents().len(), 2);
}

#[test]
fn a_shard_takes_and_removes_only_its_own_keys() {
    let site = Site::new("steps: [sync: {files: 'in/*'}, tag: {tag: never}]");
    (0..9).for_each(|number| site.profile(&format!("in/{number}"), number));
    let run_shards = || ["1/2", "2/2"].map(|shard| site.run_with(&["--shard", shard]).exits(0).omits("never").files());
    let added = run_shards();
    assert!(added.iter().all(|files| !files.is_empty()) && added.concat().len() == 9, "{added:?}");
    (0..9).for_each(|number| site.remove(&format!("in/{number}")));
    site.profile("in/new", 9);
    for (added, mut removed) in added.into_iter().zip(run_shards()) {
        removed.retain(|line| line != "in/new added");
        assert_eq!(removed, Vec::from_iter(added.iter().map(|line| line.replace("added", "removed"))));
    }
    site.run_with(&["--shard", "0/2"]).exits(2);
    site.run_with(&["--shard", "1/2", "--rebuild"]).exits(2);
}

#[test]
fn the_files_behind_a_link_to_nowhere_are_not_gone() {
    for patterns in ["'in/**/*.nc'", "['in/*.nc', 'in/disk/*.nc'], optional: true"] {
        let site = Site::loaded(&format!("steps: [sync: {{files: {patterns}}}]"), [("a.nc", 1)]);
        site.profile("disk/b.nc", 2);
        std::os::unix::fs::symlink("../disk", site.path("in/disk")).unwrap();
        site.run().exits(0).lists(&["in/disk/b.nc added"]);
        site.rename("disk", "unmounted");
        site.run_idle(0).says("such as in/disk/b.nc").says("--force");
        site.run_with(&["--force"]).exits(0).lists(&["in/disk/b.nc removed"]);
    }
}

#[test]
fn an_excluded_folder_need_not_be_readable() {
    for (exclude, code) in [("in/x", 0), ("x", 0), ("'in/x/**'", 0), ("'**/x/**'", 0), ("'in/x/*.tmp'", 1)] {
        let site = Site::loaded("steps: [sync: {files: 'in/**'}]", [("a.nc", 1), ("x/b.nc", 2)]);
        site.recipe(&format!("steps: [sync: {{files: 'in/**', exclude: {exclude}}}]"));
        let set_mode =
            |mode| std::fs::set_permissions(site.path("in/x"), std::fs::Permissions::from_mode(mode)).unwrap();
        set_mode(0o0);
        let outcome = site.run_unprivileged();
        set_mode(0o755);
        outcome.exits(code);
        assert_eq!(site.contents().len(), 2);
    }
}
