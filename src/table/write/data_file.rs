//! Data files that no version refers to yet.
//!
//! A file is written with field ids of its own, and gets the table's ids by name when it is committed. So it
//! stays valid when another writer adds columns meanwhile.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, SchemaRef};
use futures::TryStreamExt;
use lance_core::cache::LanceCache;
use lance_core::datatypes::Schema as LanceSchema;
use lance_file::reader::FileReader;
use lance_file::version::ConcreteFileVersion;
use lance_file::versions::{create_lazy_writer, create_writer};
use lance_file::writer::{FileWriter, FileWriterOptions};
use lance_io::ReadBatchParams;
use lance_io::scheduler::{ScanScheduler, SchedulerConfig};
use lance_io::traits::Writer;
use lance_io::utils::CachedFileSize;
use lance_table::format::{DataFile, Fragment};
use ndkeep_decode::tiles::{Shard, Source};

use super::handle::Attempt;
use crate::error::Result;
use crate::runtime::{block_on, stage};
use crate::storage::disk_error;
use crate::table::layout::long_text::{Meter, Stretch};
use crate::table::layout::records::Record;
use crate::table::layout::{names, schema, tiles};
use crate::table::read::shards::ShardFile;
use crate::table::read::sizes::DecodedSize;
use crate::table::read::snapshot::Snapshot;
use crate::table::store::checksums::Checksum;
use crate::table::store::lease::{WRITER_ID, WRITERS};
use crate::table::store::spares::KeyCopy;
use crate::table::store::{Access, Place, Store, sync};

/// Lance gathers this much, over all columns, before it writes pages.
const PAGE_CACHE_BYTES: u64 = 64 << 20;
/// Lance starts each write at a multiple of 64 bytes, so pieces of such a size follow each other without a gap.
const SHARD_PIECE_BYTES: u64 = 8 << 20;

/// When the batches of a file become pages.
#[derive(Clone, Copy)]
pub enum Paging {
    Streamed,
    /// At the end, which keeps all rows in memory. Lance 14, and so pylance, cannot read across two pages of a list
    /// if its struct has nulls in only one of them. Pages that are encoded together all allow for nulls.
    AtOnce,
}

impl Paging {
    /// How rows of this size are written when they come in several batches.
    pub fn for_rows(size: &DecodedSize) -> Self {
        if size.needs_encoding_at_once() { Self::AtOnce } else { Self::Streamed }
    }
}

/// The version of Lance's file format that a table has, or that a new one gets.
pub fn file_format(table: Option<&Snapshot>) -> ConcreteFileVersion {
    table.map_or(ConcreteFileVersion::V2_2, |table| table.dataset.manifest.data_storage_format.lance_file_format())
}

/// A name for a data file. It starts with our id, so that a cleanup can tell whose it is.
pub fn new_name() -> String {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    format!("{}-{}.lance", *WRITER_ID, COUNT.fetch_add(1, Ordering::Relaxed))
}

/// A finished data file. It is removed when this is dropped, unless a version may refer to it.
pub struct NewFile {
    store: Arc<Store>,
    pub name: String,
    pub schema: SchemaRef,
    pub format: ConcreteFileVersion,
    pub(super) rows: usize,
    size: u64,
    pub(super) long_text: Vec<Stretch>,
    is_kept: bool,
}

/// A data file that is being written, and what is measured of it on the way.
pub struct FileDraft {
    pub(super) file: NewFile,
    pub(super) writer: FileWriter,
    checksum: Checksum,
    pub(super) long_text: Meter,
    pub(super) keys: KeyCopy,
}

impl FileDraft {
    /// Starts a data file with this schema.
    pub fn create(store: &Arc<Store>, schema: SchemaRef, format: ConcreteFileVersion, paging: Paging) -> Result<Self> {
        let options = FileWriterOptions {
            data_cache_bytes: Some(match paging {
                Paging::Streamed => PAGE_CACHE_BYTES,
                Paging::AtOnce => u64::MAX,
            }),
            keep_original_array: Some(true),
            ..Default::default()
        };
        let schema = Arc::new(tiles::for_writing(&schema));
        let fields = LanceSchema::try_from(schema.as_ref())?;
        Self::start(store, schema, format, |output| create_writer(format, output, fields, options))
    }

    /// Starts a data file for pages that are encoded already.
    pub(super) fn without_encoders(store: &Arc<Store>, schema: SchemaRef, format: ConcreteFileVersion) -> Result<Self> {
        Self::start(store, schema, format, |output| create_lazy_writer(format, output, FileWriterOptions::default()))
    }

    fn start(
        store: &Arc<Store>,
        schema: SchemaRef,
        format: ConcreteFileVersion,
        writer_to: impl FnOnce(Box<dyn Writer>) -> lance::Result<FileWriter>,
    ) -> Result<Self> {
        let name = new_name();
        // On a disk, Lance writes to a temporary file beside the target, which must not outlive a kill.
        let folder = match store.begin_writing()? {
            Access::Disk(lease) => format!("{WRITERS}/{}", lease.id),
            Access::ObjectStore => "data".into(),
        };
        let output = block_on(store.objects.create(&store.path(&format!("{folder}/{name}"))))?;
        let checksum = Checksum::default();
        let writer = writer_to(checksum.watching(output))?;
        let file = NewFile {
            store: store.clone(),
            name,
            schema,
            format,
            rows: 0,
            size: 0,
            long_text: Vec::new(),
            is_kept: false,
        };
        Ok(Self { file, writer, checksum, long_text: Meter::default(), keys: KeyCopy::default() })
    }

