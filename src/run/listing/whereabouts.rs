//! What has become of the file that a row was read from. A row may leave only when that file is known to be gone.

use std::collections::HashMap;
use std::sync::Arc;

use super::inventory::{Inventory, Listed};
use super::roots::{Roots, UNRECORDED, root_of};
use crate::error::Result;
use crate::recipe::Recipe;
use crate::sources::{Archive, Digest, Presence, is_uri};
use crate::table::{Ledger, Source, Store};

/// A recipe's files, as they are now.
pub struct Sources {
    pub archive: Archive,
    pub inventory: Inventory,
    pub roots: Roots,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whereabouts {
    /// It is there, or is not in the place that was asked about.
    NotGone,
    Gone,
    Doubtful(Doubt),
}

/// Why a file that is not listed may still exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    Unreachable,
    OtherRoot,
    StillAtOldRoot,
}

impl Doubt {
    /// Completes "they stay, because ...".
    pub fn reason(self) -> &'static str {
        match self {
            Self::Unreachable => "their files are in a place that cannot be looked at, as behind a link to nowhere",
            Self::OtherRoot => {
                "they were loaded under another root, or none is recorded, and no file shows that it is this archive"
            }
            Self::StillAtOldRoot => "their files are still under the root that they were loaded from",
        }
    }
}

/// The rows of one other root.
#[derive(Default)]
struct Evidence<'a> {
    rows: usize,
    /// Those whose file is under the current root, with the same path and content.
    found_here: Vec<&'a Source>,
}

impl Sources {
    /// Lists the files that matter to the steps at these positions.
    pub fn list(recipe: &Recipe, steps: &[usize], store: &Arc<Store>) -> Result<Self> {
        let archive = Archive::new(recipe.root.clone(), recipe.source_options.clone());
        let inventory = Inventory::take(recipe, steps, &archive)?;
        Ok(Self { archive, inventory, roots: Roots::new(&recipe.root, store.clone()) })
    }

    pub fn of_every_step(recipe: &Recipe, store: &Arc<Store>) -> Result<Self> {
        Self::list(recipe, &(0..recipe.steps.len()).collect::<Vec<_>>(), store)
    }

    /// Finds the other roots whose archive is at the current one now: most of their files are here, or one that is
    /// here is no longer there. `digests` has what is known of each step's files.
    pub fn learn_moves(&self, ledger: &Ledger, digests: &[Vec<Option<Digest>>]) {
        let is_here = |source: &Source| {
            self.inventory.0.iter().zip(digests).any(|(step, digests)| {
                let Some(position) = step.position_of(&source.path) else { return false };
                let fingerprint = step.files[position].file.fingerprint.as_ref();
                digests.get(position) == Some(&Some(source.digest))
                    || fingerprint.is_ok_and(|now| now.vouches_for(&source.fingerprint))
            })
        };
        let mut by_root: HashMap<&str, Evidence> = HashMap::new();
        for source in ledger.entries.values().filter_map(|entry| entry.source.as_ref()) {
            if !self.roots.is_current(source) && !self.roots.has_moved_from(root_of(source)) {
                let evidence = by_root.entry(root_of(source)).or_default();
                evidence.rows += 1;
                evidence.found_here.extend(is_here(source).then_some(source));
            }
        }
        for (root, Evidence { rows, found_here }) in &by_root {
            let Some(witness) = found_here.iter().min_by_key(|source| &source.path) else { continue };
            if *root == UNRECORDED || 2 * found_here.len() > *rows || !self.is_at_old_root(witness) {
                self.roots.note_move_from(root);
            }
        }
        for root in
            by_root.keys().filter(|root| !self.roots.has_moved_from(root) && self.roots.shares_origin_with(root))
        {
            self.roots.note_move_from(root);
        }
    }

    fn is_at_old_root(&self, source: &Source) -> bool {
        let original = self.roots.original_path(source);
        source.root.is_some() && self.can_reach(&original) && self.archive.presence(&original) == Presence::There
    }

    /// Whether a listed file at a row's stored path, or at its original one, is that row's own.
    pub fn is_of_this_archive(&self, source: &Source) -> bool {
        source.root.is_none()
            || self.roots.is_current(source)
            || self.roots.has_moved_from(root_of(source))
            || self.inventory.has_path(&self.roots.original_path(source))
    }

    /// `is_watched` says which paths are asked about.
    pub fn whereabouts(&self, source: &Source, is_watched: impl Fn(&str) -> bool) -> Whereabouts {
        let original = self.roots.original_path(source);
        if self.inventory.has_path(&source.path) || self.inventory.has_path(&original) {
            return Whereabouts::NotGone;
        }
        if self.roots.is_current(source) {
            return if is_watched(&source.path) { self.look_at(&source.path) } else { Whereabouts::NotGone };
        }
        // One root may lie inside the other.
        if source.root.is_some() && self.can_reach(&original) && is_watched(&original) {
            return self.look_at(&original);
        }
        if !is_watched(&source.path) {
            return Whereabouts::NotGone;
        }
        match (self.roots.has_moved_from(root_of(source)), self.is_at_old_root(source)) {
            (false, true) => Whereabouts::NotGone,
            (false, false) => self.unless_there(&source.path, Doubt::OtherRoot),
            (true, true) => self.unless_there(&source.path, Doubt::StillAtOldRoot),
            (true, false) => self.look_at(&source.path),
        }
    }

    /// A recipe for files on a disk has no credentials for a bucket.
    fn can_reach(&self, path: &str) -> bool {
        !is_uri(path) || is_uri(self.archive.root.as_str())
    }

    fn look_at(&self, path: &str) -> Whereabouts {
        match self.archive.presence(path) {
            Presence::There => Whereabouts::NotGone,
            Presence::Gone => Whereabouts::Gone,
            Presence::Unknown => Whereabouts::Doubtful(Doubt::Unreachable),
        }
    }

    fn unless_there(&self, path: &str, doubt: Doubt) -> Whereabouts {
        if self.archive.presence(path) == Presence::There { Whereabouts::NotGone } else { Whereabouts::Doubtful(doubt) }
    }

    /// Each step that takes a row's own file, with that file. The place that it was read from comes first.
    pub fn own_file<'a>(&'a self, source: &Source) -> Vec<(usize, &'a Listed)> {
        let taken_at = |path: &str| {
            let steps = self.inventory.0.iter().enumerate();
            let listed = steps.filter_map(|(position, step)| Some((position, step.at_path(path)?)));
            listed.filter(|(_, listed)| !listed.is_excluded).collect::<Vec<_>>()
        };
        let at_origin = taken_at(&self.roots.original_path(source));
        if at_origin.is_empty() { taken_at(&source.path) } else { at_origin }
    }
}
