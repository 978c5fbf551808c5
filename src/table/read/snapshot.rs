//! One version of a table, and the reading of its rows in batches of bounded size.

use std::sync::{Arc, OnceLock};

use arrow::array::{AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use lance::Dataset;
use lance::dataset::fragment::{FileFragment, FragReadConfig};
use lance_core::datatypes::{Field as LanceField, Schema as LanceSchema};
use lance_core::utils::deletion::DeletionVector;
use lance_table::format::Fragment;
use rustc_hash::FxHashSet;

use crate::error::{Error, Result};
use crate::runtime::{block_on, check_interrupt};
use crate::table::layout;
use crate::table::layout::casting::Span;
use crate::table::layout::conform::conform;
use crate::table::layout::names::VALUES;
use crate::table::layout::records::{Records, TableFile};
use crate::table::layout::{Column, Layout, names, records, stats};
use crate::table::store::Store;
use crate::table::store::checksums::REPAIR_HINT;
use crate::table::store::guard::guarded;

/// How Lance fails on a read across pages that differ in whether a variable is ever absent. See `Paging::AtOnce`.
const UNEVEN_PAGES: &str = "Incorrect number of nulls for StructArray";
/// How Lance fails on a batch with 2 GiB of text in one field, which only a fragment without a record can bring.
const TOO_MUCH_TEXT: &str = "Offset overflow";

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
    pub(in crate::table) dataset: Arc<Dataset>,
    pub(in crate::table) layout: Arc<Layout>,
    pub(in crate::table) store: Arc<Store>,
    records: Arc<OnceLock<Records>>,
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

fn unreadable(files: impl IntoIterator<Item = TableFile>, error: lance::Error) -> Error {
    let paths: Vec<String> = files.into_iter().map(|file| file.path).collect();
    let mut error = Error::from(error).context(format_args!("{} cannot be read", paths.join(" or ")));
    error.hint.get_or_insert_with(|| format!("if it is lost or damaged, {REPAIR_HINT}"));
    error
}

impl Snapshot {
    pub(in crate::table) fn new(store: &Arc<Store>, dataset: Dataset) -> Result<Self> {
        layout::check_kind(&dataset.schema().metadata)?;
        let layout = Layout::of(&dataset.schema().into())?.into();
        Ok(Self { layout, dataset: dataset.into(), store: store.clone(), records: Arc::default() })
    }

    pub(in crate::table) fn records(&self) -> &Records {
        self.records.get_or_init(|| records::read(&self.dataset.manifest))
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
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

    pub fn has_global_attribute(&self, name: &str) -> bool {
        !self.layout.globals.positions(name).is_empty()
    }

    pub(in crate::table) fn fragments(&self) -> &[Fragment] {
        self.dataset.fragments()
    }

    pub(in crate::table) fn project(&self, keep: impl Fn(&[&str]) -> bool) -> Projection {
        Projection::of(select(self.dataset.schema(), |path, _| keep(path)))
    }

    fn reader_of(&self, fragment: &Fragment) -> FileFragment {
        FileFragment::new(self.dataset.clone(), fragment.clone())
    }

    pub(in crate::table) fn physical_rows(&self, fragment: &Fragment) -> Result<usize> {
        Ok(block_on(self.reader_of(fragment).physical_rows())?)
    }

    pub(in crate::table) fn deleted(&self, fragment: &Fragment) -> Result<DeletionVector> {
        // The file is small, and damage to it would bring back or hide whole datasets. So it is always checked.
        if let Some(file) = records::deletion_file(fragment).filter(|file| self.records().contains_key(&file.path))
            && let Some(damage) = self.damage_to(&file)?
        {
            return Err(damage.into());
        }
        let deleted = block_on(guarded(self.reader_of(fragment).get_deletion_vector()));
        let deleted = deleted.map_err(|error| unreadable(records::deletion_file(fragment), error))?;
        Ok(deleted.as_deref().cloned().unwrap_or_default())
    }

    pub(in crate::table) fn live_rows(&self, fragment: &Fragment) -> Result<Vec<u32>> {
        let deleted = self.deleted(fragment)?;
        Ok((0..self.physical_rows(fragment)? as u32).filter(|&row| !deleted.contains(row)).collect())
    }

    /// Reads rows, deleted or not, and hands over each batch with its rows. Fields that the fragment lacks are absent.
    pub(in crate::table) fn read_stored(
        &self,
        fragment: &Fragment,
        projection: &Projection,
        rows: &[u32],
        limits: BatchLimits,
        mut each: impl FnMut(&[u32], RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let stored = projection.within([fragment]);
        let mut rest = rows;
        let mut longest = usize::MAX;
        for length in self.batch_lengths(fragment, &stored, rows, limits)? {
            let mut planned = rest.split_off(..length).expect("the lengths add up");
            while !planned.is_empty() {
                check_interrupt()?;
                let (rows, later) = planned.split_at(planned.len().min(longest));
                match self.take(fragment, &stored, rows) {
                    Err(error) if rows.len() > 1 && error.message.contains(TOO_MUCH_TEXT) => {
                        longest = rows.len().div_ceil(16);
                    }
                    batch => {
                        each(rows, batch?)?;
                        planned = later;
                    }
                }
            }
        }
        Ok(())
    }

    /// As `read_stored`, but every batch has the projection's schema.
    pub(in crate::table) fn read(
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
    pub(in crate::table) fn read_all(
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

    pub(in crate::table) fn take(&self, fragment: &Fragment, stored: &Projection, rows: &[u32]) -> Result<RecordBatch> {
        if stored.is_empty() {
            let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
            return Ok(RecordBatch::try_new_with_options(Schema::empty().into(), Vec::new(), &options)?);
        }
        let runs = rows.chunk_by(|row, next| row + 1 == *next);
        let ranges = runs.map(|run| u64::from(run[0])..u64::from(run[0]) + run.len() as u64).collect();
        let read: lance::Result<Vec<RecordBatch>> = block_on(guarded(async {
            use futures::{StreamExt, TryStreamExt};
            let reader = self
                .reader_of(fragment)
                .open(&stored.fields, FragReadConfig::default().with_ignore_deletions(true))
                .await?;
            reader.read_ranges(ranges, rows.len() as u32).await?.buffered(1).try_collect().await
        }));
        let batches = match read {
            // Other writers make such pages. A row never spans two, so halving ends in reads that work.
            Err(error) if rows.len() > 1 && error.to_string().contains(UNEVEN_PAGES) => {
                let halves = rows.chunks(rows.len().div_ceil(2));
                halves.map(|half| self.take(fragment, stored, half)).collect::<Result<_>>()?
            }
            read => read.map_err(|error| unreadable(records::data_files(fragment), error))?,
        };
        if batches.iter().map(RecordBatch::num_rows).sum::<usize>() != rows.len() {
            return Err(unreadable(records::data_files(fragment), lance::Error::io("it has too few rows")));
        }
        Ok(match <[_; 1]>::try_from(batches) {
            Ok([batch]) => batch,
            Err(batches) => arrow::compute::concat_batches(&stored.schema, &batches)?,
        })
    }

    /// The span of a column of integers, stretched to hold zero.
    pub(in crate::table) fn integer_span(&self, column: &Column) -> Result<Span> {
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
