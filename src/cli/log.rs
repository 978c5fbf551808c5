//! Shows the library's log on standard error, for `-v` and `NDKEEP_LOG`.

use std::io::{self, Write};

use ndkeep::error::{Error, Result};
use ndkeep::report::text::printable;
use ndkeep_decode::secrets::redact;
use serde_json::json;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::output;
use super::output::FOR_PYTHON;

/// Starts the log, if the flag or the environment asks for one.
pub fn start(is_verbose: bool) -> Result<()> {
    let level = if is_verbose { LevelFilter::DEBUG } else { level_from_environment()? };
    if level == LevelFilter::OFF {
        return Ok(());
    }
    // The libraries below us log requests with their headers and keys, so only our own lines pass.
    let ours = Targets::new().with_target("ndkeep", level);
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(|| SafeLines);
    tracing_subscriber::registry().with(ours).with(lines).init();
    Ok(())
}

/// Whether a log is being shown, which a progress bar would garble.
pub fn is_on() -> bool {
    LevelFilter::current() >= LevelFilter::INFO
}

fn level_from_environment() -> Result<LevelFilter> {
    let text = std::env::var("NDKEEP_LOG").unwrap_or_default();
    match text.trim().to_lowercase().trim_start_matches("ndkeep=") {
        // Errors and warnings are always shown, and not through the log.
        "" | "off" | "error" | "warn" => Ok(LevelFilter::OFF),
        "info" => Ok(LevelFilter::INFO),
        "debug" | "trace" => Ok(LevelFilter::DEBUG),
        _ => Err(Error::usage(format!("NDKEEP_LOG is `{text}`, which is not a level")).hint("use off, info or debug")),
    }
}

/// Takes one whole event in each write, and prints it as one line without credentials or control characters.
struct SafeLines;

impl Write for SafeLines {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let event_text = redact(String::from_utf8_lossy(event).into_owned());
        let line = printable(event_text.trim_end());
        if *FOR_PYTHON {
            output::message(json!({"log": line}));
        } else {
            output::message(line);
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
