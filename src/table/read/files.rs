//! A table's datasets as the files that they came from, with the rows of a split one together.

use ndkeep_decode::dataset::{SOURCE_FILE, SPLIT_OFFSET, find, json, split_offsets};
use rustc_hash::{FxHashMap, FxHashSet};

use super::decode;
use super::scan::{Query, Scan};
use super::snapshot::{Address, BatchLimits, Snapshot};
use crate::error::Result;
use crate::table::layout::encoding::STRUCTURE;
use crate::table::layout::names::{ENCODING, GLOBALS, SOURCE};
use crate::table::layout::source::{self, Source};

/// One dataset.
pub struct StoredFile {
    /// Without source details it is the `name`.
    pub key: Option<Box<str>>,
    /// Its `source_file`.
    pub name: Option<Box<str>>,
    pub source: Option<Source>,
    /// A checksum of its encoding record's structure, if it has one.
    pub structure: Option<blake3::Hash>,
    /// In table order.
    pub rows: Vec<FileRow>,
}

/// One row of a dataset.
pub struct FileRow {
    pub address: Address,
    /// Where it starts along each split dimension.
    pub offsets: Vec<(String, u64)>,
}

impl StoredFile {
    /// How messages name it.
    pub fn label(&self) -> String {
        self.key.as_deref().map_or_else(|| self.rows[0].address.to_string(), String::from)
    }
}

impl Snapshot {
    /// All datasets, in the order of their first rows.
    pub fn files(&self) -> Result<Vec<StoredFile>> {
        let projection = self.project(|path| match path {
            [GLOBALS, name] => *name == SOURCE_FILE || name.starts_with(SPLIT_OFFSET),
            _ => path[0] == SOURCE || path == [ENCODING, STRUCTURE],
        });
        let mut files: Vec<StoredFile> = Vec::new();
        // The positions of those that may have more rows, by key and by whether that is from source details.
        let mut split: FxHashMap<(Box<str>, bool), usize> = FxHashMap::default();
        for fragment in self.fragments() {
            let live = self.live_rows(fragment)?;
            self.read_stored(fragment, &projection, &live, BatchLimits::default(), |rows, batch| {
                for ((&row, dataset), origin) in
                    rows.iter().zip(decode::datasets(&batch)?).zip(source::of_rows(&batch)?)
                {
                    let offsets = split_offsets(&dataset.attributes).map(|(name, at)| (name.into(), at)).collect();
                    let row = FileRow { address: Address { fragment: fragment.id as u32, row }, offsets };
                    let name =
                        find(&dataset.attributes, SOURCE_FILE).map(|name| json::plain(&json::attribute(name)).into());
                    let (key, source) =
                        origin.map_or((name.clone(), None), |origin| (Some(origin.key), Some(origin.source)));
                    let position = match key.as_ref().filter(|_| !row.offsets.is_empty()) {
                        Some(key) => *split.entry((key.clone(), source.is_some())).or_insert(files.len()),
                        None => files.len(),
                    };
                    if position == files.len() {
                        let structure = dataset.encoding.map(|record| blake3::hash(&record.structure));
                        files.push(StoredFile { key, name, source, structure, rows: Vec::new() });
                    }
                    files[position].rows.push(row);
                }
                Ok(())
            })?;
        }
        Ok(files)
    }
}

/// What a query chooses when it takes or leaves each dataset whole.
pub struct Choice {
    /// Reads the projected variables, and the coordinates that go with them.
    pub scan: Scan,
    /// All datasets of the table.
    pub files: Vec<StoredFile>,
    /// The positions of those of which a row passes the query, in order. `limit` counts these.
    pub chosen: Vec<usize>,
}

impl Choice {
    /// Checks the query, and chooses.
    pub fn new(snapshot: &Snapshot, query: &Query) -> Result<Self> {
        let mut scan = Scan::new(snapshot, &Query { limit: None, ..query.clone() })?;
        let passing: FxHashSet<Address> = scan.addresses()?.into_iter().collect();
        let files = snapshot.files()?;
        let passes = |position: &usize| files[*position].rows.iter().any(|row| passing.contains(&row.address));
        let chosen: Vec<usize> = (0..files.len()).filter(passes).take(query.limit.unwrap_or(usize::MAX)).collect();
        if query.project.is_some() {
            scan.add_coordinates(&chosen.iter().map(|&position| files[position].rows[0].address).collect::<Vec<_>>())?;
        }
        Ok(Self { scan, files, chosen })
    }
}
