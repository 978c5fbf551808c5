//! The options that say where a report goes.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use ndkeep::error::{Error, ErrorKind, Result};
use ndkeep::report::{Format, Report, Status, text};

use super::JsonFlag;
use super::output::{self, FOR_PYTHON};

#[derive(Args)]
pub struct Reporting {
    #[command(flatten)]
    pub json: JsonFlag,
    /// Also write the report to a .json, .xml (JUnit), .md or .html file; may be repeated
    #[arg(long, value_name = "FILE")]
    report: Vec<PathBuf>,
}

impl Reporting {
    /// Checks the names of the report's files, and empties them.
    pub fn empty_files(&self) -> Result<()> {
        self.report.iter().try_for_each(|path| Format::of(path).map(drop))?;
        self.report.iter().try_for_each(|path| empty_file(path))
    }

    /// Writes and prints the report, also where one of the two fails. Gives the exit code.
    pub fn show(&self, report: &Report) -> Result<u8> {
        let written = self.write_files(report);
        self.json.print(report, |out| text::write(report, out))?;
        if let Some(error) = &report.error
            && report.status == Status::Stopped
            && !*FOR_PYTHON
        {
            output::error(error);
        }
        written?;
        Ok(match report.status {
            Status::Ok => 0,
            Status::Stopped => 1,
            Status::FilesFailed => 3,
            Status::Interrupted => 130,
        })
    }

    pub fn write_files(&self, report: &Report) -> Result<()> {
        self.report
            .iter()
            .try_for_each(|path| Format::of(path).and_then(|format| write_file(path, |out| format.write(report, out))))
    }
}

/// What an earlier run left in a file must never pass for this run's, however that ends.
pub fn empty_file(path: &Path) -> Result<()> {
    write_file(path, |_| Ok(())).map_err(|error| Error { kind: ErrorKind::Usage, ..error })
}

pub fn write_file(path: &Path, write: impl FnOnce(&mut BufWriter<std::fs::File>) -> Result<()>) -> Result<()> {
    let attempt = || -> Result<()> {
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        let mut out = BufWriter::new(std::fs::File::create(path)?);
        write(&mut out)?;
        Ok(out.flush()?)
    };
    attempt().map_err(|error| {
        Error::stopped(format!("{} cannot be written: {error}", path.display())).hint("choose another place")
    })
}
