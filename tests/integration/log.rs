//! `-v`, `NDKEEP_LOG`, and the times in a report.

use crate::support::*;

fn run_logging(site: &Site, level: &str) -> Outcome {
    Outcome::of(site.command(&RUN).env("NDKEEP_LOG", level))
}

#[track_caller]
fn assert_logs(outcome: &Outcome, pattern: &str) {
    let line = regex::Regex::new(&format!("(?m){pattern}")).unwrap();
    assert!(line.is_match(&outcome.stderr), "no {pattern:?} in\n{}", outcome.stderr);
}

#[test]
fn the_log_has_phases_files_and_commits_and_leaves_the_result_alone() {
    let site = Site::new("steps: [ingest: {name: new, files: 'in/*'}, compact]");
    site.profile("in/a.nc", 1);
    site.write("in/b.nc", "");
    let outcome = site.run_with(&["-v"]).exits(3).lists(&["in/a.nc added", "in/b.nc unknown_format"]);
    assert_logs(&outcome, r"INFO listing the files of step new took [\d.]+ s$");
    assert_logs(&outcome, r"DEBUG step\{name=new\}: in/a.nc: read by netcdf in [\d.]+ s$");
    assert_logs(&outcome, r"in/b.nc: failed after [\d.]+ s as unknown_format: the file is empty$");
    assert_logs(&outcome, r"INFO step\{name=new\}: committed version 1 \(ingest: 1 added\) in [\d.]+ s$");
    assert_logs(&outcome, r"INFO step\{name=new\}: reading 2 file\(s\) took [\d.]+ s$");
    assert_logs(&outcome, r"INFO step\{name=compact\}: the step took [\d.]+ s");
}

#[test]
fn the_environment_chooses_how_much_is_logged() {
    let site = Site::new(INGEST);
    site.write("in/b.nc", "");
    site.run().exits(3).omits(" took ");
    run_logging(&site, "off").exits(3).omits(" took ");
    run_logging(&site, " Info").exits(3).says(" took ").omits("failed after");
    run_logging(&site, "debug").exits(3).says("failed after");
    run_logging(&site, "loud").exits(2).says("NDKEEP_LOG is `loud`").says("off, info or debug");
}

#[test]
fn a_lost_race_is_logged() {
    let site = Site::loaded(INGEST, [("a.nc", 1)]);
    site.profile("in/b.nc", 2);
    let slow = site.pause("before-commit", &["run", "recipe.yaml", "-v"]);
    site.run().exits(0);
    assert_logs(&slow.resume().exits(0), r"another writer came first; retrying in [\d.]+ s$");
}

#[test]
fn what_a_worker_prints_is_logged_with_its_file_and_a_crash_quotes_the_last_lines() {
    let site = Site::new(INGEST);
    site.plugin("tests/fixtures/faulty.c", &[]);
    site.write("in/a", "fault:chatter");
    site.write("in/b", "fault:abort");
    site.write("in/c", "fault:scream");
    let outcome = site.run_with(&["-v", "--jobs", "1"]).exits(3).lists(&["in/a added", "in/b crashed", "in/c crashed"]);
    assert_logs(&outcome, r"file\{path=in/a\}: its worker printed: line 9999 of chatter$");
    assert_logs(&outcome, r"file\{path=in/a\}: its worker printed: on standard output$");

    let report = site.run_with(&["--jobs", "1"]).exits(3).json();
    let message = |file: usize| report["steps"][0]["files"][file]["error"]["message"].as_str().unwrap();
    assert!(!message(0).contains("printed"), "{}", message(0));
    let last_lines = "line 9996 of scream | line 9997 of scream | line 9998 of scream | line 9999 of scream | help";
    assert!(message(1).ends_with(&format!("; it last printed: {last_lines}")), "{}", message(1));
    assert!(!outcome.stdout.contains("chatter"), "{}", outcome.stdout);
}

#[test]
fn neither_credentials_nor_control_characters_reach_the_log_or_a_quote() {
    const SECRET: &str = "hunter2-hunter2";
    let site = Site::new(&format!("storage_options: {{secret_access_key: {SECRET}}}\n{INGEST}"));
    site.plugin("tests/fixtures/faulty.c", &[]);
    site.write("in/a\n\u{1b}[2Jb", "fault:scream");
    let mut command = site.command(&["run", "recipe.yaml", "-v", "--report", "r.json"]);
    let outcome = Outcome::of(command.env("LAST_WORDS", format!("{SECRET} \u{1b}[2J s3://me:pw@bucket")));
    outcome.exits(3).says("printed: *** ").says("s3://***@bucket").omits(SECRET).omits("\u{1b}").omits("in/a\n");
    assert!(!site.text("r.json").contains(SECRET));
}

#[test]
fn a_report_has_the_seconds_of_each_step_and_its_five_slowest_files() {
    let site = Site::new("steps: [ingest: {files: 'in/*'}, compact]");
    for number in 0..7 {
        site.profile(&format!("in/{number}.nc"), number);
    }
    let report = site.run().exits(0).json();
    let seconds = |of: &Value| of["seconds"].as_f64().unwrap();
    let [ingest, compact] = [0, 1].map(|position| &report["steps"][position]);
    let slowest = ingest["slowest_files"].as_array().unwrap();
    assert_eq!(slowest.len(), 5);
    assert!(slowest.iter().all(|file| site.path(file["path"].as_str().unwrap()).is_file()));
    assert!(slowest.iter().rev().map(seconds).is_sorted());
    // Each of these spans of time lies within the next.
    assert!([0.0, seconds(&slowest[0]), seconds(ingest), seconds(&report)].is_sorted_by(|inner, outer| inner < outer));
    assert_eq!(compact["slowest_files"], json!([]));
}
