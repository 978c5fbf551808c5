//! One version of a table, and the reading of its rows in batches of bounded size.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use lance::Dataset;
use lance::dataset::fragment::{FileFragment, FragReadConfig};
use lance_core::datatypes::{Field as LanceField, Schema as LanceSchema};
use lance_core::utils::deletion::DeletionVector;
use lance_table::format::Fragment;
use rustc_hash::FxHashSet;

use super::casting::Span;
use super::conform::conform;
use super::layout::{self, Column, Layout};
use super::names::{self, VALUES};
use super::stats;
use crate::error::Result;
use crate::runtime::{block_on, check_interrupt};

/// How Lance fails on a read across pages that differ in whether a variable is ever absent. See `Paging::AtOnce`.
const UNEVEN_PAGES: &str = "Incorrect number of nulls for StructArray";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address {
    pub fragment: u32,
    pub row: u32,
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "row {} of fragment {}", self.row, self.fragment)
    }
}

/// A batch has at least one row, however large.
#[derive(Clone, Copy, Debug)]
pub struct BatchLimits {
    pub rows: usize,
    pub bytes: usize,
}

impl Default for BatchLimits {
    fn default() -> Self {
        Self { rows: 16_384, bytes: 32 << 20 }
    }
}

#[derive(Clone)]
pub struct Snapshot {
    pub(super) dataset: Arc<Dataset>,
    pub(super) layout: Arc<Layout>,
}

/// Some fields of a table.
pub struct Projection {
    pub fields: LanceSchema,
    pub schema: SchemaRef,
}

impl Projection {
    pub fn of(fields: LanceSchema) -> Self {
        Self { schema: Arc::new((&fields).into()), fields }
    }

    /// The part of it that these fragments have data for.
    pub fn within<'a>(&self, fragments: impl IntoIterator<Item = &'a Fragment>) -> Self {
        let files = fragments.into_iter().flat_map(|fragment| &fragment.files);
        let present: FxHashSet<i32> = files.flat_map(|file| file.fields.iter().copied()).collect();
        Self::of(select(&self.fields, |_, leaf| present.contains(&leaf.id)))
    }

    pub fn is_empty(&self) -> bool {
        self.fields.fields.is_empty()
    }
}

/// The leaves that `keep` takes, by the names on the way down to them.
fn select(schema: &LanceSchema, keep: impl Fn(&[&str], &LanceField) -> bool) -> LanceSchema {
    fn descend<'a>(
        field: &'a LanceField,
        path: &mut Vec<&'a str>,
        keep: &impl Fn(&[&str], &LanceField) -> bool,
    ) -> Option<LanceField> {
        path.push(&field.name);
        let children: Vec<_> = field.children.iter().filter_map(|child| descend(child, path, keep)).collect();
        let kept = if field.children.is_empty() { keep(path, field) } else { !children.is_empty() };
        path.pop();
        kept.then(|| LanceField {
            children,
            name: field.name.clone(),
            logical_type: field.logical_type.clone(),
            metadata: field.metadata.clone(),
            encoding: field.encoding.clone(),
            dictionary: field.dictionary.clone(),
            ..*field
        })
    }
    let mut path = Vec::new();
    let fields = schema.fields.iter().filter_map(|field| descend(field, &mut path, &keep)).collect();
    LanceSchema { fields, metadata: schema.metadata.clone() }
}

impl Snapshot {
    pub(super) fn new(dataset: Dataset) -> Result<Self> {
        layout::check_kind(&dataset.schema().metadata)?;
        Ok(Self { layout: Layout::of(&dataset.schema().into())?.into(), dataset: dataset.into() })
    }

    pub fn version(&self) -> u64 {
        self.dataset.manifest.version
    }

    pub fn count_rows(&self) -> Result<usize> {
        Ok(block_on(self.dataset.count_rows(None))?)
    }

    pub fn variables(&self) -> Vec<&str> {
        self.layout.variables().collect()
    }

    pub(super) fn fragments(&self) -> &[Fragment] {
        self.dataset.fragments()
    }

    pub(super) fn project(&self, keep: impl Fn(&[&str]) -> bool) -> Projection {
        Projection::of(select(self.dataset.schema(), |path, _| keep(path)))
    }

    fn open(&self, fragment: &Fragment) -> FileFragment {
        FileFragment::new(self.dataset.clone(), fragment.clone())
    }

