//! Where the result of `scan` or `sql` goes.

use std::io::{IsTerminal, Write};
use std::path::Path;

use ndkeep::error::{Error, Result};
use ndkeep::query::output::{Format, OutputFile};
use ndkeep::table::Snapshot;

use super::output;

pub enum Destination {
    StandardOutput,
    File(OutputFile),
}

/// The format that the extension of `--output` asks for.
pub fn format_of(path: &Path) -> Result<Format> {
    Format::of_path(path).ok_or_else(|| {
        Error::usage(format!("{}: its extension names no format", path.display()))
            .hint("end it in .csv, .jsonl, .arrow, .parquet, .nc or .txt, or give --format")
    })
}

impl Destination {
    /// Checks the place before any work is done.
    pub fn open(path: Option<&Path>, is_binary: bool, snapshot: &Snapshot) -> Result<Self> {
        match path.filter(|path| *path != Path::new("-")) {
            Some(path) => OutputFile::create(path, snapshot).map(Self::File),
            None if is_binary && std::io::stdout().is_terminal() => {
                Err(Error::usage("this format is not for a terminal").hint("give --output FILE, or pipe it on"))
            }
            None => Ok(Self::StandardOutput),
        }
    }

    /// `write` is told whether it writes to a terminal.
    pub fn write(self, write: impl FnOnce(bool, &mut dyn Write) -> Result<()>) -> Result<()> {
        match self {
            Self::StandardOutput => output::print(|out| write(std::io::stdout().is_terminal(), out)),
            Self::File(file) => file.fill(|out| write(false, out)),
        }
    }
}
