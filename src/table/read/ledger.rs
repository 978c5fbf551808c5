//! What a table holds, by key. It follows the table by reading only the fragments that have changed.

use std::collections::hash_map;

use arrow::array::{Array, AsArray, RecordBatch};
use lance_table::format::{DeletionFile, Fragment};
use ndkeep_decode::dataset::SOURCE_FILE;
use rustc_hash::{FxHashMap, FxHashSet};

use super::snapshot::{Address, BatchLimits, Projection, Snapshot};
use crate::error::Result;
use crate::table::layout::names::{GLOBALS, SOURCE};
use crate::table::layout::source;
use crate::table::layout::source::Source;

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
    nameless: Vec<Address>,
    /// Rows from Python whose `source_file` is the key of a stored file. They are not that file's, and outlast it.
    namesakes: FxHashMap<Box<str>, Vec<Address>>,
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

    /// The rows that are in no entry.
    pub fn keyless(&self) -> impl Iterator<Item = Address> {
        self.nameless.iter().chain(self.namesakes.values().flatten()).copied()
    }

    /// After an error, it can be called again.
    pub fn catch_up(&mut self, snapshot: &Snapshot) -> Result<()> {
        let is_known = |fragment: &&Fragment| self.fragments.get(&(fragment.id as u32)) == Some(&signature(fragment));
        let (known, new): (Vec<_>, Vec<_>) = snapshot.fragments().iter().partition(is_known);
        if known.len() < self.fragments.len() {
            let known: FxHashSet<u32> = known.iter().map(|fragment| fragment.id as u32).collect();
            self.fragments.retain(|id, _| known.contains(id));
            self.nameless.retain(|address| known.contains(&address.fragment));
            self.namesakes.values_mut().for_each(|rows| rows.retain(|address| known.contains(&address.fragment)));
            self.entries.retain(|_, entry| {
                entry.rows.retain(|address| known.contains(&address.fragment));
                !entry.rows.is_empty()
            });
            // Without the file's rows, its namesakes have the key to themselves.
            for (key, rows) in self.namesakes.extract_if(|key, _| !self.entries.contains_key(key)).collect::<Vec<_>>() {
                self.entries.extend((!rows.is_empty()).then_some((key, Entry { source: None, rows })));
            }
        }
        if new.is_empty() {
            return Ok(());
        }
        let keys = Keys::new(snapshot);
        for fragment in new {
            let rows = snapshot.live_rows(fragment)?;
            self.add_fragment(fragment, &rows, keys.read(fragment, &rows)?);
        }
        Ok(())
    }

    pub(in crate::table) fn add_fragment(&mut self, fragment: &Fragment, rows: &[u32], identities: Vec<Identity>) {
        for (identity, &row) in identities.into_iter().zip(rows) {
            let address = Address { fragment: fragment.id as u32, row };
            match identity {
                Some((key, source)) => self.add_row(key, source, address),
                None => self.nameless.push(address),
            }
        }
        self.fragments.insert(fragment.id as u32, signature(fragment));
    }

    fn add_row(&mut self, key: Box<str>, source: Option<Source>, address: Address) {
        let mut known = match self.entries.entry(key) {
            hash_map::Entry::Vacant(free) => {
                free.insert(Entry { source, rows: vec![address] });
                return;
            }
            hash_map::Entry::Occupied(known) => known,
        };
        match (&mut known.get_mut().source, source) {
            (Some(_), None) => self.namesakes.entry(known.key().clone()).or_default().push(address),
            (None, source @ Some(_)) => {
                let namesakes = known.insert(Entry { source, rows: vec![address] }).rows;
                self.namesakes.entry(known.key().clone()).or_default().extend(namesakes);
            }
            (Some(stored), Some(mut source)) => {
                // What one row of a split file has left out, the file has.
                source.is_complete = source.is_complete.min(stored.is_complete);
                *stored = source;
                known.get_mut().rows.push(address);
            }
            (None, None) => known.get_mut().rows.push(address),
        }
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
    name_at(globals.column(0), row).filter(|_| globals.is_valid(row))
}

/// A value of the attribute `source_file`, as a key.
pub fn name_at(names: &dyn Array, row: usize) -> Option<Box<str>> {
    names
        .is_valid(row)
        .then(|| ndkeep_decode::dataset::json::plain(&ndkeep_decode::dataset::json::value(names, row)).into())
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
