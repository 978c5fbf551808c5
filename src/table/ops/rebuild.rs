//! Builds a table afresh out of readers' sight, and swaps it in with one commit.

use lance::dataset::transaction::Operation;
use object_store::ObjectStoreExt;

use super::compact::CompactOptions;
use crate::error::{Error, Result};
use crate::runtime::block_on;
use crate::table::store::lease::{WRITER_ID, WRITERS};
use crate::table::store::{Store, spares};
use crate::table::write::commit::Note;
use crate::table::write::data_file::new_name;
use crate::table::write::handle::Table;

impl Table {
    /// An empty table inside this one's folder, where it is cleaned up with the rest of a killed writer's files.
    pub fn scratch(&self) -> Result<Self> {
        self.store.lease()?;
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

    /// Replaces the version that this handle is at, and no later one.
    pub fn swap_in(&mut self, scratch: &mut Self, note: &Note) -> Result<()> {
        // An overwrite cannot carry deletion files.
        scratch.compact(CompactOptions { target_bytes: 0, deleted_fraction: 0.0 }, note)?;
        let built = scratch.snapshot()?;
        let mut fragments = built.fragments().to_vec();
        let mut copies = Vec::new();
        for file in fragments.iter_mut().flat_map(|fragment| &mut fragment.files) {
            let original = format!("data/{}", std::mem::replace(&mut file.path, new_name()));
            let copy = format!("data/{}", file.path);
            // On a disk, this is a hard link.
            block_on(self.store.objects.inner.copy(&scratch.store.path(&original), &self.store.path(&copy)))?;
            if let Some(keys) = scratch.store.read_own(&spares::name_for(&original))? {
                self.store.write_own(&spares::name_for(&copy), keys)?;
            }
            if let Some(record) = built.records().get(&original) {
                self.store.new_records.lock().expect("not poisoned").insert(copy.clone(), record.clone());
            }
            copies.push(copy);
        }
        let schema = built.dataset.schema().clone();
        let mut note = note.clone();
        note.counts.insert("datasets".into(), built.count_rows()? as u64);
        if self.commit(
            Operation::Overwrite { fragments, schema, config_upsert_values: None, initial_bases: None },
            &note,
        )? {
            return Ok(());
        }
        if self.store.folder().is_some() {
            copies.iter().try_for_each(|copy| self.store.remove_unused(copy))?;
        }
        Err(Error::stopped("another writer changed the table during the rebuild, so nothing was swapped in")
            .hint("run the rebuild again while no other job writes"))
    }
}
