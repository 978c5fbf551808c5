//! The report as one page that needs nothing else and runs no script.

use std::io::{self, Write};

use super::text::printable;
use super::{FailedCheck, Report, Status};

/// Rows in one list. A browser takes seconds to open more, and the JSON report has them all.
const SHOWN_ROWS: usize = 20_000;
const OPEN_UP_TO: usize = 20;

const HEAD: &str = r#"<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --bad: light-dark(#b3261e, #ff9b93); --good: light-dark(#17692e, #7fd992); }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; margin-bottom: 0; } h2 { font-size: 1.15rem; margin-top: 2rem; }
table { border-collapse: collapse; width: 100%; table-layout: fixed; margin: .5rem 0; }
th, td { text-align: left; vertical-align: top; padding: .25rem .6rem; border-bottom: 1px solid #8884; overflow-wrap: anywhere; }
td:first-child, th:first-child { width: 35%; }
details td:first-child { font-family: ui-monospace, monospace; font-size: .9em; }
summary { cursor: pointer; padding: .3rem 0; }
.bad { color: var(--bad); } .good { color: var(--good); } .quiet { opacity: .7; }
</style>
"#;

fn escape(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn group(out: &mut impl Write, title: &str, remark: &str, rows: &[(&str, &str)], open: bool) -> io::Result<()> {
    let open = if open && rows.len() <= OPEN_UP_TO { " open" } else { "" };
    let title = escape(title);
    let remark = escape(remark);
    writeln!(
        out,
        r#"<details{open}><summary><b>{title}</b> ({}) <span class="quiet">{remark}</span></summary><table>"#,
        rows.len()
    )?;
    for (subject, message) in rows.iter().take(SHOWN_ROWS) {
        writeln!(out, "<tr><td>{}<td>{}", escape(subject), escape(message))?;
    }
    if rows.len() > SHOWN_ROWS {
        writeln!(out, "<tr><td>and {} more<td>The JSON report lists them all.", rows.len() - SHOWN_ROWS)?;
    }
    writeln!(out, "</table></details>")
}

fn write_check(step: &str, check: &FailedCheck, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, r#"<h2>Not passed: {}</h2><p class="bad">{}<table>"#, escape(step), escape(&check.message))?;
    for (position, row) in check.cells().iter().enumerate() {
        let tag = if position == 0 { "<th>" } else { "<td>" };
        writeln!(out, "<tr>{}", row.iter().map(|cell| format!("{tag}{}", escape(cell))).collect::<String>())?;
    }
    writeln!(out, r#"</table><p class="quiet">{}"#, check.rest().unwrap_or_default())
}

/// Writes the whole page.
pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let recipe = escape(&report.recipe);
    let tone = if report.status == Status::Ok { "good" } else { "bad" };
    writeln!(
        out,
        r#"{HEAD}<title>{recipe}: ndkeep report</title><h1>{recipe}</h1><p class="{tone}"><b>{}</b>"#,
        report.headline()
    )?;
    let table = escape(&report.table);
    let started = report.started.format("%Y-%m-%d %H:%M:%S UTC");
    let run = escape(&report.run_id);
    writeln!(out, r#"<p class="quiet">{table}<br>Started {started}, took {:.1} s. Run {run}."#, report.seconds)?;
    if let Some(error) = &report.error {
        writeln!(
            out,
            r#"<p class="bad">{}<p>{}"#,
            escape(&error.message),
            escape(error.hint.as_deref().unwrap_or(""))
        )?;
    }
    writeln!(out, "<h2>Steps</h2><table><tr><th>Step<th>Result")?;
    for step in &report.steps {
        writeln!(
            out,
            r#"<tr><td>{} <span class="quiet">{}</span><td>{}"#,
            escape(&step.name),
            if step.kind.name() == step.name { "" } else { step.kind.name() },
            escape(&step.summary())
        )?;
    }
    writeln!(out, "</table>")?;
    if !report.fixes.is_empty() {
        writeln!(out, "<h2>Fixes</h2><table><tr><th>Fix<th>Datasets")?;
        report.fixes.iter().try_for_each(|fix| writeln!(out, "<tr><td>{}<td>{}", escape(&fix.name), fix.datasets))?;
        writeln!(out, "</table>")?;
    }
    report.failed_checks().try_for_each(|(step, check)| write_check(step, check, out))?;
    let causes = report.causes();
    let warnings = report.warnings_by_kind();
    write!(out, "{}", if causes.is_empty() { "" } else { "<h2>Failures</h2>" })?;
    causes.iter().try_for_each(|cause| group(out, &cause.kind.to_string(), cause.hint, &cause.files, true))?;
    write!(out, "{}", if warnings.is_empty() { "" } else { "<h2>Warnings</h2>" })?;
    warnings.iter().try_for_each(|(kind, rows)| group(out, &kind.to_string(), "", rows, true))?;
    let mut heading = "<h2>Other files</h2>";
    for step in &report.steps {
        let files = || step.files.iter().filter(|file| file.error.is_none());
        let outcomes: Vec<String> = files().map(|file| file.outcome_in_words()).collect();
        let rows: Vec<_> = files().zip(&outcomes).map(|(file, outcome)| (&*file.path, outcome.as_str())).collect();
        if !rows.is_empty() {
            write!(out, "{}", std::mem::take(&mut heading))?;
            group(out, &step.name, "", &rows, false)?;
        }
    }
    writeln!(out, "</html>")
}
