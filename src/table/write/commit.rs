//! Publishes one version, if and only if it directly follows the version that it was prepared for.

use std::collections::BTreeMap;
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

use super::handle::{Attempt, Table};
use super::successor::Successor;
use crate::error::{Error, Result};
use crate::runtime::{block_on, stage};
use crate::table::layout::holds::Holds;
use crate::table::layout::note::Note;
use crate::table::layout::records::Record;
use crate::table::read::snapshot::{Address, Snapshot};
use crate::table::store::checksums::Checksum;
use crate::table::store::spares;

impl Table {
    /// Makes the version after `current`, and moves the handle to it.
    pub(in crate::table) fn commit(&mut self, operation: Operation, note: &Note) -> Result<Attempt> {
        self.commit_with_holds(operation, None, note)
    }

    /// Makes a version that has these holds, and is otherwise the same.
    pub fn set_holds(&mut self, holds: &Holds, note: &Note) -> Result<Attempt> {
        self.replace_rows(&[], Vec::new(), Some(holds), note)
    }

    /// As [`Self::commit`]. With `holds`, the version has those in place of the inherited ones.
    pub(in crate::table) fn commit_with_holds(
        &mut self,
        operation: Operation,
        holds: Option<&Holds>,
        note: &Note,
    ) -> Result<Attempt> {
        let started = std::time::Instant::now();
        let read_version = self.version().unwrap_or(0);
        let successor = Arc::new(Successor::new(&self.store, read_version + 1, holds)?);
        let mut builder = self.commit_builder(successor.clone());
        if matches!(operation, Operation::Overwrite { .. }) {
            builder = builder.with_storage_format(LanceFileVersion::V2_2);
        }
        let properties = Some(note.to_properties().into());
        let transaction = TransactionBuilder::new(read_version, operation).transaction_properties(properties).build();

        stage("before-commit");
        let dataset = match block_on(builder.execute(transaction)) {
            Ok(dataset) => dataset,
            Err(error) if is_lost_race(&error) => return Ok(Attempt::LostRace),
            Err(error) => return Err(Error::from(error).context("the commit failed")),
        };
        self.current = Some(Snapshot::new(&self.store, dataset)?);
        self.commits += 1;
        // The version stands, with or without its spare.
        if let Some(manifest) = successor.manifest() {
            let _ = self.store.write_side_file(spares::NEWEST_MANIFEST, manifest);
        }
        tracing::info!("committed version {} ({note}) in {:.3} s", read_version + 1, started.elapsed().as_secs_f64());
        stage("after-commit");
        Ok(Attempt::Done(()))
    }

    fn commit_builder(&self, successor: Arc<Successor>) -> CommitBuilder<'_> {
        let destination = match &self.current {
            Some(current) => WriteDestination::Dataset(current.dataset.clone()),
            None => WriteDestination::Uri(&self.store.uri),
        };
        CommitBuilder::new(destination)
            .with_commit_handler(successor)
            .with_store_params(self.store.parameters.clone())
            .with_session(self.store.session.clone())
            .with_skip_auto_cleanup(true)
            // Despite its name, this counts attempts. With 0, an overwrite skips its check for newer versions.
            .with_max_retries(1)
    }

    /// Takes rows out of the table. With none, it makes no version.
    pub fn remove_rows(&mut self, rows: &[Address], note: &Note) -> Result<Attempt> {
        if rows.is_empty() { Ok(Attempt::Done(())) } else { self.replace_rows(rows, Vec::new(), None, note) }
    }

    /// Takes rows out and puts fragments in, in one version.
    pub(in crate::table) fn replace_rows(
        &mut self,
        rows: &[Address],
        new_fragments: Vec<Fragment>,
        holds: Option<&Holds>,
        note: &Note,
    ) -> Result<Attempt> {
        let current = self.snapshot()?;
        let mut by_fragment: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
        for address in rows {
            by_fragment.entry(address.fragment).or_default().push(address.row);
        }
        let mut emptied = Vec::new();
        let mut updated = Vec::new();
        for fragment in current.fragments() {
            let Some(rows) = by_fragment.remove(&(fragment.id as u32)) else { continue };
            let physical_rows = current.physical_rows(fragment)?;
            // A fragment goes whole without its deletion file, which may be the damaged one.
            let mut deleted =
                if rows.len() == physical_rows { DeletionVector::default() } else { current.deleted(fragment)? };
            deleted.extend(rows);
            if deleted.len() == physical_rows {
                emptied.push(fragment.id);
            } else {
                let deletion_file = self.write_deletions(fragment.id, current.version(), &deleted)?;
                updated.push(Fragment { deletion_file, ..fragment.clone() });
            }
        }
        assert!(by_fragment.is_empty(), "the addresses are from this version");
        self.commit_with_holds(update_operation(emptied, updated, new_fragments), holds, note)
    }

    /// Writes a deletion file, with its record and its spare.
    fn write_deletions(&self, fragment: u64, version: u64, rows: &DeletionVector) -> Result<Option<DeletionFile>> {
        // Lance does not hand over the bytes that it writes, so it writes them to memory.
        let memory = ObjectStore::memory();
        let base = Path::default();
        let Some(file) = block_on(write_deletion_file(&base, fragment, version, rows, &memory))? else {
            return Ok(None);
        };
        let path = relative_deletion_file_path(fragment, &file);
        let bytes = block_on(memory.read_one_all(&Path::from(path.as_str())))?;
        self.store.write_durably(&path, bytes.clone(), PutMode::Overwrite)?;
        let record = Record { checksum: Checksum::of(&bytes), long_text: Vec::new() };
        self.store.write_side_file(&spares::name_for(&path), bytes)?;
        self.store.add_record(path, record);
        Ok(Some(file))
    }
}

/// The Lance operation that removes, changes and adds fragments, and leaves the schema as it is.
pub fn update_operation(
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

fn is_lost_race(error: &lance::Error) -> bool {
    use lance::Error::{CommitConflict, DatasetAlreadyExists, IncompatibleTransaction, RetryableCommitConflict};
    matches!(
        error,
        CommitConflict { .. }
            | RetryableCommitConflict { .. }
            | IncompatibleTransaction { .. }
            | DatasetAlreadyExists { .. }
    )
}
