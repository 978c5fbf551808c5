//! The files that may be deleted, because the table holds their content.

use std::ffi::OsString;

use super::Session;
use crate::error::Result;
use crate::recipe::Policy;
use crate::table::Source;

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
        // Without the winning correction, the next run would put the one that it supersedes in its place.
        let has_rival = |key: &str, stored: &Source| {
            let steps = self.context.recipe.steps.iter().zip(&self.context.inventory.0);
            let corrections = steps.filter(|(step, _)| step.load().is_some_and(|load| load.policy == Policy::Correct));
            let rivals = corrections.filter(|(_, files)| files.at_path(&stored.path).is_none());
            rivals
                .flat_map(|(_, files)| files.with_key(key))
                .any(|file| stored.corrected && !file.is_excluded && file.rank() == stored.rank)
        };
        let held = files.filter(|(listed, digest)| {
            let stored = listed.key().and_then(|key| Some((key, ledger.entries.get(key)?.source.as_ref()?)));
            let is_safe = |(key, stored): (&str, &Source)| {
                Some(stored.digest) == **digest && !(stored.path == listed.file.path && has_rival(key, stored))
            };
            stored.is_some_and(is_safe) && archive.is_as_listed(&listed.file)
        });
        // A line break in a name would make it two paths, of which one might exist.
        let mut paths: Vec<OsString> = held.map(|(listed, _)| archive.address(&listed.file)).collect();
        paths.retain(|path| !path.as_encoded_bytes().iter().any(|byte| matches!(byte, b'\n' | b'\r')));
        paths.sort_unstable();
        paths.dedup();
        Ok(paths)
    }
}