    pub(super) fn physical_rows(&self, fragment: &Fragment) -> Result<usize> {
        Ok(block_on(self.open(fragment).physical_rows())?)
    }

    pub(super) fn deleted(&self, fragment: &Fragment) -> Result<DeletionVector> {
        Ok(block_on(self.open(fragment).get_deletion_vector())?.as_deref().cloned().unwrap_or_default())
    }

    pub(super) fn live_rows(&self, fragment: &Fragment) -> Result<Vec<u32>> {
        let deleted = self.deleted(fragment)?;
        Ok((0..self.physical_rows(fragment)? as u32).filter(|&row| !deleted.contains(row)).collect())
    }

    /// Reads rows, deleted or not, and hands over each batch with its rows. Fields that the fragment lacks are absent.
    pub(super) fn read_stored(
        &self,
        fragment: &Fragment,
        projection: &Projection,
        rows: &[u32],
        limits: BatchLimits,
        mut each: impl FnMut(&[u32], RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let stored = projection.within([fragment]);
        let mut rest = rows;
        for length in self.batch_lengths(fragment, &stored, rows, limits)? {
            check_interrupt()?;
            let rows = rest.split_off(..length).expect("the lengths add up");
            each(rows, self.take(fragment, &stored, rows)?)?;
        }
        Ok(())
    }

    /// As `read_stored`, but every batch has the projection's schema.
    pub(super) fn read(
        &self,
        fragment: &Fragment,
        projection: &Projection,
        rows: &[u32],
        mut each: impl FnMut(&[u32], RecordBatch) -> Result<()>,
    ) -> Result<()> {
        self.read_stored(fragment, projection, rows, BatchLimits::default(), |rows, batch| {
            each(rows, conform(&batch, &projection.schema)?)
        })
    }

    /// Reads the live rows of every fragment.
    pub(super) fn read_all(
        &self,
        projection: &Projection,
        mut each: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        self.fragments().iter().try_for_each(|fragment| {
            self.read_stored(fragment, projection, &self.live_rows(fragment)?, BatchLimits::default(), |_, batch| {
                each(batch)
            })
        })
    }

    pub(super) fn take(&self, fragment: &Fragment, stored: &Projection, rows: &[u32]) -> Result<RecordBatch> {
        if stored.is_empty() {
            let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
            return Ok(RecordBatch::try_new_with_options(Schema::empty().into(), Vec::new(), &options)?);
        }
        let runs = rows.chunk_by(|row, next| row + 1 == *next);
        let ranges = runs.map(|run| u64::from(run[0])..u64::from(run[0]) + run.len() as u64).collect();
        let read: lance::Result<Vec<RecordBatch>> = block_on(async {
            use futures::{StreamExt, TryStreamExt};
            let reader =
                self.open(fragment).open(&stored.fields, FragReadConfig::default().with_ignore_deletions(true)).await?;
            reader.read_ranges(ranges, rows.len() as u32).await?.buffered(1).try_collect().await
        });
        let batches = match read {
            // Other writers make such pages. A row never spans two, so halving ends in reads that work.
            Err(error) if rows.len() > 1 && error.to_string().contains(UNEVEN_PAGES) => {
                let halves = rows.chunks(rows.len().div_ceil(2));
                halves.map(|half| self.take(fragment, stored, half)).collect::<Result<_>>()?
            }
            read => read?,
        };
        Ok(match <[_; 1]>::try_from(batches) {
            Ok([batch]) => batch,
            Err(batches) => arrow::compute::concat_batches(&stored.schema, &batches)?,
        })
    }

    /// The span of a column of integers, stretched to hold zero.
    pub(super) fn integer_span(&self, column: &Column) -> Result<Span> {
        let stats = names::of_stats(&column.field);
        let projection =
            self.project(
                |path| if column.has_stats { path[0] == stats } else { path.starts_with(&[&column.field, VALUES]) },
            );
        let mut span = (0, 0);
        self.read_all(&projection, |batch| {
            for part in batch.columns().iter().flat_map(|column| column.as_struct().columns()) {
                span = stats::widen_span(span, part.as_list_opt::<i32>().map_or(part, |lists| lists.values()));
            }
            Ok(())
        })?;
        Ok(span)
    }
}