    /// Appends rows. `shards_of` gives the shard of each in a variable's column, which is copied as it is.
    pub fn write(
        &mut self,
        batch: &RecordBatch,
        shards_of: impl Fn(&Field) -> Result<Vec<Option<Shard>>>,
    ) -> Result<()> {
        let schema = self.file.schema.clone();
        let mut columns = batch.columns().to_vec();
        for (field, column) in schema.fields().iter().zip(&mut columns) {
            if let Some(owner) = names::owner_of_shards(field.name()) {
                let shards = shards_of(schema.field_with_name(owner)?)?;
                let places = shards.iter().map(|shard| shard.as_ref().map(|shard| self.copy(shard)).transpose());
                *column = tiles::encode_places(&places.collect::<Result<Vec<_>>>()?);
            }
        }
        let batch = RecordBatch::try_new(schema, columns)?;
        self.file.rows += batch.num_rows();
        self.long_text.add(&batch);
        self.keys.add(&batch)?;
        Ok(block_on(self.writer.write_batch(&batch))?)
    }

    /// Gives the place of the copy.
    fn copy(&mut self, shard: &Shard) -> Result<Range<u64>> {
        let start = self.align()?;
        for first in (0..shard.size).step_by(SHARD_PIECE_BYTES as usize) {
            let piece = shard.read(std::slice::from_ref(&(first..shard.size.min(first + SHARD_PIECE_BYTES))))?;
            let (position, _) = block_on(self.writer.write_external_buffer(&piece[0]))?;
            assert_eq!(position, start + first, "a shard is in one piece");
        }
        self.align()?;
        Ok(start..start + shard.size)
    }

    /// Pads the file to where Lance would start its next write, and gives that position.
    pub(super) fn align(&mut self) -> Result<u64> {
        Ok(block_on(self.writer.write_external_buffer(&[]))?.0)
    }

    /// Completes the file in `data/`, synced, with its spare and its record.
    pub fn finish(mut self) -> Result<NewFile> {
        let mut file = self.file;
        file.size = block_on(self.writer.finish())?.size_bytes;
        if let Access::Disk(lease) = file.store.begin_writing()? {
            let draft = lease.folder.join(&file.name);
            let data = lease.table.join("data");
            sync(&draft)?;
            let moved = std::fs::create_dir_all(&data).and_then(|()| std::fs::rename(draft, data.join(&file.name)));
            moved.map_err(|error| disk_error(&data, error))?;
        }
        self.keys.save(&file.store, &file.path())?;
        file.long_text = self.long_text.finish();
        let record = Record { checksum: self.checksum.finish(), long_text: file.long_text.clone() };
        file.store.add_record(file.path(), record);
        stage("data-written");
        Ok(file)
    }
}

impl NewFile {
    /// Its path within the table.
    fn path(&self) -> String {
        format!("data/{}", self.name)
    }

    /// Describes the file for a manifest, with the field ids that the table has for its columns.
    pub fn bind(&self, table: &LanceSchema) -> Result<DataFile> {
        let (fields, columns) =
            lance_file::versions::data_file_columns(self.format, &schema::with_ids_of(table, &self.schema)?);
        Ok(DataFile::new(&self.name, fields, columns, self.format, std::num::NonZero::new(self.size), None))
    }

    /// Describes the file as a new fragment of a table with this schema.
    pub fn to_fragment(&self, table: &LanceSchema) -> Result<Fragment> {
        Ok(Fragment { files: vec![self.bind(table)?], physical_rows: Some(self.rows), ..Fragment::new(0) })
    }

    /// The file as the place of a column's shards.
    pub fn shards_of(&self, column: &Field) -> Result<Arc<dyn Source>> {
        Ok(Arc::new(ShardFile { store: self.store.clone(), path: self.path(), variable: names::real(column).into() }))
    }

    /// Reads all rows, which must be small enough for that. Shards stay in the file.
    pub fn read_back(&self) -> Result<Vec<RecordBatch>> {
        Ok(block_on(async {
            let scheduler =
                ScanScheduler::new(self.store.objects.clone(), SchedulerConfig::max_bandwidth(&self.store.objects));
            let file = scheduler.open_file(&self.store.path(&self.path()), &CachedFileSize::new(self.size)).await?;
            let reader =
                FileReader::try_open(file, None, Arc::default(), &LanceCache::no_cache(), Default::default()).await?;
            let everything = lance_encoding::decoder::FilterExpression::no_filter();
            reader.read_stream(ReadBatchParams::RangeFull, self.rows as u32, 1, everything).await?.try_collect().await
        })?)
    }
}

/// Runs a commit that refers to these files, and decides whether they outlive their handles.
///
/// They are kept unless it is certain that the commit did not happen. After an error it never is, and in an object
/// store not even after a lost race: a request that seemed lost may still arrive.
pub fn commit_files<'a>(
    files: impl IntoIterator<Item = &'a mut NewFile>,
    commit: impl FnOnce() -> Result<Attempt>,
) -> Result<Attempt> {
    let mut files: Vec<_> = files.into_iter().collect();
    for file in &mut files {
        file.is_kept = true;
    }
    let attempt = commit()?;
    if attempt == Attempt::LostRace {
        for file in files {
            file.is_kept = file.store.place == Place::ObjectStore;
        }
    }
    Ok(attempt)
}

impl Drop for NewFile {
    fn drop(&mut self) {
        if !self.is_kept {
            // What cannot be removed now is left to `cleanup`.
            let _ = self.store.remove_unused(&self.path());
        }
    }
}
