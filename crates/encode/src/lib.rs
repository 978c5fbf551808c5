//! Turns the rows of one dataset back into a NetCDF file or a Zarr store.
//!
//! **This library is unstable.** It is a crate of its own so that it builds and tests without Lance.
//!
//! A `blueprint` says what the file will hold. It comes from the first row and its encoding record, and from a
//! `survey` of the rows where there is no record. A [`Draft`] then takes one `row` at a time.

mod attributes;
mod blueprint;
pub mod libnetcdf;
mod netcdf;
mod plain;
mod row;
mod survey;
mod zarr;

use std::path::Path;

pub use blueprint::{Blueprint, Extent};
use ndkeep_decode::dataset::Dataset;
use ndkeep_decode::failure::{Failure, FailureKind};
use ndkeep_decode::warning::{Warning, WarningKind};
use row::Row;
pub use survey::Survey;

/// What an export writes for each dataset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Netcdf,
    Zarr,
}

enum Writer {
    Netcdf(netcdf::Writer),
    Zarr(zarr::Writer),
}

/// A file or store that is being written. Whoever has named its path removes it, unless it was finished.
pub struct Draft {
    blueprint: Blueprint,
    writer: Writer,
    /// How many values each variable has been given.
    written: Vec<u64>,
    warnings: Vec<Warning>,
}

impl Draft {
    /// Writes all metadata.
    pub fn create(path: &Path, format: Format, mut blueprint: Blueprint) -> Result<Self, Failure> {
        let mut warnings = std::mem::take(&mut blueprint.warnings);
        let writer = match format {
            Format::Netcdf => Writer::Netcdf(netcdf::Writer::create(path, &blueprint, &mut warnings)?),
            Format::Zarr => Writer::Zarr(zarr::Writer::create(path, &blueprint, &mut warnings)?),
        };
        Ok(Self { written: vec![0; blueprint.variables.len()], blueprint, writer, warnings })
    }

    /// Writes the values of one row. The rows of a split file may come in any order.
    pub fn write(&mut self, dataset: &Dataset) -> Result<(), Failure> {
        let row = Row::new(&self.blueprint, dataset)?;
        for (written, piece) in self.written.iter_mut().zip(&row.pieces) {
            *written += piece.as_ref().map_or(0, |piece| piece.count.iter().product());
        }
        match &self.writer {
            Writer::Netcdf(writer) => writer.write(&row),
            Writer::Zarr(writer) => writer.write(&row),
        }
    }

    /// Closes it, and says how it differs from its source.
    pub fn finish(self) -> Result<Vec<Warning>, Failure> {
        for (variable, written) in self.blueprint.variables.iter().zip(self.written) {
            let all: u64 = variable.shape.iter().product();
            if written != all {
                return Err(damaged(format!("its rows have {written} of the {all} values of {}", variable.name)));
            }
        }
        if let Writer::Netcdf(writer) = self.writer {
            writer.finish()?;
        }
        Ok(self.warnings)
    }
}

/// The failure of a dataset whose rows contradict each other or their record.
pub fn damaged(message: impl ToString) -> Failure {
    Failure::new(FailureKind::Corrupt, message).hint("`ndkeep verify TABLE --recipe RECIPE --repair` reads it again")
}

fn not_as_source(message: String) -> Warning {
    Warning::new(WarningKind::NotAsSource, message)
}

/// The group of a path, which is empty for the root, and the name in it.
fn split_path(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// Whether a group is this one or above it.
fn encloses(outer: &str, group: &str) -> bool {
    outer.is_empty() || group.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
