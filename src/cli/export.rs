//! `export`.

use std::time::Instant;

use clap::{Args, ValueEnum};
use ndkeep::error::{ErrorKind, Result};
use ndkeep::export::{self, Datasets, Permission, Target};
use ndkeep::recipe::{StepKind, table_location};
use ndkeep::report::{Report, StepReport};

use super::choosing::Choosing;
use super::reporting::Reporting;
use super::{TableArgument, default_storage_options, progress, signals, storage_options, working_folder};

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// The kind of NetCDF that the source was, or else NetCDF-4
    Netcdf,
    /// Zarr v3
    Zarr,
}

#[derive(Args)]
pub struct Export {
    #[command(flatten)]
    table: TableArgument,
    /// A folder or URI. Each dataset goes to its stored path in it
    folder: String,
    #[command(flatten)]
    choosing: Choosing,
    #[arg(long, value_enum, ignore_case = true, default_value = "netcdf")]
    format: Format,
    /// Also replace files that no export has left there as they are. A source is never replaced
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    reporting: Reporting,
}

impl Export {
    pub fn run(self) -> Result<u8> {
        signals::stop_gracefully()?;
        self.reporting.empty_files()?;
        let started = Instant::now();
        let snapshot = self.table.snapshot(self.choosing.version.as_deref())?;
        let location = table_location(&self.folder, &working_folder()?)?;
        let format = match self.format {
            Format::Netcdf => export::Format::Netcdf,
            Format::Zarr => export::Format::Zarr,
        };
        let mut report = Report::of_export(&snapshot.store().uri, snapshot.version());
        let own_options = storage_options("NDKEEP_EXPORT_STORAGE_OPTIONS")?;
        let target = Target { location, storage_options: own_options.map_or_else(default_storage_options, Ok)? };
        let datasets = Datasets::choose(&snapshot, &self.choosing.query(&snapshot), format, target)?;

        let mut step = StepReport::new(StepKind::Export.name(), StepKind::Export);
        let permission = Permission { force: self.force, is_listed: &|_| false };
        let outcome = match datasets.write(permission, &mut progress::Display::default(), &mut step) {
            Err(error) if error.kind == ErrorKind::Usage => return Err(error),
            outcome => outcome,
        };
        step.conclude(started.elapsed());
        report.steps.push(step);
        report.conclude(outcome, started.elapsed());
        self.reporting.show(&report)
    }
}
