//! The rows that a statement gives, as they come.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, SchemaRef};
use futures::StreamExt;
use futures::stream::BoxStream;
use ndkeep_decode::warning::Warning;

use super::columns::Units;
use crate::error::Result;
use crate::runtime::{block_on, check_interrupt};

const MIXED: &str = "ndkeep:mixed";
/// How soon an interrupt is noticed while the engine computes.
const POLL: Duration = Duration::from_millis(50);

/// Marks a column that is text only because its datasets have the variable in different types.
pub fn mixed(field: Field) -> Field {
    field.with_metadata([(MIXED.into(), String::new())].into())
}

/// Whether a column has the mark of [`mixed`].
pub fn is_mixed(field: &Field) -> bool {
    field.metadata().contains_key(MIXED)
}

/// A statement that is running. Dropping this stops it.
pub struct Answer {
    pub schema: SchemaRef,
    first: Option<RecordBatch>,
    rest: BoxStream<'static, Result<RecordBatch>>,
    /// The table's version.
    pub version: u64,
    pub(super) units: Arc<Units>,
    /// For each column, the variable whose values it has, if any.
    pub(super) origins: Vec<Option<String>>,
    pub(super) warnings: Vec<Warning>,
}

impl Answer {
    /// Waits for the first rows, so that most errors come before any output. Columns get the schema's names and types.
    pub(super) fn start(
        version: u64,
        schema: SchemaRef,
        batches: BoxStream<'static, Result<RecordBatch>>,
    ) -> Result<Self> {
        let rest = batches.fuse().boxed();
        let (units, origins, warnings) = Default::default();
        let mut answer = Self { schema, first: None, rest, version, units, origins, warnings };
        answer.first = answer.next_batch()?;
        Ok(answer)
    }

    /// The next rows, of which there is at least one, or `None` at the end.
    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        if let Some(first) = self.first.take() {
            return Ok(Some(first));
        }
        loop {
            check_interrupt()?;
            match block_on(async { tokio::time::timeout(POLL, self.rest.next()).await }) {
                Ok(None) => return Ok(None),
                Ok(Some(Err(error))) => return Err(error),
                Ok(Some(Ok(batch))) if batch.num_rows() > 0 => return self.conform(&batch).map(Some),
                Ok(Some(Ok(_))) | Err(_) => {}
            }
        }
    }

    fn conform(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns = batch.columns().iter().zip(self.schema.fields());
        let columns = columns.map(|(column, field)| arrow::compute::cast(column, field.data_type()));
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns.collect::<Result<_, _>>()?, &options)?)
    }

    /// The units and the long name of a column, once all rows have been taken.
    pub fn labels_of(&self, column: usize) -> Vec<(&'static str, String)> {
        let origin = self.origins.get(column).and_then(Option::as_deref);
        origin.map(|variable| self.units.labels_of(variable)).unwrap_or_default()
    }

    /// What a user should know about the rows so far.
    pub fn warnings(&self) -> Result<Vec<Warning>> {
        Ok([self.warnings.clone(), self.units.warnings()?].concat())
    }
}
