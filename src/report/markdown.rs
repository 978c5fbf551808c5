//! The report for a CI summary, which has room for about a megabyte.

use std::io::{self, Write};

use super::text::printable;
use super::{FailedCheck, Report};

const SHOWN_GROUPS: usize = 20;
const SHOWN_FILES: usize = 20;
const SHOWN_CHARACTERS: usize = 300;

/// A backslash makes any punctuation plain text.
fn escape(text: &str) -> String {
    let shown: String = printable(text).chars().take(SHOWN_CHARACTERS).collect();
    let is_special = |c: char| "\\`*_{}[]()<>#!|~&$@:".contains(c);
    shown.chars().flat_map(|c| is_special(c).then_some('\\').into_iter().chain([c])).collect()
}

fn list(out: &mut impl Write, lines: &[(&str, &str)]) -> io::Result<()> {
    writeln!(out, "| Where | What |\n|---|---|")?;
    lines
        .iter()
        .take(SHOWN_FILES)
        .try_for_each(|(subject, message)| writeln!(out, "| {} | {} |", escape(subject), escape(message)))?;
    if lines.len() > SHOWN_FILES { writeln!(out, "| and {} more | |", lines.len() - SHOWN_FILES) } else { Ok(()) }
}

fn write_rows(check: &FailedCheck, out: &mut impl Write) -> io::Result<()> {
    for (position, row) in check.cells().iter().enumerate() {
        writeln!(out, "| {} |", row.iter().map(|cell| escape(cell)).collect::<Vec<_>>().join(" | "))?;
        if position == 0 {
            writeln!(out, "|{}", "---|".repeat(row.len()))?;
        }
    }
    check.rest().iter().try_for_each(|rest| writeln!(out, "\n{rest}"))
}

/// Writes a table of the steps, and one for each kind of failure and warning.
pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "## {}\n\n{}\n", escape(&report.recipe), report.headline())?;
    if let Some(error) = &report.error {
        writeln!(out, "**Error:** {}\n", escape(&error.message))?;
        error.hint.iter().try_for_each(|hint| writeln!(out, "Hint: {}\n", escape(hint)))?;
    }
    writeln!(out, "| Step | Kind | Result |\n|---|---|---|")?;
    for step in &report.steps {
        writeln!(out, "| {} | {} | {} |", escape(&step.name), step.kind, escape(&step.summary()))?;
    }
    let changes: Vec<_> = report
        .steps
        .iter()
        .flat_map(|step| step.schema_changes.iter().map(|change| (&step.name, change.to_string())))
        .collect();
    if !changes.is_empty() {
        writeln!(out, "\n### Schema changes ({})\n", changes.len())?;
        list(out, &changes.iter().map(|(step, change)| (step.as_str(), change.as_str())).collect::<Vec<_>>())?;
    }
    if !report.fixes.is_empty() {
        writeln!(out, "\n| Fix | Datasets |\n|---|---|")?;
        report.fixes.iter().try_for_each(|fix| writeln!(out, "| {} | {} |", escape(&fix.name), fix.datasets))?;
    }
    for (step, check) in report.failed_checks().take(SHOWN_GROUPS) {
        writeln!(out, "\n### Not passed: {}\n\n{}\n", escape(step), escape(&check.message))?;
        write_rows(check, out)?;
    }
    for cause in report.causes().iter().take(SHOWN_GROUPS) {
        writeln!(
            out,
            "\n### Failed: {} ({})\n\nHint: {}\n",
            escape(&cause.kind.to_string()),
            cause.files.len(),
            escape(cause.hint)
        )?;
        list(out, &cause.files)?;
    }
    for (kind, warnings) in report.warnings_by_kind().iter().take(SHOWN_GROUPS) {
        writeln!(out, "\n### Warning: {} ({})\n", escape(&kind.to_string()), warnings.len())?;
        list(out, warnings)?;
    }
    Ok(())
}
