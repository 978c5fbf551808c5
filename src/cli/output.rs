//! Results go to standard output and messages to standard error, with users' text made harmless.

use std::io::{BufWriter, StdoutLock, Write};
use std::sync::LazyLock;

use ndkeep::error::{Error, ErrorKind, Result};
use ndkeep::report::text::{in_columns, printable};
use ndkeep_decode::warning::Warning;
use serde::Serialize;
use serde_json::json;

use super::JsonFlag;

/// The Python package sets this. Messages are then JSON lines, and we end when it does.
pub static FOR_PYTHON: LazyLock<bool> = LazyLock::new(|| std::env::var_os("NDKEEP_FOR_PYTHON").is_some());

pub type Out = BufWriter<StdoutLock<'static>>;

pub fn print(write: impl FnOnce(&mut Out) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
    write(&mut out)?;
    Ok(out.flush()?)
}

pub fn json_line(value: &impl Serialize, out: &mut impl Write) -> Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    Ok(writeln!(out)?)
}

impl JsonFlag {
    /// A reader that has gone is no error here, so that the command's own exit code stands.
    pub fn print(
        &self,
        result: &impl Serialize,
        for_people: impl FnOnce(&mut Out) -> std::io::Result<()>,
    ) -> Result<()> {
        match print(|out| if self.json { json_line(result, out) } else { Ok(for_people(out)?) }) {
            Err(error) if error.kind == ErrorKind::OutputClosed => Ok(()),
            printed => printed,
        }
    }
}

/// Nothing can be done when standard error is closed.
pub fn message(line: impl std::fmt::Display) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

pub fn warn(warnings: &[Warning]) {
    for warning in warnings {
        message(if *FOR_PYTHON {
            json!({"warning": warning}).to_string()
        } else {
            format!("warning: {}", printable(&warning.message))
        });
    }
}

pub fn error(error: &Error) {
    if *FOR_PYTHON {
        message(json!({"error": error}));
    } else if error.kind != ErrorKind::OutputClosed {
        message(format_args!("error: {}", printable(&error.message)));
        error.excerpt.iter().flat_map(|excerpt| excerpt.lines()).for_each(|line| message(printable(line)));
        error.hint.iter().for_each(|hint| message(format_args!("  hint: {}", printable(hint))));
    }
}

/// Lines up columns. The last one is not padded.
pub fn columns(rows: &[Vec<String>], out: &mut impl Write) -> std::io::Result<()> {
    in_columns(rows).iter().try_for_each(|line| writeln!(out, "{line}"))
}

pub fn shorten(text: &str, characters: usize) -> String {
    text.char_indices().nth(characters).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}
