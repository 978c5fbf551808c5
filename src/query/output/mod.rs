//! A writer for each format in which datasets and answers leave. Each takes any `Write`, and none prints.

mod arrow;
mod cells;
mod csv;
pub mod datasets;
mod file;
mod jsonl;
mod netcdf;
mod parquet;
mod table;

use std::io::Write;
use std::path::Path;

pub use cells::as_json;
pub use file::OutputFile;

use super::{Answer, Labels};
use crate::error::Result;

/// The key under which a file's metadata has the version of the table that it is from.
const VERSION_KEY: &str = "ndkeep_table_version";

/// The formats of an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Columns that line up, for people
    Table,
    /// With a header line
    Csv,
    /// A JSON object for each row
    Jsonl,
    /// An Arrow IPC stream
    Arrow,
    /// Compressed with zstd
    Parquet,
    /// NetCDF-4, with a variable for each column
    Netcdf,
}

impl Format {
    /// The format that a file's extension stands for, in any letter case.
    pub fn of_path(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_ascii_lowercase().to_str()? {
            "txt" => Self::Table,
            "csv" => Self::Csv,
            "jsonl" | "ndjson" => Self::Jsonl,
            "arrow" | "arrows" => Self::Arrow,
            "parquet" | "pq" => Self::Parquet,
            "nc" | "nc4" | "netcdf" => Self::Netcdf,
            _ => return None,
        })
    }

    /// Whether it has a place for each column's units and long name.
    pub fn labels(self) -> Labels {
        if matches!(self, Self::Parquet | Self::Netcdf) { Labels::Wanted } else { Labels::Unwanted }
    }

    /// Writes all rows of an answer. `on_terminal` spells out control characters where a format would keep them.
    pub fn write(self, answer: &mut Answer, on_terminal: bool, out: &mut dyn Write) -> Result<()> {
        match self {
            Self::Table => table::write(answer, out),
            Self::Csv => csv::write(answer, on_terminal, out),
            Self::Jsonl => jsonl::write(answer, out),
            Self::Arrow => arrow::write(answer, out),
            Self::Parquet => parquet::write(answer, out),
            Self::Netcdf => netcdf::write(answer, out),
        }
    }
}
