//! Publishes one version, if and only if it directly follows the version that it was prepared for.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use lance::dataset::transaction::{Operation, TransactionBuilder};
use lance::dataset::{CommitBuilder, WriteDestination};
use lance_core::utils::deletion::DeletionVector;
use lance_file::version::LanceFileVersion;
use lance_io::object_store::ObjectStore;
use lance_table::format::{DeletionFile, Fragment};
use lance_table::io::deletion::{relative_deletion_file_path, write_deletion_file};
use object_store::PutMode;
use object_store::path::Path;
use serde::{Deserialize, Serialize};

use super::handle::Table;
use super::successor::Successor;
use crate::error::{Error, Result};
use crate::runtime::{block_on, stage};
use crate::table::layout::records::Record;
use crate::table::read::snapshot::{Address, Snapshot};
use crate::table::store::checksums::Checksum;
use crate::table::store::spares;

const NOTE_KEY: &str = "ndkeep";

/// What `history` says about a version.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    pub action: String,
    pub run_id: Option<String>,
    pub recipe: Option<String>,
    pub step: Option<String>,
    pub counts: BTreeMap<String, u64>,
}

impl Note {
    pub fn of(action: &str) -> Self {
        Self { action: action.into(), ..Self::default() }
    }

    pub fn counting<const N: usize>(&self, counts: [(&str, usize); N]) -> Self {
        Self { counts: counts.map(|(name, count)| (name.into(), count as u64)).into(), ..self.clone() }
    }

    pub(in crate::table) fn read(properties: &HashMap<String, String>) -> Option<Self> {
        serde_json::from_str(properties.get(NOTE_KEY)?).ok()
    }
}

impl Table {
    /// Returns false, having changed nothing, when another writer came first.
    pub(in crate::table) fn commit(&mut self, operation: Operation, note: &Note) -> Result<bool> {
        let (store, read_version) = (&self.store, self.version().unwrap_or(0));
        let successor = Arc::new(Successor::new(store, read_version + 1)?);
        let properties = HashMap::from([(NOTE_KEY.into(), serde_json::to_string(note)?)]);
        let is_overwrite = matches!(operation, Operation::Overwrite { .. });
        let transaction =
            TransactionBuilder::new(read_version, operation).transaction_properties(Some(properties.into()));
        let destination = match &self.current {
            Some(current) => WriteDestination::Dataset(current.dataset.clone()),
            None => WriteDestination::Uri(&store.uri),
        };
        let mut builder = CommitBuilder::new(destination)
            .with_commit_handler(successor.clone())
            .with_store_params(store.parameters.clone())
            .with_session(store.session.clone())
            .with_skip_auto_cleanup(true)
            // Lance counts attempts here. With none, an overwrite would not look for newer versions.
            .with_max_retries(1);
        if is_overwrite {
            builder = builder.with_storage_format(LanceFileVersion::V2_2);
        }
        stage("before-commit");
        use lance::Error::{CommitConflict, DatasetAlreadyExists, IncompatibleTransaction, RetryableCommitConflict};
        match block_on(builder.execute(transaction.build())) {
            Ok(dataset) => self.current = Some(Snapshot::new(store, dataset)?),
            Err(
                CommitConflict { .. }
                | RetryableCommitConflict { .. }
                | IncompatibleTransaction { .. }
                | DatasetAlreadyExists { .. },
            ) => {
                return Ok(false);
            }
            Err(error) => return Err(Error::from(error).context("the commit failed")),
        }
        self.commits += 1;
        // The version stands, with or without its spare.
        if let Some(manifest) = successor.manifest() {
            let _ = store.write_own(spares::NEWEST_MANIFEST, manifest);
        }
        stage("after-commit");
        Ok(true)
    }

    /// Returns false when another writer came first.
    pub fn remove_rows(&mut self, rows: &[Address], note: &Note) -> Result<bool> {
        self.update(rows, Vec::new(), note)
    }

    /// Takes rows out and puts fragments in, in one version.
    pub(in crate::table) fn update(
        &mut self,
        rows: &[Address],
        new_fragments: Vec<Fragment>,
        note: &Note,
    ) -> Result<bool> {
        let current = self.snapshot()?;
        let mut by_fragment: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
        rows.iter().for_each(|address| by_fragment.entry(address.fragment).or_default().push(address.row));
        let (mut emptied, mut updated) = (Vec::new(), Vec::new());
        for fragment in current.fragments() {
            let Some(rows) = by_fragment.remove(&(fragment.id as u32)) else { continue };
            let physical_rows = current.physical_rows(fragment)?;
            // A fragment goes whole without its deletion file, which may be the damaged one.
            let mut deleted =
                if rows.len() == physical_rows { DeletionVector::default() } else { current.deleted(fragment)? };
            deleted.extend(rows);
            if deleted.len() == physical_rows {
                emptied.push(fragment.id);
                continue;
            }
            let deletion_file = self.write_deletions(fragment.id, current.version(), &deleted)?;
            updated.push(Fragment { deletion_file, ..fragment.clone() });
        }
        assert!(by_fragment.is_empty(), "the addresses are from this version");
        self.commit(replacement(emptied, updated, new_fragments), note)
    }

    /// Writes a deletion file, with its record and its spare.
    fn write_deletions(&self, fragment: u64, version: u64, rows: &DeletionVector) -> Result<Option<DeletionFile>> {
        // Lance does not hand over the bytes that it writes, so it writes them to memory.
        let (memory, base) = (ObjectStore::memory(), Path::default());
        let Some(file) = block_on(write_deletion_file(&base, fragment, version, rows, &memory))? else {
            return Ok(None);
        };
        let path = relative_deletion_file_path(fragment, &file);
        let bytes = block_on(memory.read_one_all(&Path::from(path.as_str())))?;
        self.store.write_durably(&path, bytes.clone(), PutMode::Overwrite)?;
        let record = Record { checksum: Checksum::of(&bytes), long_text: Vec::new() };
        self.store.write_own(&spares::name_for(&path), bytes)?;
        self.store.new_records.lock().expect("not poisoned").insert(path, record);
        Ok(Some(file))
    }
}

pub fn replacement(
    removed_fragment_ids: Vec<u64>,
    updated_fragments: Vec<Fragment>,
    new_fragments: Vec<Fragment>,
) -> Operation {
    Operation::Update {
        removed_fragment_ids,
        updated_fragments,
        new_fragments,
        fields_modified: Vec::new(),
        compacted_sstables: Vec::new(),
        fields_for_preserving_frag_bitmap: Vec::new(),
        update_mode: None,
        inserted_rows_filter: None,
        updated_fragment_offsets: None,
    }
}
