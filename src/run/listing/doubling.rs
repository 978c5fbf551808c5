//! Keeps a run from storing a file a second time, under a new key.

use ndkeep_decode::failure::Warning;
use rustc_hash::FxHashMap;

use super::inventory::Listed;
use super::whereabouts::Sources;
use crate::error::{Error, Result};
use crate::table::Ledger;

fn has_other_key(listed: &Listed, stored_key: &str) -> bool {
    !listed.is_excluded && listed.key().is_some_and(|key| key != stored_key)
}

impl Sources {
    fn files_of<'a>(&'a self, steps: &'a [usize]) -> impl Iterator<Item = &'a Listed> {
        steps.iter().flat_map(|&position| &self.inventory.0[position].files)
    }

    /// The file at a path, if these steps give it another key than the stored one.
    fn rekeyed(&self, steps: &[usize], path: &str, stored_key: &str) -> Option<&Listed> {
        let mut listed = steps.iter().filter_map(|&position| self.inventory.0[position].at_path(path));
        let listed = listed.find(|listed| has_other_key(listed, stored_key))?;
        // Two steps may read one file under two keys.
        let keeps_key =
            self.inventory.0.iter().any(|step| step.at_path(path).and_then(Listed::key) == Some(stored_key));
        (!keeps_key).then_some(listed)
    }

    /// Stops a run in which these steps would surely double a file.
    pub fn check_keys(&self, steps: &[usize], ledger: &Ledger) -> Result<()> {
        const KEY_HINT: &str = "change `read.key` back, or run with --rebuild to give the table the new keys";
        const ROOT_HINT: &str =
            "give it the `root` that the file was loaded with, or run with --rebuild to give the table the new keys";
        let by_path = ledger.entries.iter().filter_map(|(key, entry)| {
            let source = entry.source.as_ref()?;
            let original = self.roots.original_path(source);
            let under_other_root = (*original != *source.path).then(|| self.rekeyed(steps, &original, key)).flatten();
            let found = under_other_root.map(|listed| (listed, ROOT_HINT));
            let (listed, hint) = found.or_else(|| Some((self.rekeyed(steps, &source.path, key)?, KEY_HINT)))?;
            Some((listed, &**key, hint))
        });
        let has_no_source = |name: &str| ledger.entries.get(name).is_some_and(|entry| entry.source.is_none());
        let named = self.files_of(steps).map(|listed| (listed, listed.file.name(), KEY_HINT));
        let by_name = named.filter(|(listed, name, _)| has_other_key(listed, name) && has_no_source(name));
        let Some((listed, stored, hint)) = by_path.chain(by_name).min_by_key(|(listed, ..)| &listed.file.path) else {
            return Ok(());
        };
        let (path, key) = (&listed.file.path, listed.key().unwrap_or_default());
        let message = format!("{path} is stored under the key {stored}, and the recipe now gives it the key {key}");
        Err(Error::stopped(message).hint(hint))
    }

    /// Where the roots do not tell, a new file is suspect if a row has its size, and its path with more or fewer
    /// folders in front.
    pub fn suspect_doubles(&self, steps: &[usize], ledger: &Ledger) -> Option<Warning> {
        let mut strangers: FxHashMap<(&str, u64), Vec<&str>> = FxHashMap::default();
        for (key, entry) in &ledger.entries {
            let Some(source) = entry.source.as_ref().filter(|source| !self.roots.is_current(source)) else { continue };
            if !self.inventory.has_key(key) && !self.inventory.has_path(&source.path) {
                let name = source.path.rsplit('/').next().unwrap_or_default();
                strangers.entry((name, source.fingerprint.size)).or_default().push(&source.path);
            }
        }
        if strangers.is_empty() {
            return None;
        }
        let ends_with = |long: &str, short: &str| long.strip_suffix(short).is_some_and(|rest| rest.ends_with('/'));
        let is_new =
            |listed: &&Listed| !listed.is_excluded && listed.key().is_some_and(|key| !ledger.entries.contains_key(key));
        let (path, stored) = self.files_of(steps).filter(is_new).find_map(|listed| {
            let (path, size) = (&*listed.file.path, listed.file.fingerprint.as_ref().ok()?.size);
            let alike = strangers.get(&(listed.file.name(), size))?;
            Some((path, alike.iter().find(|stored| ends_with(stored, path) || ends_with(path, stored))?))
        })?;
        let message = format!(
            "{path} may be the file that is stored as {stored}, from another root, and is then in the table twice; \
             give the recipes one `root`, and run with --rebuild"
        );
        Some(Warning::new("other_root", message))
    }
}
