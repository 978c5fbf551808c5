//! What a table holds, by key. It follows the table by reading only the fragments that have changed.

use arrow::array::{Array, AsArray, RecordBatch};
use lance_table::format::{DeletionFile, Fragment};
use rustc_hash::{FxHashMap, FxHashSet};

use super::names::{GLOBALS, SOURCE};
use super::snapshot::{BatchLimits, Projection};
use super::{Address, Snapshot, Source, source};
use crate::dataset::SOURCE_FILE;
use crate::error::Result;

#[derive(Debug)]
pub struct Entry {
    /// `None` for rows from lance-nd or Python, whose key is their `source_file`.
    pub source: Option<Source>,
    pub rows: Vec<Address>,
}

#[derive(Default)]
pub struct Ledger {
    pub entries: FxHashMap<Box<str>, Entry>,
    /// Rows with neither source details nor a `source_file`.
    pub keyless: Vec<Address>,
    fragments: FxHashMap<u32, Signature>,
}

type Signature = (Option<String>, Option<DeletionFile>);

fn signature(fragment: &Fragment) -> Signature {
    (fragment.files.first().map(|file| file.path.clone()), fragment.deletion_file.clone())
}

impl Ledger {
    pub fn of(snapshot: &Snapshot) -> Result<Self> {
        let mut ledger = Self::default();
        ledger.catch_up(snapshot).map(|()| ledger)
    }

    /// After an error, it can be called again.
    pub fn catch_up(&mut self, snapshot: &Snapshot) -> Result<()> {
        let is_known = |fragment: &&Fragment| self.fragments.get(&(fragment.id as u32)) == Some(&signature(fragment));
        let (known, new): (Vec<_>, Vec<_>) = snapshot.fragments().iter().partition(is_known);
        if known.len() < self.fragments.len() {
            let known: FxHashSet<u32> = known.iter().map(|fragment| fragment.id as u32).collect();
            self.fragments.retain(|id, _| known.contains(id));
            self.keyless.retain(|address| known.contains(&address.fragment));
            self.entries.retain(|_, entry| {
                entry.rows.retain(|address| known.contains(&address.fragment));
                !entry.rows.is_empty()
            });
        }
        if new.is_empty() {
            return Ok(());
        }
        let keys = Keys::new(snapshot);
        for fragment in new {
            let rows = snapshot.live_rows(fragment)?;
            for (identity, row) in keys.read(fragment, &rows)?.into_iter().zip(rows) {
                let address = Address { fragment: fragment.id as u32, row };
                let Some((key, source)) = identity else {
                    self.keyless.push(address);
                    continue;
                };
                let entry =
                    self.entries.entry(key).or_insert_with(|| Entry { source: None, rows: Vec::with_capacity(1) });
                entry.source = source.or(entry.source.take());
                entry.rows.push(address);
            }
            self.fragments.insert(fragment.id as u32, signature(fragment));
        }
        Ok(())
    }
}

/// A row's key, and its source if it has one.
pub type Identity = Option<(Box<str>, Option<Source>)>;

pub struct Keys<'a> {
    snapshot: &'a Snapshot,
    sources: Projection,
    names: Projection,
}

impl<'a> Keys<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let names = snapshot.project(|path| path == [GLOBALS, SOURCE_FILE]);
        Self { snapshot, sources: snapshot.project(|path| path[0] == SOURCE), names }
    }

    pub fn read(&self, fragment: &Fragment, rows: &[u32]) -> Result<Vec<Identity>> {
        let mut identities: Vec<Identity> = Vec::with_capacity(rows.len());
        self.snapshot.read_stored(fragment, &self.sources, rows, BatchLimits::default(), |rows, batch| {
            let origins =
                batch.columns().first().map_or_else(|| Ok(vec![None; rows.len()]), |column| source::decode(column))?;
            identities.extend(origins.into_iter().map(|origin| origin.map(|origin| (origin.key, Some(origin.source)))));
            Ok(())
        })?;
        if identities.iter().any(Option::is_none) {
            let mut rest = identities.iter_mut();
            self.snapshot.read_stored(fragment, &self.names, rows, BatchLimits::default(), |rows, batch| {
                for (row, identity) in
                    rest.by_ref().take(rows.len()).enumerate().filter(|(_, identity)| identity.is_none())
                {
                    *identity = source_file(&batch, row).map(|name| (name, None));
                }
                Ok(())
            })?;
        }
        Ok(identities)
    }
}

fn source_file(batch: &RecordBatch, row: usize) -> Option<Box<str>> {
    let globals = batch.columns().first()?.as_struct();
    let names = globals.column(0);
    (globals.is_valid(row) && names.is_valid(row))
        .then(|| crate::dataset::json::plain(&crate::dataset::json::value(names, row)).into())
}

impl Snapshot {
    /// How messages name these rows, which are in table order.
    pub fn labels(&self, rows: &[Address]) -> Result<Vec<String>> {
        let (keys, mut labels) = (Keys::new(self), Vec::new());
        for run in rows.chunk_by(|left, right| left.fragment == right.fragment) {
            let fragment = self
                .fragments()
                .iter()
                .find(|fragment| fragment.id as u32 == run[0].fragment)
                .expect("of this version");
            let identities = keys.read(fragment, &run.iter().map(|address| address.row).collect::<Vec<_>>())?;
            labels.extend(
                identities
                    .into_iter()
                    .zip(run)
                    .map(|(identity, address)| identity.map_or_else(|| address.to_string(), |(key, _)| key.into())),
            );
        }
        Ok(labels)
    }
}
