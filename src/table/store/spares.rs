//! Second copies of the few bytes whose loss would cost many rows, in `_ndkeep/spares/`.
//!
//! They are the newest manifest, each deletion file, and the keys of each data file's rows. Only recovery reads
//! them, and a table is whole without them.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema};
use arrow::ipc::CompressionType;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use lance_table::format::Fragment;
use ndkeep_decode::dataset::SOURCE_FILE;

use super::Store;
use crate::error::Result;
use crate::table::layout::names::{GLOBALS, SOURCE};
use crate::table::layout::{records, source};
use crate::table::read::ledger;
use crate::table::read::ledger::Identity;

pub const SPARES: &str = "_ndkeep/spares";
/// As `Store::read_own` names it.
pub const NEWEST_MANIFEST: &str = "spares/newest-manifest";

/// The name of the spare of a data or deletion file, as `Store::read_own` takes it.
pub fn name_for(path: &str) -> String {
    match path.strip_prefix("data/") {
        Some(name) => format!("spares/{name}.keys"),
        None => format!("spares/{}", path.trim_start_matches("_deletions/")),
    }
}

/// The path of the data or deletion file that the spare of this name belongs to.
pub fn owner_of(name: &str) -> Option<String> {
    match name.rsplit_once('.')? {
        (data_file, "keys") => Some(format!("data/{data_file}")),
        (_, "arrow" | "bin") => Some(format!("_deletions/{name}")),
        _ => None,
    }
}

/// Gathers the source details and names of a data file's rows, as an Arrow stream.
#[derive(Default)]
pub struct KeyCopy(Option<StreamWriter<Vec<u8>>>);

impl KeyCopy {
    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let names = batch.column_by_name(GLOBALS).and_then(|globals| globals.as_struct().column_by_name(SOURCE_FILE));
        let columns = [(SOURCE, batch.column_by_name(SOURCE)), (SOURCE_FILE, names)];
        let mut fields = Vec::new();
        let mut arrays: Vec<ArrayRef> = Vec::new();
        for (name, array) in columns.into_iter().filter_map(|(name, array)| Some((name, array?))) {
            fields.push(Field::new(name, array.data_type().clone(), true));
            arrays.push(array.clone());
        }
        if arrays.is_empty() {
            return Ok(());
        }
        let keys =
            RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &RecordBatchOptions::new())?;
        let stream = match &mut self.0 {
            Some(stream) => stream,
            None => {
                let options = IpcWriteOptions::default().try_with_compression(Some(CompressionType::ZSTD))?;
                self.0.insert(StreamWriter::try_new_with_options(Vec::new(), keys.schema_ref(), options)?)
            }
        };
        Ok(stream.write(&keys)?)
    }

    pub fn save(self, store: &Store, data_path: &str) -> Result<()> {
        let Some(stream) = self.0 else { return Ok(()) };
        store.write_own_checked(&name_for(data_path), stream.into_inner()?)
    }
}

impl Store {
    /// Who each row of a fragment is, deleted or not, if a sound spare tells.
    pub(in crate::table) fn spare_keys(&self, fragment: &Fragment) -> Option<Vec<Identity>> {
        let bytes = records::data_files(fragment).find_map(|file| self.read_own_checked(&name_for(&file.path)))?;
        let mut identities = Vec::new();
        for batch in StreamReader::try_new(&bytes[..], None).ok()? {
            let batch = batch.ok()?;
            let origins = match batch.column_by_name(SOURCE) {
                Some(column) => source::decode(column).ok()?,
                None => vec![None; batch.num_rows()],
            };
            for (row, origin) in origins.into_iter().enumerate() {
                let by_name = || Some((ledger::name_at(batch.column_by_name(SOURCE_FILE)?, row)?, None));
                identities.push(origin.map(|origin| (origin.key, Some(origin.source))).or_else(by_name));
            }
        }
        (Some(identities.len()) == fragment.physical_rows).then_some(identities)
    }
}
