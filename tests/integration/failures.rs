//! A bad file fails alone, with the right kind.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn each_bad_file_fails_alone() {
    let site = Site::new(&format!("read: {{timeout: 5s}}\n{INGEST}"));
    site.plugin("tests/fixtures/faulty.c", &[]);
    ["in/a.nc", "in/locked.nc", "in/z.nc"].iter().for_each(|path| site.profile(path, 1));
    std::fs::set_permissions(site.path("in/locked.nc"), std::fs::Permissions::from_mode(0o0)).unwrap();
    site.write("in/empty.nc", "");
    site.write("in/page.nc", "<!DOCTYPE html><title>503</title>");
    site.write("in/cut.nc", site.read("in/a.nc").split_last().unwrap().1);
    ["abort", "hang", "kill", "short"]
        .iter()
        .for_each(|fault| site.write(format!("in/{fault}.nc"), format!("fault:{fault}")));
    let outcome = site.run_unprivileged().exits(3).says("HTML").lists(&[
        "in/a.nc added",
        "in/abort.nc crashed",
        "in/cut.nc truncated",
        "in/empty.nc unknown_format",
        "in/hang.nc timed_out",
        "in/kill.nc crashed",
        "in/locked.nc unreadable",
        "in/page.nc unknown_format",
        "in/short.nc crashed",
        "in/z.nc added",
    ]);
    assert_eq!(outcome.json()["status"], "files_failed");
    assert_eq!(site.contents(), holding([("a.nc", 1), ("z.nc", 1)]));
}

#[test]
fn every_kind_of_netcdf_is_read_whole_and_refused_cut() {
    let site = Site::new(INGEST);
    let cdl = "dimensions: t = UNLIMITED; variables: short a(t); int TEMP(t); data: a = 7, 8; TEMP = 7, 8;";
    for (name, kind) in [("1", "classic"), ("2", "64-bit-offset"), ("4", "netCDF-4"), ("5", "cdf5")] {
        site.netcdf(format!("in/{name}.nc"), kind, cdl);
        let whole = site.read(&format!("in/{name}.nc"));
        site.write(format!("in/cut{name}.nc"), &whole[..whole.len() - 3]);
    }
    let files = site.run().exits(3).files();
    assert_eq!(files[4..], ["1", "2", "4", "5"].map(|name| format!("in/cut{name}.nc truncated")));
    assert_eq!(site.contents(), holding([("1.nc", 7), ("2.nc", 7), ("4.nc", 7), ("5.nc", 7)]));
}

#[test]
fn missing_padding_after_the_last_value_is_fine() {
    let site = Site::new(INGEST);
    site.netcdf("whole.nc", "classic", "variables: short TEMP; data: TEMP = 7;");
    let whole = site.read("whole.nc");
    site.write("in/a.nc", &whole[..whole.len() - 2]);
    site.run().exits(0);
    assert_eq!(site.contents(), holding([("a.nc", 7)]));
}

#[test]
fn allowed_failures_decide_the_exit_code() {
    let site =
        Site::new("vars: {n: x}\nsteps: [ingest: {files: 'in/*', allowed_failures: '{{ n }}'}, tag: {tag: ran}]");
    ["in/a.nc", "in/b.nc", "in/c.nc"].iter().for_each(|path| site.profile(path, 1));
    site.write("in/d.nc", "");
    for (allowed, code) in [("0", 3), ("1", 0), ("24%", 3), ("25%", 0)] {
        site.run_with(&["--var", &format!("n={allowed}")]).exits(code).says("\"tag\":\"ran\"");
    }
}

#[test]
fn on_error_stop_keeps_finished_batches_only() {
    let site = Site::new("steps: [ingest: {files: 'in/*', on_error: stop, commit_every: 2}, tag: {tag: ran}]");
    ["in/a.nc", "in/b.nc", "in/c.nc", "in/e.nc"].iter().for_each(|path| site.profile(path, 1));
    site.write("in/d.nc", "");
    site.run().exits(1).lists(&["in/a.nc added", "in/b.nc added", "in/d.nc unknown_format"]).omits("\"tag\"");
    assert_eq!(site.names(&[]), ["a.nc", "b.nc"]);
}

#[test]
fn a_template_that_does_not_fit_fails_one_file() {
    let site = Site::new(&format!("read: {{rank: \"{{{{ file.name | regex_extract('[0-9]+') }}}}\"}}\n{INGEST}"));
    site.profile("in/a1.nc", 1);
    site.profile("in/b.nc", 1);
    site.run().exits(3).lists(&["in/a1.nc added", "in/b.nc template"]);
}

#[test]
fn a_pipe_is_not_opened() {
    let site = Site::new(INGEST);
    Outcome::of(std::process::Command::new("mkfifo").arg(site.path("in/a.nc"))).exits(0);
    site.run().exits(3).lists(&["in/a.nc unreadable"]);
}
