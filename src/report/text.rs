//! The report for a terminal.

use std::borrow::Cow;
use std::io::{self, Write};

use super::{FileReport, Outcome, Report};

const SHOWN_FILES: usize = 5;
const SHOWN_CHANGES: usize = 20;

/// Spells out control characters, so that a name cannot move the cursor or fake a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

/// Each row as a line, with its cells lined up. The last one is not padded.
pub fn in_columns(rows: &[Vec<String>]) -> Vec<String> {
    let rows: Vec<Vec<_>> = rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max().unwrap_or(0).min(200)
    };
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<Cow<str>>| {
        let cells: Vec<String> = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().into()
    };
    rows.iter().map(line).collect()
}

fn list(out: &mut impl Write, shown: usize, lines: impl Iterator<Item = String>) -> io::Result<()> {
    let mut lines = lines.fuse();
    lines.by_ref().take(shown).try_for_each(|line| writeln!(out, "    {}", printable(&line)))?;
    match lines.count() {
        0 => Ok(()),
        more => writeln!(out, "    and {more} more"),
    }
}

fn change(file: &FileReport) -> String {
    let reason = file.reason.as_ref().map(|reason| format!("  ({reason})")).unwrap_or_default();
    format!("{:8}  {}{reason}", file.outcome.name(), file.path)
}

/// Writes a line for each step, and then the warnings and failures by kind.
pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let width = report.steps.iter().map(|step| printable(&step.name).chars().count()).max().unwrap_or(0);
    for step in &report.steps {
        writeln!(out, "{:width$}  {}", printable(&step.name), printable(&step.summary()))?;
        if report.plan {
            let changes = step
                .files
                .iter()
                .filter(|file| matches!(file.outcome, Outcome::Added | Outcome::Replaced | Outcome::Removed));
            list(out, SHOWN_CHANGES, changes.map(change))?;
        }
        // A run mentions only a new type, which changes what queries see of old rows.
        let changes = step.schema_changes.iter().filter(|change| report.plan || change.before.is_some());
        list(out, SHOWN_CHANGES, changes.map(|change| format!("schema    {change}")))?;
    }
    if !report.fixes.is_empty() {
        writeln!(out, "\nfixes")?;
        list(out, SHOWN_CHANGES, report.fixes.iter().map(|fix| format!("{}: {} dataset(s)", fix.name, fix.datasets)))?;
    }
    for (step, check) in report.failed_checks().filter(|(_, check)| !check.rows.is_empty()) {
        writeln!(out, "\nnot passed: {}: {} ({})", printable(step), check.condition, check.count)?;
        list(out, usize::MAX, check.lines().into_iter())?;
    }
    let pair = |(subject, message): &(&str, &str)| format!("{subject}: {message}");
    for (kind, warnings) in report.warnings_by_kind() {
        writeln!(out, "\nwarning: {} ({})", kind, warnings.len())?;
        list(out, 3, warnings.iter().map(pair))?;
    }
    for cause in report.causes() {
        writeln!(out, "\nfailed: {} ({})", cause.kind, cause.files.len())?;
        list(out, SHOWN_FILES, cause.files.iter().map(pair))?;
        writeln!(out, "  hint: {}", printable(cause.hint))?;
    }
    writeln!(out, "\n{}", report.headline())
}
