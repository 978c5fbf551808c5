//! What has become of the file that a row was read from. A row may leave only when that file is known to be gone.

use std::collections::HashMap;

use super::Sources;
use super::inventory::{KnownDigests, ListedFile};
use super::roots::{UNRECORDED, root_of};
use crate::recipe::{Load, Recipe, Step};
use crate::sources::Presence;
use crate::storage::Medium;
use crate::table::{Ledger, Source};

/// What is known of a stored file that may have gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whereabouts {
    /// It is there, or its path is not among those that were asked about.
    ThereOrUnwatched,
    Gone,
    Doubtful(Doubt),
}

/// Why a file that is not listed may still exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// Its place cannot be looked at.
    Unreachable,
    /// It was loaded under a root that may be another archive.
    OtherRoot,
    /// The archive has moved, and the file has stayed behind.
    StillAtOldRoot,
}

impl Doubt {
    /// The doubt in words, to follow "they stay, because".
    pub fn reason(self) -> &'static str {
        match self {
            Self::Unreachable => {
                "their files are in a place that cannot be looked at, as behind a link to nowhere or on a failing server"
            }
            Self::OtherRoot => {
                "they were loaded under another root, or none is recorded, and no file shows that it is this archive"
            }
            Self::StillAtOldRoot => "their files are still under the root that they were loaded from",
        }
    }
}

/// A listed file, with a step that takes it.
#[derive(Clone, Copy)]
pub struct TakenFile<'a> {
    pub step: &'a Step,
    pub load: &'a Load,
    pub file: &'a ListedFile,
}

/// What the rows of one other root say about whether its archive has moved here.
#[derive(Default)]
struct Evidence<'a> {
    rows: usize,
    /// Those whose file is under the current root, with the same path and content.
    found_here: Vec<&'a Source>,
}

impl Sources {
    /// Finds the other roots whose archive is at the current one now: most of their files are here, or one that is
    /// here is no longer there.
    pub fn learn_moves(&self, ledger: &Ledger, digests: &KnownDigests) {
        let mut by_root: HashMap<&str, Evidence> = HashMap::new();
        for source in ledger.sources() {
            if self.roots.is_current(source) || self.roots.has_moved_from(root_of(source)) {
                continue;
            }
            let evidence = by_root.entry(root_of(source)).or_default();
            evidence.rows += 1;
            if self.lists_same_content(source, digests) {
                evidence.found_here.push(source);
            }
        }
        for (root, Evidence { rows, found_here }) in &by_root {
            let Some(sample) = found_here.iter().min_by_key(|source| &source.path) else { continue };
            let are_most_here = 2 * found_here.len() > *rows;
            if *root == UNRECORDED || are_most_here || !self.is_at_old_root(sample) {
                self.roots.note_move_from(root);
            }
        }
        for root in by_root.keys() {
            if !self.roots.has_moved_from(root) && self.roots.shares_origin_with(root) {
                self.roots.note_move_from(root);
            }
        }
    }

    /// Whether a step lists a row's path, with the content that the row has.
    fn lists_same_content(&self, source: &Source, digests: &KnownDigests) -> bool {
        self.inventory.steps.iter().enumerate().any(|(step, files)| {
            let Some(file) = files.position_of(&source.path) else { return false };
            let has_same_fingerprint =
                files.files[file].fingerprint().is_some_and(|now| now.matches(&source.fingerprint));
            has_same_fingerprint || digests.get(step, file) == Some(source.digest)
        })
    }

    fn is_at_old_root(&self, source: &Source) -> bool {
        let original = self.roots.original_path(source);
        source.root.is_some() && self.can_reach(&original) && self.presence(&original) == Presence::There
    }

    /// Whether a listed file at a row's stored path, or at its original one, is that row's own.
    pub fn is_of_this_archive(&self, source: &Source) -> bool {
        source.root.is_none()
            || self.roots.is_current(source)
            || self.roots.has_moved_from(root_of(source))
            || self.inventory.has_path(&self.roots.original_path(source))
    }

    /// Whether a row's path now has other content, and by that another key or rank.
    pub fn is_overwritten(&self, key: &str, source: &Source) -> bool {
        let mut at_path = self.inventory.steps.iter().filter_map(|files| files.at_path(&source.path));
        let is_another =
            |file: &ListedFile| file.key().is_some() && file.digest().is_some_and(|now| now != source.digest);
        at_path.clone().any(is_another)
            && !at_path.any(|file| file.key() == Some(key) && file.rank() == source.rank)
            && (self.roots.is_current(source) || self.roots.has_moved_from(root_of(source)))
    }

    /// Finds out whether the file of a key's row is gone. One at a path that `is_watched` declines counts as not gone.
    pub fn whereabouts(&self, key: &str, source: &Source, is_watched: impl Fn(&str) -> bool) -> Whereabouts {
        if self.is_overwritten(key, source) && is_watched(&source.path) {
            return Whereabouts::Gone;
        }
        let original = self.roots.original_path(source);
        if self.inventory.has_path(&source.path) || self.inventory.has_path(&original) {
            return Whereabouts::ThereOrUnwatched;
        }
        if self.roots.is_current(source) {
            return if is_watched(&source.path) { self.look_at(&source.path) } else { Whereabouts::ThereOrUnwatched };
        }
        // One root may lie inside the other.
        if source.root.is_some() && self.can_reach(&original) && is_watched(&original) {
            return self.look_at(&original);
        }
        if !is_watched(&source.path) {
            return Whereabouts::ThereOrUnwatched;
        }
        let has_archive_moved = self.roots.has_moved_from(root_of(source));
        match (has_archive_moved, self.is_at_old_root(source)) {
            (false, true) => Whereabouts::ThereOrUnwatched,
            (false, false) => self.doubtful_unless_there(&source.path, Doubt::OtherRoot),
            (true, true) => self.doubtful_unless_there(&source.path, Doubt::StillAtOldRoot),
            (true, false) => self.look_at(&source.path),
        }
    }

    /// A recipe for files on a disk has no credentials for a bucket, and asks no web server but its own.
    fn can_reach(&self, path: &str) -> bool {
        match Medium::of(path) {
            Medium::Disk => true,
            Medium::ObjectStore => self.archive.root.medium() == Medium::ObjectStore,
            Medium::Web => self.archive.root.shares_server_with(path),
        }
    }

    fn look_at(&self, path: &str) -> Whereabouts {
        match self.presence(path) {
            Presence::There => Whereabouts::ThereOrUnwatched,
            Presence::Gone => Whereabouts::Gone,
            Presence::Unknown => Whereabouts::Doubtful(Doubt::Unreachable),
        }
    }

    fn doubtful_unless_there(&self, path: &str, doubt: Doubt) -> Whereabouts {
        if self.presence(path) == Presence::There {
            Whereabouts::ThereOrUnwatched
        } else {
            Whereabouts::Doubtful(doubt)
        }
    }

    /// Each step that takes a row's own file, with that file. The place that it was read from goes before its path
    /// under the current root.
    pub fn takers_of_own_file<'a>(&'a self, recipe: &'a Recipe, source: &Source) -> Vec<TakenFile<'a>> {
        let taken_at = |path: &str| -> Vec<TakenFile> {
            let at_path = recipe.loading_steps().filter_map(|(step, load)| {
                Some(TakenFile { step, load, file: self.inventory.of(step).at_path(path)? })
            });
            at_path.filter(|taken| !taken.file.is_excluded).collect()
        };
        let at_origin = taken_at(&self.roots.original_path(source));
        if at_origin.is_empty() { taken_at(&source.path) } else { at_origin }
    }
}
