//! Reports for people and for machines.

use crate::support::*;

const NASTY: &str = "<script>alert(\"x\")<\\script> it's |*[a](b)\n\u{1b}[31m";
const FILES: [&str; 8] = ["--report", "r.json", "--report", "r.xml", "--report", "r.md", "--report", "out/r.HTML"];

#[test]
fn the_summary_groups_failures_by_cause() {
    let site = Site::new(INGEST);
    site.profile("in/a.nc", 1);
    (0..7).for_each(|number| site.write(format!("in/empty{number}.nc"), ""));
    let outcome = site.ndkeep(&["run", "recipe.yaml"]).exits(3).says("ingest  1 added, 7 failed");
    let outcome = outcome.says("failed: unknown_format (7)").says("and 2 more").says("Done, but 7 files failed");
    assert_eq!((outcome.stdout.matches("hint:").count(), outcome.stderr.as_str()), (1, "ingest: reading 8 file(s)\n"));
}

#[test]
fn a_run_that_changes_or_fails_something_keeps_its_report() {
    let site = Site::new(INGEST);
    site.profile("in/a.nc", 1);
    let first = site.run_with(&FILES).exits(0).json();
    assert_eq!(serde_json::from_slice::<Value>(&site.read("r.json")).unwrap(), first);
    assert_eq!(first["recipe_digest"], blake3::hash(&site.read("recipe.yaml")).to_string());
    site.run_idle(0);
    assert_eq!(site.on_table("report", &["--json"]).exits(0).json(), first);
    site.write("in/b.nc", "");
    site.run_idle(3);
    site.on_table("report", &[]).exits(0).says("in/b.nc: the file is empty");
    assert_eq!(site.on_table("report", &[&first["run_id"].as_str().unwrap()[..8], "--json"]).json(), first);
    site.run_with(&["--report", "r.pdf"]).exits(2).says(".html");
}

#[test]
fn a_stopped_run_is_reported_in_every_format() {
    let site = Site::new("steps: [ingest: {files: 'gone/*'}]");
    site.run_with(&FILES).exits(1);
    for path in ["r.json", "r.xml", "r.md", "out/r.HTML"] {
        assert!(site.text(path).contains("gone does not exist"), "{path}");
    }
    assert!(site.text("r.xml").contains("errors=\"1\""));
}

#[test]
fn names_and_attributes_stay_text() {
    let site = Site::new(&format!("read: {{attributes: {{note: '{{{{ file.name }}}}'}}}}\n{INGEST}"));
    site.profile(&format!("in/{NASTY}"), 1);
    site.write(format!("in/{NASTY}.bad"), "");
    assert_eq!(site.run_with(&FILES).exits(3).files()[0], format!("in/{NASTY} added"));
    for (path, escaped) in
        [("r.xml", "&lt;script&gt;"), ("out/r.HTML", "&lt;script&gt;"), ("r.md", "\\|\\*\\[a\\]\\(b\\)\\\\n")]
    {
        let text = site.text(path);
        assert!(text.contains(escaped) && !text.contains("<script>") && !text.contains('\u{1b}'), "{text}");
    }
    let filter = format!("__global_attrs__.note = '{}'", NASTY.replace('\'', "''"));
    assert_eq!(site.names(&["--filter", &filter]), [NASTY]);
    for outcome in [
        site.ndkeep(&["run", "recipe.yaml"]),
        site.ndkeep(&["inspect", &format!("in/{NASTY}")]),
        site.ndkeep(&["inspect", &format!("in/{NASTY}.bad")]),
        site.on_table("scan", &[]),
        site.on_table("report", &[]),
        site.on_table("delete", &["--filter", &filter]),
        site.on_table("diff", &["1", "2"]),
        site.ndkeep(&["plan", "recipe.yaml"]),
    ] {
        outcome.says("(b)\\n\\u{1b}[31m").omits("\u{1b}");
    }
}

#[test]
fn a_failure_that_is_allowed_does_not_fail_a_junit_build() {
    for (allowed, code) in [(1, 0), (0, 3)] {
        let site = Site::new(&format!("steps: [ingest: {{files: 'in/*', allowed_failures: {allowed}}}]"));
        site.write("in/empty", "");
        site.run_with(&["--report", "junit.xml"]).exits(code);
        let report = site.text("junit.xml");
        assert_eq!((report.contains("<failure"), report.contains("<skipped")), (allowed == 0, allowed == 1));
        assert!(report.contains("the file is empty"), "{report}");
    }
}
