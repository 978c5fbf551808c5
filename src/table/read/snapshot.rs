//! One version of a table, and the reading of its rows in batches of bounded size.

use std::sync::{Arc, OnceLock};

use arrow::array::{AsArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Schema;
use futures::{StreamExt, TryStreamExt};
use lance::Dataset;
use lance::dataset::fragment::{FileFragment, FragReadConfig};
use lance_core::utils::deletion::DeletionVector;
use lance_table::format::Fragment;

use super::projection::Projection;
use crate::error::{Error, Result};
use crate::runtime::{block_on, check_interrupt, cores};
use crate::storage::ReadFault;
use crate::table::layout;
use crate::table::layout::casting::Span;
use crate::table::layout::conform::conform;
use crate::table::layout::names::{DIM_SIZES, VALUES};
use crate::table::layout::options::TableFormat;
use crate::table::layout::records::{Records, TableFile};
use crate::table::layout::schema::SchemaChange;
use crate::table::layout::{Column, Layout, REPAIR_HINT, names, records, schema, stats};
use crate::table::store::guard::guarded;
use crate::table::store::{Place, Store};

/// Where a row is. It holds for as long as its fragment does, so not across a compaction.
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

/// How much is read at once. A batch has at least one row, however large.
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

/// One version of a table. It never changes, and is cheap to clone.
#[derive(Clone)]
pub struct Snapshot {
    pub(in crate::table) dataset: Arc<Dataset>,
    pub(in crate::table) layout: Arc<Layout>,
    pub(in crate::table) store: Arc<Store>,
    records: Arc<OnceLock<Records>>,
}

fn unreadable(files: impl IntoIterator<Item = TableFile>, error: lance::Error) -> Error {
    let paths: Vec<String> = files.into_iter().map(|file| file.path).collect();
    let mut error = Error::from(error).context(format_args!("{} cannot be read", paths.join(" or ")));
    error.hint.get_or_insert_with(|| format!("if it is lost or damaged, {REPAIR_HINT}"));
    error
}

impl Snapshot {
    /// Wraps what Lance has opened, and refuses a table of another kind.
    pub(in crate::table) fn new(store: &Arc<Store>, dataset: Dataset) -> Result<Self> {
        layout::check_kind(&dataset.schema().metadata)?;
        let layout = Layout::of(&dataset.schema().into())?.into();
        Ok(Self { layout, dataset: dataset.into(), store: store.clone(), records: Arc::default() })
    }

    /// What `undo` has put on hold, as of this version.
    pub fn holds(&self) -> Result<layout::holds::Holds> {
        layout::holds::read(&self.dataset.manifest)
    }

    /// The checksums and long text of this version's files.
    pub(in crate::table) fn records(&self) -> &Records {
        self.records.get_or_init(|| records::read(&self.dataset.manifest))
    }

    /// Where the table is.
    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    /// Whether its large variables are in rows or in tiles.
    pub fn format(&self) -> TableFormat {
        self.layout.format
    }

    /// How many threads may read values at once. Each may hold a row, while tiles in an object store mostly wait.
    pub fn useful_readers(&self) -> usize {
        match (self.format(), &self.store.place) {
            (TableFormat::Tiles, Place::ObjectStore) => 16,
            _ => (cores() + 1).min(4),
        }
    }

    /// The number of this version.
    pub fn version(&self) -> u64 {
        self.dataset.manifest.version
    }

    /// Tells this version from one of the same number in a table that has since taken this one's place.
    pub fn identity(&self) -> String {
        format!("{}-{}", self.version(), self.dataset.manifest.timestamp_nanos)
    }

    /// Names a row by its data files, which no other content ever has.
    pub fn place_of(&self, address: Address) -> String {
        let files = self.fragment(address.fragment).into_iter().flat_map(records::data_files);
        files.map(|file| format!("{} {} ", file.path, address.row)).collect()
    }

    /// The number of rows that are not deleted.
    pub fn count_rows(&self) -> Result<usize> {
        Ok(block_on(self.dataset.count_rows(None))?)
    }

    /// The real names of the variables, each once.
    pub fn variables(&self) -> Vec<&str> {
        self.layout.variables().collect()
    }

    /// Whether any row has ever had a global attribute of this name.
    pub fn has_global_attribute(&self, name: &str) -> bool {
        !self.layout.globals.positions(name).is_empty()
    }

    /// How the schema has changed since another version.
    pub fn schema_changes_since(&self, earlier: &Self) -> Vec<SchemaChange> {
        schema::changes(&earlier.layout, &self.layout)
    }

    /// The fragments, in table order.
    pub(in crate::table) fn fragments(&self) -> &[Fragment] {
        self.dataset.fragments()
    }

    /// The fragment that an [`Address`] names.
    pub(in crate::table) fn fragment(&self, id: u32) -> Option<&Fragment> {
        self.fragments().iter().find(|fragment| fragment.id as u32 == id)
    }

    /// The size of a fragment's data files.
    pub(in crate::table) fn bytes_on_disk(&self, fragment: &Fragment) -> Result<u64> {
        let mut bytes = 0;
        for file in &fragment.files {
            bytes += match file.file_size_bytes.get() {
                Some(size) => size.get(),
                None => block_on(self.store.objects.size(&self.store.path(&format!("data/{}", file.path))))?,
            };
        }
        Ok(bytes)
    }

    /// Chooses the leaf fields that `keep` takes, by the names on the way down to each.
    pub(in crate::table) fn project(&self, keep: impl Fn(&[&str]) -> bool) -> Projection {
        Projection::select(self.dataset.schema(), |path, _| keep(path))
    }

    fn reader_of(&self, fragment: &Fragment) -> FileFragment {
        FileFragment::new(self.dataset.clone(), fragment.clone())
    }

    /// The number of rows in a fragment's files, deleted or not.
    pub(in crate::table) fn physical_rows(&self, fragment: &Fragment) -> Result<usize> {
        Ok(block_on(self.reader_of(fragment).physical_rows())?)
    }

    /// The rows of a fragment that are deleted.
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

    /// The rows of a fragment that are not deleted, in order.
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
        for length in self.batch_lengths(fragment, &stored, rows, limits)? {
            let planned = rest.split_off(..length).expect("the lengths add up");
            self.read_batch(fragment, &stored, planned, |rows, batch| {
                each(rows, self.fill_lists(fragment, rows, batch)?)
            })?;
        }
        Ok(())
    }

    /// Reads rows as they are stored: as one batch, or as several if they have too much text for one.
    pub(in crate::table) fn read_batch(
        &self,
        fragment: &Fragment,
        stored: &Projection,
        mut planned: &[u32],
        mut each: impl FnMut(&[u32], RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let mut longest = usize::MAX;
        while !planned.is_empty() {
            check_interrupt()?;
            let (rows, later) = planned.split_at(planned.len().min(longest));
            match self.try_take(fragment, stored, rows) {
                Ok(batch) => {
                    each(rows, batch)?;
                    planned = later;
                }
                // Only a fragment from another writer, whose long text is not recorded, can bring that much.
                Err(error) if rows.len() > 1 && ReadFault::of(&error) == Some(ReadFault::TooMuchText) => {
                    longest = rows.len().div_ceil(16);
                }
                Err(error) => return Err(unreadable(records::data_files(fragment), error)),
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
        for fragment in self.fragments() {
            let rows = self.live_rows(fragment)?;
            self.read_stored(fragment, projection, &rows, BatchLimits::default(), |_, batch| each(batch))?;
        }
        Ok(())
    }

    /// Reads rows as one batch, however large. The fragment must have every field of `stored`.
    pub(in crate::table) fn take(&self, fragment: &Fragment, stored: &Projection, rows: &[u32]) -> Result<RecordBatch> {
        self.try_take(fragment, stored, rows).map_err(|error| unreadable(records::data_files(fragment), error))
    }

    fn try_take(&self, fragment: &Fragment, stored: &Projection, rows: &[u32]) -> lance::Result<RecordBatch> {
        if stored.is_empty() {
            let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
            return Ok(RecordBatch::try_new_with_options(Schema::empty().into(), Vec::new(), &options)?);
        }
        let mut batches = match block_on(guarded(self.read_with_lance(fragment, stored, rows))) {
            // Other writers make such pages. A row never spans two, so halving ends in reads that work.
            Err(error) if rows.len() > 1 && ReadFault::of(&error) == Some(ReadFault::UnevenPages) => {
                let halves = rows.chunks(rows.len().div_ceil(2));
                halves.map(|half| self.try_take(fragment, stored, half)).collect::<lance::Result<_>>()?
            }
            read => read?,
        };
        if batches.iter().map(RecordBatch::num_rows).sum::<usize>() != rows.len() {
            return Err(lance::Error::io("it has too few rows"));
        }
        if batches.len() == 1 {
            return Ok(batches.remove(0));
        }
        Ok(arrow::compute::concat_batches(&stored.schema, &batches)?)
    }

    async fn read_with_lance(
        &self,
        fragment: &Fragment,
        stored: &Projection,
        rows: &[u32],
    ) -> lance::Result<Vec<RecordBatch>> {
        let runs = rows.chunk_by(|row, next| row + 1 == *next);
        let ranges = runs.map(|run| u64::from(run[0])..u64::from(run[0]) + run.len() as u64).collect();
        let config = FragReadConfig::default().with_ignore_deletions(true);
        let reader = self.reader_of(fragment).open(&stored.fields, config).await?;
        reader.read_ranges(ranges, rows.len() as u32).await?.buffered(1).try_collect().await
    }

    /// Says for each of these rows whether it has a column's variable.
    pub(super) fn presence(&self, fragment: &Fragment, column: &Column, rows: &[u32]) -> Result<BooleanBuffer> {
        let sizes = self.project(|path| path.starts_with(&[&column.field, DIM_SIZES])).within([fragment]);
        Ok(match self.take(fragment, &sizes, rows)?.columns().first() {
            Some(found) => BooleanBuffer::collect_bool(rows.len(), |row| found.is_valid(row)),
            None => BooleanBuffer::new_unset(rows.len()),
        })
    }

    /// The span of a column of integers, stretched to hold zero.
    pub(in crate::table) fn integer_span(&self, column: &Column) -> Result<Span> {
        let stats = names::of_stats(&column.field);
        let projection = if column.has_stats {
            self.project(|path| path[0] == stats)
        } else {
            self.project(|path| path.starts_with(&[&column.field, VALUES]))
        };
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
