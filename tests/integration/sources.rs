//! Which files a step takes, and when.

use std::os::unix::ffi::OsStrExt;

use crate::support::*;

#[test]
fn globs_descend_and_exclude() {
    let site = Site::new("steps: [ingest: {files: ['in/**/*.nc', in/a.nc], exclude: ['*_tmp.nc', in/old]}]");
    for path in ["a.nc", "x/y/b.nc", "x/c_tmp.nc", "old/d.nc", ".hidden.nc", "E.NC"] {
        site.profile(&format!("in/{path}"), 1);
    }
    std::os::unix::fs::symlink(site.path("in"), site.path("in/x/loop")).unwrap();
    let report = site.run().exits(0).lists(&["in/a.nc added", "in/x/y/b.nc added"]).says("letter case").json();
    assert_eq!(report["steps"][0]["excluded"], 2);
}

#[test]
fn a_missing_folder_stops_the_run_unless_it_is_optional() {
    let site = Site::new("steps: [ingest: {files: 'in/*'}, ingest: {files: 'gone/*'}]");
    site.profile("in/a.nc", 1);
    site.run().exits(1).says("gone does not exist");
    site.recipe("steps: [ingest: {files: 'in/*'}, ingest: {files: 'gone/*', optional: true}]");
    site.run().exits(0).lists(&["in/a.nc added"]);
}

#[test]
fn an_archive_can_move_under_another_root() {
    let site = Site::new("root: in\nsteps: [sync: {files: '*.nc'}]");
    site.profile("in/a.nc", 1);
    site.run().exits(0).lists(&["a.nc added"]);
    site.rename("in", "mount");
    site.recipe("root: mount\nsteps: [sync: {files: '*.nc'}]");
    site.run_idle(0).lists(&[]);
}

#[test]
fn a_list_of_files_may_be_saved_as_editors_save_it() {
    let site = Site::new("steps: [ingest: {files_from: list.txt}]");
    site.profile("in/a [1].nc", 1);
    site.profile("in/b.nc", 2);
    site.write("list.txt", "\u{feff}in/a [1].nc\r\n\r\n# note\r\n\"./in/b.nc\" \r\nin/b.nc\r\nin/gone.nc");
    site.run().exits(3).lists(&["in/a [1].nc added", "in/b.nc added", "in/gone.nc unreadable"]);
}

#[test]
fn a_name_need_not_be_utf8() {
    let site = Site::new(SYNC);
    site.profile("a.nc", 1);
    site.write(std::ffi::OsStr::from_bytes(b"in/caf\xe9.nc"), site.read("a.nc"));
    site.run().exits(0).lists(&["in/caf\\xe9.nc added"]);
    site.run_idle(0).lists(&[]);
}

#[test]
fn young_files_wait() {
    let site = Site::new("steps: [ingest: {files: 'in/*', min_age: 1h}]");
    site.profile("in/a.nc", 1);
    site.profile("in/b.nc", 2);
    site.run().exits(0).lists(&["in/a.nc waiting", "in/b.nc waiting"]).says("all_waiting");
    site.set_age("in/a.nc", DAY);
    site.run().exits(0).lists(&["in/a.nc added", "in/b.nc waiting"]).omits("all_waiting");
}

#[test]
fn a_file_that_changes_while_it_is_read_waits() {
    let site = Site::new(INGEST);
    site.profile("in/a.nc", 1);
    let run = site.pause("file-read", &RUN);
    site.profile("in/a.nc", 2);
    run.resume().exits(0).lists(&["in/a.nc waiting"]);
    site.run().exits(0);
    assert_eq!(site.contents(), holding([("a.nc", 2)]));
}

#[test]
fn a_named_file_that_is_missing_gets_a_warning() {
    Site::new("steps: [ingest: {files: in/typo.nc}]").run().exits(0).says("has no file typo.nc");
}
