//! Builds a table afresh out of readers' sight, and swaps it in with one commit.

use lance::dataset::transaction::Operation;
use object_store::ObjectStoreExt;

use super::compact::CompactOptions;
use crate::error::{Error, Result};
use crate::runtime::block_on;
use crate::table::layout::note::Note;
use crate::table::read::snapshot::Snapshot;
use crate::table::store::lease::{WRITER_ID, WRITERS};
use crate::table::store::{Place, Store, spares};
use crate::table::write::data_file::new_name;
use crate::table::write::handle::{Attempt, Table};

impl Table {
    /// Makes room for a new table inside this one's folder, where it is cleaned up with the rest of a killed writer's
    /// files.
    pub fn scratch(&self) -> Result<Self> {
        self.store.begin_writing()?;
        self.unwritten_scratch()
    }

    /// The same for a plan, which never writes to it.
    pub fn unwritten_scratch(&self) -> Result<Self> {
        let relative = format!("{WRITERS}/{}/rebuild", *WRITER_ID);
        let store = Store::connect(&format!("{}/{relative}", self.store.uri), &self.store.options)?;
        // It is removed whole in the end, so it must be where we mean it to be.
        if store.base != self.store.path(&relative) {
            return Err(Error::stopped(format!("{} cannot hold a scratch table", self.store.uri))
                .hint("name the table without special characters"));
        }
        Self::open(store)
    }

    /// Removes a scratch table.
    pub fn discard(self) {
        let _ = block_on(self.store.objects.remove_dir_all(self.store.base.clone()));
    }

    /// Gives this table the content of a scratch table. It replaces the version that the handle is at, and no later
    /// one.
    pub fn swap_in(&mut self, scratch: &mut Self, note: &Note) -> Result<()> {
        // An overwrite cannot carry deletion files.
        let without_deletions = scratch.plan_compaction(CompactOptions { target_bytes: 0, deleted_fraction: 0.0 })?;
        scratch.compact(without_deletions, note)?;
        let built = scratch.snapshot()?;

        let mut fragments = built.fragments().to_vec();
        let mut copies = Vec::new();
        for file in fragments.iter_mut().flat_map(|fragment| &mut fragment.files) {
            let original = format!("data/{}", file.path);
            file.path = new_name();
            let copy = format!("data/{}", file.path);
            self.copy_data_file(&built, &original, &copy)?;
            copies.push(copy);
        }

        let schema = built.dataset.schema().clone();
        let mut note = note.clone();
        note.counts.insert("datasets".into(), built.count_rows()? as u64);
        let operation = Operation::Overwrite { fragments, schema, config_upsert_values: None, initial_bases: None };
        if self.commit_with_holds(operation, Some(&built.holds()?), &note)? == Attempt::Done(()) {
            return Ok(());
        }
        // In an object store, a request that seemed lost may still arrive.
        if let Place::Disk(_) = self.store.place {
            for copy in &copies {
                self.store.remove_unused(copy)?;
            }
        }
        Err(Error::stopped("another writer changed the table during the rebuild, so nothing was swapped in")
            .hint("run the rebuild again while no other job writes"))
    }

    /// Copies a data file of another table here, with its spare and its record. On a disk, the copy is a hard link.
    fn copy_data_file(&self, from: &Snapshot, original: &str, copy: &str) -> Result<()> {
        block_on(self.store.objects.inner.copy(&from.store.path(original), &self.store.path(copy)))?;
        if let Some(keys) = from.store.read_side_file(&spares::name_for(original))? {
            self.store.write_side_file(&spares::name_for(copy), keys)?;
        }
        if let Some(record) = from.records().get(original) {
            self.store.add_record(copy.into(), record.clone());
        }
        Ok(())
    }
}
