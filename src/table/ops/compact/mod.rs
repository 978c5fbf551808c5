//! Merges small fragments and drops deleted rows. No row changes, but rewritten rows move to the table's end.
//!
//! `groups` chooses the fragments that become one. `merge` writes the file of a group, mostly by copying the pages of its
//! `pieces`.

mod groups;
mod merge;
mod pieces;

use groups::{Group, choose_groups, deleted_rows};
use merge::merge;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::memory::Frugality;
use crate::table::layout::note::Note;
use crate::table::write::commit::update_operation;
use crate::table::write::data_file::{NewFile, commit_files};
use crate::table::write::handle::{Attempt, Table};

/// Which fragments a compaction rewrites.
#[derive(Clone, Copy, Debug)]
pub struct CompactOptions {
    /// The size on disk that merged fragments may reach.
    pub target_bytes: u64,
    /// A fragment with this share of its rows deleted is rewritten, whatever its size.
    pub deleted_fraction: f64,
}

impl Default for CompactOptions {
    fn default() -> Self {
        Self { target_bytes: 128 << 20, deleted_fraction: 0.1 }
    }
}

/// The figures of a compaction, as a report has them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Compacted {
    pub fragments_removed: usize,
    pub fragments_added: usize,
    pub deleted_rows_dropped: usize,
}

/// The groups of fragments that are to become one each.
pub struct CompactionPlan {
    options: CompactOptions,
    groups: Vec<Group>,
    /// The version that the groups were chosen from.
    version: Option<u64>,
}

/// A group whose new data file has been written.
struct Merged {
    group: Group,
    file: NewFile,
}

impl Compacted {
    fn count(&mut self, group: &Group) {
        self.fragments_removed += group.fragments.len();
        self.fragments_added += 1;
        self.deleted_rows_dropped += group.fragments.iter().map(deleted_rows).sum::<usize>();
    }
}

impl CompactionPlan {
    /// What carrying it out would do, if the merged fragments need no further merging.
    pub fn estimate(&self) -> Compacted {
        let mut compacted = Compacted::default();
        for group in &self.groups {
            compacted.count(group);
        }
        compacted
    }
}

impl Table {
    /// Chooses the fragments to merge. One of half the target or more is left alone, so that a daily run rewrites
    /// little.
    pub fn plan_compaction(&self, options: CompactOptions) -> Result<CompactionPlan> {
        let _frugality = Frugality::begin();
        let groups = match &self.current {
            Some(current) => choose_groups(current, options)?,
            None => Vec::new(),
        };
        Ok(CompactionPlan { options, groups, version: self.version() })
    }

    /// Carries out a plan, and then plans again until nothing is left to merge. So a second call makes no version.
    pub fn compact(&mut self, mut plan: CompactionPlan, note: &Note) -> Result<Compacted> {
        let _frugality = Frugality::begin();
        let mut total = Compacted::default();
        loop {
            let mut merged = Vec::new();
            self.retrying(|table| table.try_compaction(&mut plan, &mut merged, note))?;
            if merged.is_empty() {
                return Ok(total);
            }
            for Merged { group, .. } in &merged {
                total.count(group);
            }
        }
    }

    /// Makes one attempt. `merged` has the files that it has written, and keeps them for the next after a lost race.
    fn try_compaction(&mut self, plan: &mut CompactionPlan, merged: &mut Vec<Merged>, note: &Note) -> Result<Attempt> {
        let Some(current) = self.current.clone() else { return Ok(Attempt::Done(())) };
        // What was merged before a lost race is still good if its fragments are as they were.
        merged.retain(|merged| merged.group.fragments.iter().all(|fragment| current.fragments().contains(fragment)));
        if merged.is_empty() {
            if plan.version != self.version() {
                *plan = self.plan_compaction(plan.options)?;
            }
            for group in &plan.groups {
                merged.push(Merged { file: merge(&current, group)?, group: group.clone() });
            }
        }
        if merged.is_empty() {
            return Ok(Attempt::Done(()));
        }

        let mut removed = Vec::new();
        let mut added = Vec::new();
        for Merged { group, file } in merged.iter() {
            removed.extend(group.fragments.iter().map(|fragment| fragment.id));
            added.push(file.to_fragment(current.dataset.schema())?);
        }
        let note = note.with_counts([("fragments_removed", removed.len()), ("fragments_added", added.len())]);
        let files = merged.iter_mut().map(|merged| &mut merged.file);
        commit_files(files, || self.commit(update_operation(removed, Vec::new(), added), &note))
    }
}
