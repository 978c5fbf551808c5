//! `--done-list`: deleting what it names loses nothing.

use crate::support::*;

/// Runs the recipe, and gives the listed paths within the site.
fn done(site: &Site, arguments: &[&str]) -> (Vec<String>, Outcome) {
    let outcome = site.run_with(&[&["--done-list", "done.txt"], arguments].concat()).exits(0);
    let within = |line: &str| std::path::Path::new(line).strip_prefix(site.path("")).unwrap().display().to_string();
    (site.text("done.txt").lines().map(within).collect(), outcome)
}

#[test]
fn the_done_list_names_only_what_the_table_holds() {
    let site = Site::new("steps: [ingest: {files: 'in/*'}, correct: {files: 'fix/*'}]");
    site.profile("in/a.nc", 1);
    site.profile("in/b.nc", 2);
    site.write("in/c.nc", "");
    site.profile("fix/a.nc", 3);
    let expected = format!("{}\n{}\n", site.path("fix/a.nc").display(), site.path("in/b.nc").display());
    for _ in 0..2 {
        site.run_with(&["--done-list", "done.txt"]).exits(3);
        assert_eq!(site.text("done.txt"), expected);
    }
    site.recipe("steps: [oops]");
    site.run_with(&["--done-list", "done.txt"]).exits(2);
    assert_eq!(site.text("done.txt"), "");
}

#[test]
fn the_done_list_keeps_a_correction_whose_rival_would_take_its_place() {
    let site = Site::new("steps: [correct: {files: 'in/*'}, correct: {files: 'fix/*'}]");
    site.profile("in/a.nc", 1);
    site.profile("fix/a.nc", 2);
    site.run_with(&["--done-list", "done.txt"]).exits(0);
    assert_eq!(site.text("done.txt"), "");
    site.remove("in/a.nc");
    site.run_with(&["--done-list", "done.txt"]).exits(0);
    assert!(site.text("done.txt").ends_with("fix/a.nc\n"));
}

#[test]
fn a_file_with_anything_that_its_rows_lack_is_never_named() {
    let site = Site::new(
        "read: {drop: DROPPED, attributes: {owner: us}, split: {n: 1}}\nsteps: [ingest: {files: 'in/*'}, compact]",
    );
    site.profile("in/whole", 1);
    site.typed_profile("in/dropped", "double", 1, "DROPPED");
    site.netcdf("in/ragged", "netCDF-4", "types: int(*) list; variables: list r; int v; data: r = {1, 2}; v = 1;");
    site.netcdf("in/overwritten", "classic", r#"variables: int v; :owner = "them"; data: v = 1;"#);
    site.netcdf("in/latin", "classic", r#"dimensions: c = 2; variables: char name(c); data: name = "\351a";"#);
    // Only its last row has lost a value.
    let late = r#"dimensions: n = 2; variables: double t(n); t:units = "days since 2000-01-01"; data: t = 1, 1e30;"#;
    site.netcdf("in/late", "classic", late);
    for _ in 0..2 {
        let (names, outcome) = done(&site, &[]);
        assert_eq!(names, ["in/whole"]);
        outcome.says("5 file(s), such as in/dropped, are not in the done list");
    }
}

#[test]
fn deleting_the_named_files_changes_no_row_at_the_next_run() {
    let site = Site::new(
        "steps: [ingest: {files: 'new/*'}, sync: {files: 'in/*'}, correct: {name: early, files: 'early/*'},
                 correct: {name: late, files: 'late/*'}]",
    );
    for (path, mark) in [("new/free", 1), ("in/mirrored", 2), ("in/both", 3), ("new/both", 3), ("in/stand-in", 4)] {
        site.profile(path, mark);
    }
    for (path, mark) in [("in/fixed", 5), ("late/fixed", 6), ("early/disputed", 7), ("late/disputed", 8)] {
        site.profile(path, mark);
    }
    site.run().exits(0);
    site.rename("in/stand-in", "new/stand-in");
    assert_eq!(done(&site, &["--only", "late"]).0, ["late/fixed"]);
    let (names, before) = (done(&site, &[]).0, site.contents());
    assert_eq!(names, ["late/fixed", "new/both", "new/free", "new/stand-in"]);
    names.iter().for_each(|name| site.remove(name));
    site.run().exits(0);
    assert_eq!(site.contents(), before);
}

#[test]
fn a_file_whose_rows_are_damaged_is_not_named() {
    let site = Site::loaded("steps: [ingest: {files: 'in/*', commit_every: 1}]", [("a", 1), ("b", 2)]);
    site.flip(&site.files("t.lance/data")[0], 100);
    let (names, outcome) = done(&site, &[]);
    assert_eq!(names, ["in/b"]);
    outcome.says("--repair");
}

#[test]
fn a_file_that_a_sync_step_reaches_through_a_link_is_not_named() {
    let site = Site::new("steps: [sync: {files: 'link/*'}, ingest: {files: 'in/*'}]");
    site.profile("in/a", 1);
    std::os::unix::fs::symlink("in", site.path("link")).unwrap();
    assert_eq!(done(&site, &[]).0, [""; 0]);
}
