//! Finds out whether datasets would fit a table, and what they would do to its schema, without writing them.

use std::sync::Arc;

use ndkeep_decode::dataset::Dataset;

use super::fit::{FitResult, Fitter};
use super::handle::Table;
use crate::error::Result;
use crate::table::layout::options::TableOptions;
use crate::table::layout::schema::SchemaChange;
use crate::table::layout::{Layout, schema};

/// Takes datasets as a [`Writer`](super::writer::Writer) does, and keeps only their fields.
pub struct Trial {
    fitter: Fitter,
    /// The layout as of the last `take_schema_changes`.
    reported: Arc<Layout>,
}

impl Trial {
    /// Starts from the version that the table is at.
    pub fn new(table: &Table, options: &TableOptions) -> Self {
        Self::with(Fitter::new(table.current.as_ref(), options))
    }

    /// Starts from no table.
    pub fn of_new_table(options: &TableOptions) -> Self {
        Self::with(Fitter::new(None, options))
    }

    fn with(fitter: Fitter) -> Self {
        Self { reported: fitter.layout.clone(), fitter }
    }

    /// Fits one row. The rows of one file share a ticket, and come together.
    pub fn add(&mut self, ticket: usize, dataset: &Dataset) -> Result<FitResult> {
        let fitted = self.fitter.fit_for(ticket, dataset)?;
        Ok(fitted.map(|(_, warnings)| warnings))
    }

    /// Takes back the fields that the latest file has brought.
    pub fn withdraw(&mut self, ticket: usize) {
        self.fitter.withdraw(ticket);
    }

    /// How the rows since the last call would change the schema.
    pub fn take_schema_changes(&mut self) -> Vec<SchemaChange> {
        self.fitter.keep_fields();
        let before = std::mem::replace(&mut self.reported, self.fitter.layout.clone());
        schema::changes(&before, &self.fitter.layout)
    }
}
