//! Recipes with different roots on one table, and archives that move.

use crate::support::*;

fn use_root(site: &Site, root: &str) {
    site.recipe(&format!("root: {root}\nsteps: [sync: {{files: '*'}}]"));
}

fn loaded_from_old() -> Site {
    let site = Site::new(SYNC);
    use_root(&site, "old");
    site.profile("old/a", 1);
    site.profile("old/b", 2);
    site.run().exits(0);
    site
}

#[test]
fn a_sync_leaves_the_rows_of_another_archive() {
    let site = loaded_from_old();
    site.profile("other/c", 3);
    use_root(&site, "other");
    site.run_with(&["--force"]).exits(0).lists(&["c added"]).omits("not_known_gone");
    // It may only be unmounted.
    site.rename("old", "unmounted");
    site.run_idle(0).says("2 dataset(s), such as a").says("another root");
    site.run_with(&["--force"]).exits(0).lists(&["a removed", "b removed"]);
}

#[test]
fn a_lower_rank_does_not_take_over_from_a_file_under_another_root() {
    let site = Site::new(SYNC);
    site.profile("old/2", 2);
    site.profile("other/1", 1);
    for root in ["old", "other"] {
        site.recipe(&format!(
            "root: {root}\nread: {{key: k, rank: '{{{{ file.name }}}}'}}\nsteps: [sync: {{files: '*'}}]"
        ));
        site.run().exits(0);
    }
    assert_eq!(site.contents(), holding([("2", 2)]));
}

#[test]
fn a_moved_archive_makes_no_version_and_is_still_mirrored() {
    for keeps_times in [true, false] {
        let site = loaded_from_old();
        site.rename("old", "new");
        if !keeps_times {
            ["new/a", "new/b"].iter().for_each(|path| site.set_age(path, DAY));
        }
        use_root(&site, "new");
        site.run_idle(0).lists(&[]);
        site.remove("new/a");
        site.run().exits(0).lists(&["a removed"]);
        // Now no file is left to show that it is the same archive.
        site.remove("new/b");
        site.profile("new/c", 3);
        site.run().exits(0).lists(&["b removed", "c added"]);
    }
}

#[test]
fn a_file_that_only_a_copy_of_the_archive_lacks_is_not_gone() {
    let site = loaded_from_old();
    site.profile("old/c", 3);
    site.run().exits(0);
    site.copy("old", "copy");
    site.remove("copy/a");
    use_root(&site, "copy");
    site.run_idle(0).says("still under the root");
    site.remove("old");
    site.run().exits(0).lists(&["a removed"]);
}

#[test]
fn a_link_to_the_root_is_the_same_root() {
    let site = loaded_from_old();
    std::os::unix::fs::symlink("old", site.path("link")).unwrap();
    use_root(&site, "link");
    site.remove("old/a");
    site.remove("old/b");
    site.profile("old/c", 3);
    site.run().exits(0).lists(&["a removed", "b removed", "c added"]);
}

#[test]
fn a_root_inside_another_doubles_no_file() {
    let by_path =
        |root: &str| format!("root: {root}\nread: {{key: '{{{{ file.path }}}}'}}\nsteps: [ingest: {{files: '**/*'}}]");
    for [first, second] in [["data", "data/in"], ["data/in", "data"]] {
        let site = Site::new(&by_path(first));
        site.profile("data/in/a", 1);
        site.run().exits(0);
        site.recipe(&by_path(second));
        site.run_idle(1).says("is stored under the key").says("`root`");
        // After a move, only its name and size make it suspect.
        site.rename("data", "moved/data");
        site.recipe(&by_path(&format!("moved/{second}")));
        site.ndkeep(&["plan", "recipe.yaml"]).exits(0).says("other_root");
    }
}

#[test]
fn a_root_inside_another_removes_just_the_files_that_are_gone() {
    let site = Site::new("root: data\nsteps: [sync: {files: '**/*'}]");
    ["data/top", "data/in/a", "data/in/b"].iter().for_each(|path| site.profile(path, 1));
    site.run().exits(0);
    site.remove("data/in/a");
    site.recipe("root: data/in\nsteps: [sync: {files: '**/*'}]");
    site.run().exits(0).lists(&["in/a removed"]);
}

#[test]
fn one_file_in_common_does_not_make_another_archive_this_one() {
    let site = loaded_from_old();
    site.profile("old/common", 3);
    site.run().exits(0);
    ["old/a", "old/b"].iter().for_each(|path| site.remove(path));
    site.profile("other/common", 3);
    site.recipe("root: other\nsteps: [sync: {files: '*', max_removed: 0}]");
    site.run_idle(0).says("not_known_gone");
}

#[test]
fn an_archive_is_followed_from_checkout_to_checkout_and_through_a_link_that_moves() {
    let site = loaded_from_old();
    site.rename("old", "second");
    site.profile("second/c", 3);
    use_root(&site, "second");
    site.run().exits(0).lists(&["c added"]);
    site.rename("second", "third");
    site.remove("third/c");
    site.profile("third/d", 4);
    std::os::unix::fs::symlink("third", site.path("current")).unwrap();
    use_root(&site, "current");
    site.run().exits(0).lists(&["c removed", "d added"]);
    site.copy("third", "fourth");
    site.remove("fourth/d");
    std::fs::remove_file(site.path("current")).unwrap();
    std::os::unix::fs::symlink("fourth", site.path("current")).unwrap();
    site.run().exits(0).lists(&["d removed"]);
}

#[test]
fn a_rebuild_does_not_take_another_roots_file_for_a_rows_own() {
    let site = loaded_from_old();
    site.profile("other/a", 8);
    site.profile("other/b", 9);
    use_root(&site, "other");
    site.run_with(&["--rebuild"]).exits(1).says("such as a, b");
}
