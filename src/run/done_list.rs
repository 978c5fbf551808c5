//! The files that may be deleted, because the table holds their content.

use std::ffi::OsString;

use super::Session;
use crate::error::Result;

impl Session<'_> {
    /// Asks the table and the file system again: a later step may have replaced a row, or a sender a file.
    pub(super) fn done_list(&mut self) -> Result<Vec<OsString>> {
        crate::runtime::despite_interrupt(|| self.target.catch_up())?;
        let (archive, ledger) = (&self.context.archive, &self.target.ledger);
        let files = self
            .context
            .inventory
            .0
            .iter()
            .zip(&self.digests)
            .flat_map(|(step, digests)| step.files.iter().zip(digests));
        let held = files.filter(|(listed, digest)| {
            let stored = listed.key().and_then(|key| ledger.entries.get(key)?.source.as_ref());
            stored.is_some_and(|stored| Some(stored.digest) == **digest) && archive.is_as_listed(&listed.file)
        });
        // A line break in a name would make it two paths, of which one might exist.
        let mut paths: Vec<OsString> = held.map(|(listed, _)| archive.address(&listed.file)).collect();
        paths.retain(|path| !path.as_encoded_bytes().iter().any(|byte| matches!(byte, b'\n' | b'\r')));
        paths.sort_unstable();
        paths.dedup();
        Ok(paths)
    }
}
