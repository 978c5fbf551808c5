//! What a table holds, by key. It follows the table by reading only the fragments that have changed.

use std::collections::hash_map;

use lance_table::format::{DeletionFile, Fragment};
use rustc_hash::{FxHashMap, FxHashSet};

use super::keys::{KeyReader, RowKey};
use super::snapshot::{Address, Snapshot};
use crate::error::Result;
use crate::table::layout::holds::{Hold, Holds};
use crate::table::layout::source::Source;

/// What the table has under one key.
#[derive(Clone, Debug)]
pub struct Entry {
    /// `None` for rows from lance-nd or Python, whose key is their `source_file`.
    pub source: Option<Source>,
    /// Several for a split file.
    pub rows: Vec<Address>,
}

/// The keys of one version. It is built from the rows alone: nothing else records what has been loaded.
#[derive(Default)]
pub struct Ledger {
    pub entries: FxHashMap<Box<str>, Entry>,
    /// Also those that a later change of their key has overtaken.
    pub holds: Holds,
    /// The version that `holds` are from.
    version: Option<u64>,
    /// Rows with neither source details nor a `source_file`.
    nameless: Vec<Address>,
    /// Rows from Python whose `source_file` is the key of a stored file. They are not that file's, and outlast it.
    namesakes: FxHashMap<Box<str>, Vec<Address>>,
    /// The fragments that have been read, by id.
    fragments: FxHashMap<u32, FragmentState>,
}

/// Changes whenever a fragment's live rows do.
#[derive(PartialEq)]
struct FragmentState {
    first_file: Option<String>,
    deletion_file: Option<DeletionFile>,
}

impl FragmentState {
    fn of(fragment: &Fragment) -> Self {
        let first_file = fragment.files.first().map(|file| file.path.clone());
        Self { first_file, deletion_file: fragment.deletion_file.clone() }
    }
}

impl Ledger {
    /// Reads the keys of a whole version.
    pub fn of(snapshot: &Snapshot) -> Result<Self> {
        let mut ledger = Self::default();
        ledger.catch_up(snapshot)?;
        Ok(ledger)
    }

    /// The file that is stored under a key, if one is.
    pub fn source_of(&self, key: &str) -> Option<&Source> {
        self.entries.get(key)?.source.as_ref()
    }

    /// The hold on a key, if the key is still as `undo` has left it.
    pub fn hold_on(&self, key: &str) -> Option<&Hold> {
        self.holds.get(key).filter(|hold| hold.kept == self.source_of(key).map(|source| source.digest))
    }

    /// The holds that are in force.
    pub fn holds_in_force(&self) -> Holds {
        self.holds.keys().filter_map(|key| Some((key.clone(), self.hold_on(key)?.clone()))).collect()
    }

    /// All stored files, in no order.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.entries.values().filter_map(|entry| entry.source.as_ref())
    }

    /// The rows that are in no entry.
    pub fn keyless(&self) -> impl Iterator<Item = Address> {
        self.nameless.iter().chain(self.namesakes.values().flatten()).copied()
    }

    /// All rows, in no order.
    pub fn rows(&self) -> impl Iterator<Item = Address> {
        self.entries.values().flat_map(|entry| &entry.rows).copied().chain(self.keyless())
    }

    /// The number of datasets, in which a split file counts once.
    pub fn count_datasets(&self) -> usize {
        let count = |entry: &Entry| if entry.source.is_some() { 1 } else { entry.rows.len() };
        self.entries.values().map(count).sum::<usize>() + self.keyless().count()
    }

    /// Brings the ledger to another version. After an error, it can be called again.
    pub fn catch_up(&mut self, snapshot: &Snapshot) -> Result<()> {
        if self.version != Some(snapshot.version()) {
            (self.holds, self.version) = (snapshot.holds()?, Some(snapshot.version()));
        }
        let is_known =
            |fragment: &&Fragment| self.fragments.get(&(fragment.id as u32)) == Some(&FragmentState::of(fragment));
        let (known, new): (Vec<_>, Vec<_>) = snapshot.fragments().iter().partition(is_known);
        if known.len() < self.fragments.len() {
            self.keep_only(&known.iter().map(|fragment| fragment.id as u32).collect());
        }
        if new.is_empty() {
            return Ok(());
        }
        let reader = KeyReader::new(snapshot);
        for fragment in new {
            let rows = snapshot.live_rows(fragment)?;
            self.add_fragment(fragment, &rows, reader.read(fragment, &rows)?);
        }
        Ok(())
    }

    /// Forgets the rows of all other fragments.
    fn keep_only(&mut self, fragments: &FxHashSet<u32>) {
        let stays = |address: &Address| fragments.contains(&address.fragment);
        self.fragments.retain(|id, _| fragments.contains(id));
        self.nameless.retain(stays);
        self.entries.retain(|_, entry| {
            entry.rows.retain(stays);
            !entry.rows.is_empty()
        });
        for (key, mut rows) in std::mem::take(&mut self.namesakes) {
            rows.retain(stays);
            if rows.is_empty() {
                continue;
            }
            // Without the file's rows, its namesakes have the key to themselves.
            match self.entries.entry(key) {
                hash_map::Entry::Vacant(free) => {
                    free.insert(Entry { source: None, rows });
                }
                hash_map::Entry::Occupied(taken) => {
                    self.namesakes.insert(taken.key().clone(), rows);
                }
            }
        }
    }

    /// Enters a fragment's live rows, with the key of each.
    pub(in crate::table) fn add_fragment(&mut self, fragment: &Fragment, rows: &[u32], keys: Vec<Option<RowKey>>) {
        for (key, &row) in keys.into_iter().zip(rows) {
            let address = Address { fragment: fragment.id as u32, row };
            match key {
                Some(key) => self.add_row(key, address),
                None => self.nameless.push(address),
            }
        }
        self.fragments.insert(fragment.id as u32, FragmentState::of(fragment));
    }

    fn add_row(&mut self, RowKey { key, source }: RowKey, address: Address) {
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
                // A split file is complete only if each of its rows says so.
                source.is_complete = source.is_complete.min(stored.is_complete);
                *stored = source;
                known.get_mut().rows.push(address);
            }
            (None, None) => known.get_mut().rows.push(address),
        }
    }
}
