//! Reads who each row is: its key and its source details, from the table or from a spare.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::ipc::reader::StreamReader;
use lance_table::format::Fragment;
use ndkeep_decode::dataset::{SOURCE_FILE, json};

use super::projection::Projection;
use super::snapshot::{Address, BatchLimits, Snapshot};
use crate::error::Result;
use crate::table::layout::names::{GLOBALS, SOURCE};
use crate::table::layout::source::{Origin, Source};
use crate::table::layout::{records, source};
use crate::table::store::{Store, spares};

/// The key of a row, and where it came from.
pub struct RowKey {
    pub key: Box<str>,
    /// `None` for a row from Python or lance-nd, whose key is its `source_file`.
    pub source: Option<Source>,
}

impl From<Origin> for RowKey {
    fn from(origin: Origin) -> Self {
        Self { key: origin.key, source: Some(origin.source) }
    }
}

impl RowKey {
    /// For a row without source details, from the values of the attribute `source_file`.
    fn from_name(names: &dyn Array, row: usize) -> Option<Self> {
        names.is_valid(row).then(|| Self { key: json::plain(&json::value(names, row)).into(), source: None })
    }
}

/// Reads the keys of one version, fragment by fragment.
pub struct KeyReader<'a> {
    snapshot: &'a Snapshot,
    sources: Projection,
    names: Projection,
}

impl<'a> KeyReader<'a> {
    /// Chooses the fields once, since that takes long in a wide table.
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let sources = snapshot.project(|path| path[0] == SOURCE);
        let names = snapshot.project(|path| path == [GLOBALS, SOURCE_FILE]);
        Self { snapshot, sources, names }
    }

    /// The key of each of these rows. One with neither source details nor a `source_file` has none.
    pub fn read(&self, fragment: &Fragment, rows: &[u32]) -> Result<Vec<Option<RowKey>>> {
        let mut keys = Vec::with_capacity(rows.len());
        self.snapshot.read_stored(fragment, &self.sources, rows, BatchLimits::default(), |_, batch| {
            keys.extend(source::of_rows(&batch)?.into_iter().map(|origin| origin.map(RowKey::from)));
            Ok(())
        })?;
        if keys.iter().any(Option::is_none) {
            self.fill_in_names(fragment, rows, &mut keys)?;
        }
        Ok(keys)
    }

    fn fill_in_names(&self, fragment: &Fragment, rows: &[u32], keys: &mut [Option<RowKey>]) -> Result<()> {
        let mut keys = keys.iter_mut();
        self.snapshot.read_stored(fragment, &self.names, rows, BatchLimits::default(), |rows, batch| {
            for (row, key) in keys.by_ref().take(rows.len()).enumerate() {
                if key.is_none() {
                    *key = key_from_globals(&batch, row);
                }
            }
            Ok(())
        })
    }
}

fn key_from_globals(batch: &RecordBatch, row: usize) -> Option<RowKey> {
    let globals = batch.columns().first()?.as_struct();
    if globals.is_valid(row) { RowKey::from_name(globals.column(0), row) } else { None }
}

impl Store {
    /// The key of each row of a fragment, deleted or not, if a sound spare tells.
    pub(in crate::table) fn spare_keys(&self, fragment: &Fragment) -> Option<Vec<Option<RowKey>>> {
        let bytes = records::data_files(fragment)
            .find_map(|file| self.read_checked_side_file(&spares::name_for(&file.path)))?;
        let mut keys = Vec::new();
        for batch in StreamReader::try_new(&bytes[..], None).ok()? {
            let batch = batch.ok()?;
            for (row, origin) in source::of_rows(&batch).ok()?.into_iter().enumerate() {
                let by_name = || RowKey::from_name(batch.column_by_name(SOURCE_FILE)?, row);
                keys.push(origin.map(RowKey::from).or_else(by_name));
            }
        }
        (Some(keys.len()) == fragment.physical_rows).then_some(keys)
    }
}

impl Snapshot {
    /// How messages name these rows, which are in table order: by key, or else by address.
    pub fn labels(&self, addresses: &[Address]) -> Result<Vec<String>> {
        let reader = KeyReader::new(self);
        let mut labels = Vec::new();
        for in_fragment in addresses.chunk_by(|left, right| left.fragment == right.fragment) {
            let fragment = self.fragment(in_fragment[0].fragment).expect("the addresses are from this version");
            let rows: Vec<u32> = in_fragment.iter().map(|address| address.row).collect();
            for (key, address) in reader.read(fragment, &rows)?.into_iter().zip(in_fragment) {
                labels.push(key.map_or_else(|| address.to_string(), |found| found.key.into()));
            }
        }
        Ok(labels)
    }
}
