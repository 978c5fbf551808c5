//! Keeps a run from storing a file a second time, under a new key.

use ndkeep_decode::warning::{Warning, WarningKind};
use rustc_hash::FxHashMap;

use super::Sources;
use super::inventory::{ListedFile, StepFiles};
use crate::error::{Error, Result};
use crate::recipe::Step;
use crate::table::{Ledger, Source};

const KEY_HINT: &str = "change `read.key` back, or run with --rebuild to give the table the new keys";
const ROOT_HINT: &str =
    "give it the `root` that the file was loaded with, or run with --rebuild to give the table the new keys";

/// A listed file that the table has under another key.
struct ChangedKey<'a> {
    file: &'a ListedFile,
    stored_key: &'a str,
    hint: &'static str,
}

impl Sources {
    /// Stops a run in which these steps would surely double a file.
    pub fn refuse_changed_keys(&self, steps: &[&Step], ledger: &Ledger) -> Result<()> {
        let by_path =
            ledger.entries.iter().filter_map(|(key, entry)| self.changed_key(steps, key, entry.source.as_ref()?));

        // A row from Python or lance-nd has no path, and has its file's name as its key.
        let by_name = self.files_of(steps).filter_map(|file| {
            let name = file.file.name();
            let is_written = || ledger.entries.get(name).is_some_and(|entry| entry.source.is_none());
            (has_other_key(file, name) && is_written()).then_some(ChangedKey { file, stored_key: name, hint: KEY_HINT })
        });

        let Some(first) = by_path.chain(by_name).min_by_key(|changed| changed.file.path()) else { return Ok(()) };
        let message = format!(
            "{} is stored under the key {}, and the recipe now gives it the key {}",
            first.file.path(),
            first.stored_key,
            first.file.key().unwrap_or_default()
        );
        Err(Error::stopped(message).hint(first.hint))
    }

    /// Warns of a new file that looks like a stored one from another root.
    ///
    /// It does if a row has its size, and its path with more or fewer folders in front.
    pub fn warn_of_likely_double(&self, steps: &[&Step], ledger: &Ledger) -> Option<Warning> {
        let unlisted = self.unlisted_paths_of_other_roots(ledger);
        if unlisted.is_empty() {
            return None;
        }
        let ends_with = |long: &str, short: &str| long.strip_suffix(short).is_some_and(|rest| rest.ends_with('/'));
        let is_new =
            |file: &&ListedFile| !file.is_excluded && file.key().is_some_and(|key| !ledger.entries.contains_key(key));
        self.files_of(steps).filter(is_new).find_map(|file| {
            let path = file.path();
            let alike = unlisted.get(&(file.file.name(), file.fingerprint()?.size))?;
            let stored = alike.iter().find(|stored| ends_with(stored, path) || ends_with(path, stored))?;
            let message = format!(
                "{path} may be the file that is stored as {stored}, from another root, and is then in the table \
                 twice; give the recipes one `root`, and run with --rebuild"
            );
            Some(Warning::new(WarningKind::OtherRoot, message))
        })
    }

    /// By the file's name and size. Each is also there without a size, for files that are not measured yet.
    fn unlisted_paths_of_other_roots<'a>(&self, ledger: &'a Ledger) -> FxHashMap<(&'a str, Option<u64>), Vec<&'a str>> {
        let mut paths: FxHashMap<_, Vec<&str>> = FxHashMap::default();
        for (key, entry) in &ledger.entries {
            if let Some(source) = &entry.source
                && !self.roots.is_current(source)
                && !self.inventory.has_key(key)
                && !self.inventory.has_path(&source.path)
            {
                let name = source.path.rsplit('/').next().unwrap_or_default();
                for size in [source.fingerprint.size, None] {
                    paths.entry((name, size)).or_default().push(&source.path);
                }
            }
        }
        paths
    }

    fn changed_key<'a>(&'a self, steps: &[&Step], stored_key: &'a str, source: &Source) -> Option<ChangedKey<'a>> {
        let original = self.roots.original_path(source);
        if *original != *source.path
            && let Some(file) = self.file_with_other_key(steps, &original, stored_key, source)
        {
            return Some(ChangedKey { file, stored_key, hint: ROOT_HINT });
        }
        let file = self.file_with_other_key(steps, &source.path, stored_key, source)?;
        Some(ChangedKey { file, stored_key, hint: KEY_HINT })
    }

    /// The file at a path, if these steps give it another key than the stored one.
    ///
    /// With keys from content, other content at the path is another dataset, and doubles nothing.
    fn file_with_other_key(
        &self,
        steps: &[&Step],
        path: &str,
        stored_key: &str,
        source: &Source,
    ) -> Option<&ListedFile> {
        let mut at_path = steps.iter().filter_map(|step| self.inventory.of(step).at_path(path));
        let file = at_path
            .find(|file| has_other_key(file, stored_key) && file.digest().is_none_or(|now| now == source.digest))?;
        // Two steps may read one file under two keys.
        let gives_stored_key = |files: &StepFiles| files.at_path(path).and_then(ListedFile::key) == Some(stored_key);
        (!self.inventory.steps.iter().any(gives_stored_key)).then_some(file)
    }

    fn files_of<'a>(&'a self, steps: &'a [&Step]) -> impl Iterator<Item = &'a ListedFile> {
        steps.iter().flat_map(|step| &self.inventory.of(step).files)
    }
}

fn has_other_key(file: &ListedFile, stored_key: &str) -> bool {
    !file.is_excluded && file.key().is_some_and(|key| key != stored_key)
}
