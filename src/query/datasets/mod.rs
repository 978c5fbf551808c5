//! The relation `datasets`: a row for each file, with a `summary` of each variable.

mod summary;
mod whole_files;

use std::sync::{Arc, Mutex};

use arrow::array::{BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
pub use summary::PARTS;
use summary::Summary;
use whole_files::SplitRows;

use super::columns::{Detail, OwnColumn, SplitLeaves, Units, Variable, Wanted};
use super::reading::{ReadExec, Reader, Tally, in_parallel};
use super::text::Text;
use crate::error::Result;
use crate::table::{Leaf, Portion, Snapshot};

#[derive(Clone)]
enum Content {
    Detail(Detail),
    Summary(Summary),
}

/// One use of the relation in a statement.
#[derive(Clone)]
pub struct Datasets {
    rows: Vec<Portion>,
    schema: SchemaRef,
    contents: Vec<Content>,
    splits: SplitLeaves,
    units: Arc<Units>,
}

impl Datasets {
    /// The relation with just the columns that are wanted, and just those parts of them.
    pub fn new(
        snapshot: &Snapshot,
        rows: &[Portion],
        wanted: &Wanted,
        text: &Text,
        units: &Arc<Units>,
    ) -> Result<Self> {
        let mut fields = Vec::new();
        let mut contents = Vec::new();
        for own in OwnColumn::ALL {
            let name = own.name(snapshot);
            if let Some(wanted) = wanted.part(&name) {
                let detail = own.detail(snapshot, &wanted, text)?;
                fields.push(Field::new(name, detail.kind(), true));
                contents.push(Content::Detail(detail));
            }
        }
        let named = wanted.parts.keys().map(String::as_str).filter(|name| Variable::exists(snapshot, name));
        let names: indexmap::IndexSet<&str> = snapshot.variables().into_iter().chain(named).collect();
        for name in names {
            if let Some(wanted) = wanted.part(name) {
                let summary = Summary::new(Variable::new(snapshot, name, rows)?, &wanted, text)?;
                fields.push(Field::new_struct(name, summary.fields.clone(), true));
                contents.push(Content::Summary(summary));
            }
        }
        let schema = Arc::new(Schema::new(fields));
        Ok(Self { rows: rows.to_vec(), schema, contents, splits: SplitLeaves::of(snapshot), units: units.clone() })
    }

    /// A portion's rows that are whole files, and the others.
    fn read(&self, portion: &Portion) -> Result<(RecordBatch, SplitRows)> {
        let mut columns = Vec::new();
        let mut leaves: Vec<Leaf> = self.splits.0.clone();
        for content in &self.contents {
            match content {
                Content::Detail(detail) => leaves.extend(detail.leaves().cloned()),
                Content::Summary(summary) => {
                    columns.extend(&summary.variable.columns);
                    leaves.extend(summary.leaves(&self.units));
                }
            }
        }
        let outline = portion.outline(columns, &leaves)?;
        let arrays = self.contents.iter().map(|content| match content {
            Content::Detail(detail) => detail.read(&outline, portion.len()),
            Content::Summary(summary) => summary.read(portion, &outline, &self.units),
        });
        let options = RecordBatchOptions::new().with_row_count(Some(portion.len()));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), arrays.collect::<Result<_>>()?, &options)?;

        let offsets = self.splits.read(&outline)?;
        let is_split: BooleanArray = (0..portion.len()).map(|row| Some(offsets.of_row(row).next().is_some())).collect();
        let whole = arrow::compute::filter_record_batch(&batch, &arrow::compute::not(&is_split)?)?;
        Ok((whole, SplitRows::of(&batch, &is_split, portion, &offsets)?))
    }
}

impl Reader for Datasets {
    fn batches(
        self: Arc<Self>,
        portions: Vec<Portion>,
        at_once: usize,
        tally: Arc<Tally>,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let reader = self.clone();
        let parts = in_parallel(stream::iter(portions).map(Ok), at_once, move |portion| {
            tally.add(portion.len(), portion.len(), portion.len());
            reader.read(&portion)
        });
        // The rows of a split file may lie anywhere in the table, so such files come last.
        let split_rows = Arc::new(Mutex::new(SplitRows::default()));
        let collected = split_rows.clone();
        let whole = parts.map_ok(move |(whole, split)| {
            collected.lock().expect("not poisoned").extend(split);
            whole
        });
        let joined = async move {
            let is_summary: Vec<bool> = self.contents.iter().map(|each| matches!(each, Content::Summary(_))).collect();
            split_rows.lock().expect("not poisoned").join(&self.schema, &is_summary)
        };
        whole.chain(stream::once(joined)).boxed()
    }
}

impl std::fmt::Display for Datasets {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let names: Vec<&str> = self.schema.fields().iter().map(|field| field.name().as_str()).collect();
        write!(f, "datasets, columns=[{}]", names.join(", "))
    }
}

impl std::fmt::Debug for Datasets {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

#[async_trait]
impl TableProvider for Datasets {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        _limit: Option<usize>,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        let mut reader = self.clone();
        if let Some(shown) = projection {
            reader.schema = Arc::new(self.schema.project(shown)?);
            reader.contents = shown.iter().map(|&column| self.contents[column].clone()).collect();
        }
        let schema = reader.schema.clone();
        Ok(Arc::new(ReadExec::new(Arc::new(reader), schema, &self.rows, 1)))
    }
}
