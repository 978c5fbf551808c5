//! The files of our own in a table's `_ndkeep/`: reports, caches and spares. A table is whole without them.

use bytes::Bytes;
use object_store::ObjectStoreExt;

use super::Store;
use crate::error::Result;
use crate::runtime::block_on;
use crate::storage::disk_error;

fn within_table(name: &str) -> String {
    format!("_ndkeep/{name}")
}

impl Store {
    /// Reads the side file with this name, or gives `None` if there is none.
    pub fn read_side_file(&self, name: &str) -> Result<Option<Bytes>> {
        block_on(self.fetch(&self.path(&within_table(name))))
    }

    /// Writes a side file, which appears whole or not at all. It is not synced.
    pub fn write_side_file(&self, name: &str, content: impl Into<Bytes>) -> Result<()> {
        let content = content.into();
        // With a lease, the draft is in the writer's own folder, which is cleaned up after a kill.
        if let Some(Ok(lease)) = self.lease.get() {
            let target = lease.table.join(within_table(name));
            let draft = lease.write_draft(&target, &content).map_err(|error| disk_error(&target, error))?;
            draft.persist(&target).map_err(|error| disk_error(&target, error.into()))?;
        } else {
            block_on(self.objects.inner.put(&self.path(&within_table(name)), content.into()))?;
        }
        Ok(())
    }

    /// Writes a side file that ends in the digest of its content, for [`Self::read_checked_side_file`].
    pub fn write_checked_side_file(&self, name: &str, mut content: Vec<u8>) -> Result<()> {
        let digest = blake3::hash(&content);
        content.extend(digest.as_bytes());
        self.write_side_file(name, content)
    }

    /// Reads a side file that we can do without. Gives `None` if it is missing, damaged or out of reach.
    pub fn read_checked_side_file(&self, name: &str) -> Option<Bytes> {
        let bytes = self.read_side_file(name).ok()??;
        let (content, digest) = bytes.split_last_chunk::<32>()?;
        (blake3::hash(content) == *digest).then(|| bytes.slice_ref(content))
    }

    /// The names of the side files in one folder, sorted.
    pub fn list_side_files(&self, folder: &str) -> Result<Vec<String>> {
        let files = self.list(&within_table(folder))?;
        let mut names: Vec<String> =
            files.iter().filter_map(|file| file.location.filename().map(String::from)).collect();
        names.sort();
        Ok(names)
    }

    /// Removes a side file, if it is there.
    pub(in crate::table) fn remove_side_file(&self, name: &str) -> Result<()> {
        self.remove(&self.path(&within_table(name)))
    }
}
