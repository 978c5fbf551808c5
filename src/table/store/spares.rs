//! Second copies of the few bytes whose loss would cost many rows, in `_ndkeep/spares/`.
//!
//! They are the newest manifest, each deletion file, and the keys of each data file's rows. Recovery reads them, and
//! each writer looks at the manifest's, to notice a lost version. A table is whole without them.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema};
use arrow::ipc::CompressionType;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use ndkeep_decode::dataset::SOURCE_FILE;

use super::Store;
use crate::error::Result;
use crate::table::layout::names::{GLOBALS, SOURCE};

/// Their folder within the table.
pub const SPARES: &str = "_ndkeep/spares";
/// The side file that copies the newest manifest.
pub const NEWEST_MANIFEST: &str = "spares/newest-manifest";

/// The name of the side file that is the spare of a data or deletion file.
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
    /// Copies the keys of the next rows.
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

    /// Writes the spare of the data file at this path.
    pub fn save(self, store: &Store, data_path: &str) -> Result<()> {
        let Some(stream) = self.0 else { return Ok(()) };
        store.write_checked_side_file(&name_for(data_path), stream.into_inner()?)
    }
}
