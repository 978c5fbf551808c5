//! A `check` step's `sql`, `fresh` and `gaps`.

use crate::support::*;

/// M1 has the 1st to 3rd of March twice. M2 has those days, and the 10th.
fn site_with(check: &str) -> Site {
    let site = Site::new(&format!("steps: [ingest: {{files: 'in/*'}}, check: {{{check}}}, tag: {{tag: good}}]"));
    site.mooring("in/a.nc", "M1", "degC", 1);
    site.mooring("in/b.nc", "M1", "degC", 1);
    site.mooring("in/c.nc", "M2", "degC", 1);
    let cdl = r#"variables: int TIME; TIME:units = "days since 2024-03-01"; :station = "M2"; data: TIME = 9;"#;
    site.netcdf("in/d.nc", "classic", cdl);
    site
}

fn failures(outcome: &Outcome) -> Value {
    outcome.json()["steps"][1]["result"]["failures"].clone()
}

/// The cells of a failure's first row, with times cut down to their days.
fn first_row(failure: &Value) -> Vec<String> {
    failure["rows"][0]
        .as_array()
        .unwrap()
        .iter()
        .map(|cell| cell.as_str().unwrap().chars().take(10).collect())
        .collect()
}

#[test]
fn a_query_that_gives_rows_stops_the_run_and_shows_them_in_every_format() {
    let query = "SELECT '<b>|' || value AS found FROM datasets, range(7) ORDER BY value";
    let site = site_with(&format!("sql: \"{query}\""));
    let reports = ["--report", "r.md", "--report", "r.html", "--report", "r.xml"];
    let outcome = site.run_with(&reports).exits(1);
    let failure = &failures(&outcome)[0];
    assert_eq!((&failure["count"], failure["rows"].as_array().unwrap().len()), (&json!(28), 20));
    assert_eq!(outcome.json()["steps"].as_array().unwrap().len(), 2);
    for (report, cell) in [("r.md", r"| \<b\>\|4 |"), ("r.html", "<td>&lt;b&gt;|4"), ("r.xml", "&lt;b&gt;|4")] {
        assert!(site.text(report).contains(cell) && site.text(report).contains("and 8 more"), "{}", site.text(report));
    }
    assert!(site.text("r.xml").contains("<failure"));
    site.on_table("report", &[]).exits(0).says("not passed: check: sql (28)").says("<b>|4");
}

#[test]
fn with_the_severity_warn_the_run_goes_on() {
    let query = "SELECT TIME FROM points('TEMP') GROUP BY attrs.station, TIME HAVING count(*) > 1";
    let site = site_with(&format!("sql: \"{query}\", min_datasets: 9, severity: warn"));
    assert_eq!(site.ndkeep(&["plan", "recipe.yaml", "--json"]).exits(0).warnings()[0], "not_checked");
    let outcome = site.run().exits(0);
    assert_eq!(outcome.warnings(), ["check_failed", "check_failed"]);
    assert_eq!(failures(&outcome)[1]["count"], 3);
    site.on_table("tag", &[]).says("good");
}

#[test]
fn gaps_are_found_within_each_group_and_across_files() {
    let outcome = site_with("gaps: {variable: TIME, longer_than: 1d, by: attrs.station}").run().exits(1);
    let failure = &failures(&outcome)[0];
    assert_eq!(failure["columns"], json!(["attrs.station", "gap_start", "gap_end", "length"]));
    assert_eq!(
        (&failure["count"], &first_row(failure)[..3]),
        (&json!(1), &["M2", "2024-03-03", "2024-03-10"].map(String::from)[..])
    );
    site_with("gaps: {variable: TIME, longer_than: 7d}").run().exits(0);
    site_with("gaps: {variable: TEMP, longer_than: 7d}").run().exits(1).says("TEMP is float32, not times");
}

#[test]
fn fresh_goes_by_the_newest_time_of_each_group() {
    let run_on = |site: &Site, day: &str| Outcome::of(site.command(&RUN).env("NDKEEP_NOW", day));
    let site = site_with("fresh: {variable: TIME, within: 2d, by: [attrs.station]}");
    run_on(&site, "2024-03-05").exits(0);
    let outcome = run_on(&site, "2024-03-11").exits(1).says("1 series of TIME have no time within 2days");
    assert_eq!(first_row(&failures(&outcome)[0]), ["M1", "2024-03-03"]);

    let whole = site_with("fresh: {variable: TIME, within: 2d}");
    run_on(&whole, "2024-03-11").exits(0);
    run_on(&whole, "2024-03-13").exits(1);
    Site::new("steps: [check: {fresh: {variable: TIME, within: 2d}}]").run().exits(1).says("nothing in it is fresh");
}

#[test]
fn a_wrong_check_is_refused_before_anything_runs() {
    for (check, cause) in [
        ("sql: DELETE FROM datasets", "only a query is allowed"),
        ("fresh: {variable: TIME}", "`within` is missing"),
        ("gaps: {variable: TIME, longer_than: 3h, by: 'a) FROM x'}", "follows the end"),
        ("min_datasets: 1, severity: fatal", "not one of error, warn"),
    ] {
        Site::new(&format!("steps: [check: {{{check}}}]")).run().exits(2).says("recipe.yaml:3:").says(cause);
    }
}
