//! Builds a table afresh out of readers' sight, and swaps it in with one commit.

use lance::dataset::transaction::Operation;
use object_store::ObjectStoreExt;

use super::data_file::new_name;
use super::lease::{WRITER_ID, WRITERS};
use super::{CompactOptions, Note, Store, Table};
use crate::error::{Error, Result};
use crate::runtime::block_on;

impl Table {
    /// An empty table inside this one's folder, where it is cleaned up with the rest of a killed writer's files.
    pub fn scratch(&self) -> Result<Self> {
        self.store.lease()?;
        Self::open(Store::connect(
            &format!("{}/{WRITERS}/{}/rebuild", self.store.uri, *WRITER_ID),
            &self.store.options,
        )?)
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
            let from = scratch.store.path(&format!("data/{}", std::mem::replace(&mut file.path, new_name())));
            copies.push(self.store.path(&format!("data/{}", file.path)));
            // On a disk, this is a hard link.
            block_on(self.store.objects.inner.copy(&from, &copies[copies.len() - 1]))?;
        }
        let schema = built.dataset.schema().clone();
        let note = note.counting([("datasets", built.count_rows()?)]);
        if self.commit(
            Operation::Overwrite { fragments, schema, config_upsert_values: None, initial_bases: None },
            &note,
        )? {
            return Ok(());
        }
        if self.store.folder().is_some() {
            copies.iter().try_for_each(|copy| self.store.remove(copy))?;
        }
        Err(Error::stopped("another writer changed the table during the rebuild, so nothing was swapped in")
            .hint("run the rebuild again while no other job writes"))
    }
}
