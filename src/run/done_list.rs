//! The files that may be deleted, because that loses nothing: the table holds all of each, and will go on doing so.

use std::collections::BTreeMap;
use std::ffi::OsString;

use ndkeep_decode::failure::Warning;
use rustc_hash::FxHashMap;

use super::Session;
use crate::error::Result;
use crate::recipe::Policy;
use crate::run::listing::inventory::Listed;
use crate::run::verify::compare::{Audit, Likeness, Pair};
use crate::table::{Entry, Source};

/// Why a file whose content was stored must stay.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reason {
    Mirrored,
    HasRival,
    Incomplete,
    Damaged,
}

impl Reason {
    fn text(self) -> &'static str {
        match self {
            Self::Mirrored => "a `sync` step would remove their rows",
            Self::HasRival => "another listed file would take their place",
            Self::Incomplete => "their rows lack something that they hold",
            Self::Damaged => "their rows are damaged or differ from them, which `ndkeep verify --repair` mends",
        }
    }
}

impl Session<'_> {
    /// Asks the table and the file system again: a later step may have replaced a row, or a sender a file.
    pub(super) fn done_list(&mut self, warnings: &mut Vec<Warning>) -> Result<Vec<OsString>> {
        self.target.catch_up()?;
        let sources = &self.context.sources;
        let Some(snapshot) = &self.target.table.current else { return Ok(Vec::new()) };
        let mut safe: Vec<&Listed> = Vec::new();
        let mut withheld: BTreeMap<Reason, Vec<&str>> = BTreeMap::new();
        let mut unproven = Vec::new();
        let mut intact_fragments = FxHashMap::default();
        let mut is_intact = |entry: &Entry| {
            let mut fragments = entry.rows.iter().map(|row| row.fragment);
            fragments.all(|id| *intact_fragments.entry(id).or_insert_with(|| snapshot.is_intact(id)))
        };
        for (step, (files, digests)) in sources.inventory.0.iter().zip(&self.digests).enumerate() {
            for (file, digest) in files.files.iter().zip(digests) {
                let Some((key, entry)) = file.key().and_then(|key| Some((key, self.target.ledger.entries.get(key)?)))
                else {
                    continue;
                };
                let Some(stored) = entry.source.as_ref().filter(|stored| Some(stored.digest) == *digest) else {
                    continue;
                };
                let reason =
                    self.reason_to_keep(file, key, stored).or_else(|| (!is_intact(entry)).then_some(Reason::Damaged));
                match reason {
                    Some(reason) => withheld.entry(reason).or_default().push(&file.file.path),
                    None if stored.is_complete.is_none() => unproven.push(Pair { key, entry, step, file }),
                    None => safe.push(file),
                }
            }
        }
        // Rows that do not say whether they are complete are compared with their files.
        let mut audit = Audit { recipe: self.context.recipe, sources, pool: &mut self.pool, progress: self.progress };
        audit.compare(snapshot, &unproven, |pair, likeness| match likeness {
            Likeness::Same { is_complete: true } => safe.push(pair.file),
            Likeness::Same { .. } => withheld.entry(Reason::Incomplete).or_default().push(&pair.file.file.path),
            _ => withheld.entry(Reason::Damaged).or_default().push(&pair.file.file.path),
        })?;
        for (reason, mut paths) in withheld {
            paths.sort_unstable();
            paths.dedup();
            let message =
                format!("{} file(s), such as {}, are not in the done list: {}", paths.len(), paths[0], reason.text());
            warnings.push(Warning::new("not_done", message));
        }

        safe.retain(|file| sources.archive.is_as_listed(&file.file));
        let mut paths: Vec<OsString> = safe.iter().map(|file| sources.archive.address(&file.file)).collect();
        // A line break in a name would make it two paths, of which one might exist.
        paths.retain(|path| !path.as_encoded_bytes().iter().any(|byte| matches!(byte, b'\n' | b'\r')));
        paths.sort_unstable();
        paths.dedup();
        Ok(paths)
    }

    fn reason_to_keep(&self, file: &Listed, key: &str, stored: &Source) -> Option<Reason> {
        let sources = &self.context.sources;
        let is_mirrored = |path: &str| {
            let mut loads = self.context.recipe.steps.iter().filter_map(|step| step.load());
            loads.any(|load| load.mirrors(path, &sources.archive))
        };
        // A copy keeps the row of a mirrored file that has gone.
        let stands_in = || !sources.inventory.has_path(&stored.path);
        // This asks the file system, so it comes last.
        let is_linked = || sources.archive.is_same_file(&stored.path, &file.file.path);
        if is_mirrored(&file.file.path) || is_mirrored(&stored.path) && (stands_in() || is_linked()) {
            Some(Reason::Mirrored)
        } else if stored.is_complete == Some(false) {
            Some(Reason::Incomplete)
        } else {
            self.has_rival(key, stored).then_some(Reason::HasRival)
        }
    }

    /// Whether a step lists other content that would replace the row, once no later step claims its key.
    fn has_rival(&self, key: &str, stored: &Source) -> bool {
        let steps = self.context.recipe.steps.iter().zip(&self.context.sources.inventory.0).zip(&self.digests);
        steps.filter_map(|((step, files), digests)| Some((step.load()?, files, digests))).any(
            |(load, files, digests)| {
                let is_rival = |position: usize| {
                    let file = &files.files[position];
                    let is_same = file.file.path == stored.path || digests.get(position) == Some(&Some(stored.digest));
                    !file.is_excluded && file.rank() == stored.rank && !is_same
                };
                load.policy == Policy::Correct && files.positions_with_key(key).any(is_rival)
            },
        )
    }
}
