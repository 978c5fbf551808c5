//! Merges small fragments and drops deleted rows. No row changes, but rewritten rows move to the table's end.

use lance_table::format::Fragment;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::runtime::check_interrupt;
use crate::table::layout::note::Note;
use crate::table::read::sizes::DecodedSize;
use crate::table::read::snapshot::Snapshot;
use crate::table::read::tiles;
use crate::table::write::commit::update_operation;
use crate::table::write::data_file::{FileDraft, NewFile, Paging, commit_files, file_format};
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

/// Fragments that become one.
#[derive(Clone)]
struct Group {
    fragments: Vec<Fragment>,
    /// What their live rows take on disk.
    bytes: u64,
    size: DecodedSize,
    /// Whether it has several fragments, or one with many deleted rows.
    is_worth_writing: bool,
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
        let groups = match &self.current {
            Some(current) => choose_groups(current, options)?,
            None => Vec::new(),
        };
        Ok(CompactionPlan { options, groups, version: self.version() })
    }

    /// Carries out a plan, and then plans again until nothing is left to merge. So a second call makes no version.
    pub fn compact(&mut self, mut plan: CompactionPlan, note: &Note) -> Result<Compacted> {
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

fn deleted_rows(fragment: &Fragment) -> usize {
    fragment.deletion_file.as_ref().map_or(0, |file| file.num_deleted_rows.unwrap_or(1))
}

fn choose_groups(current: &Snapshot, options: CompactOptions) -> Result<Vec<Group>> {
    let mut singles = candidates(current, options)?;
    let mut unmeasured: FxHashSet<u64> = FxHashSet::default();
    for fragment in singles.iter().flat_map(|single| &single.fragments) {
        if !current.is_long_text_known(fragment) {
            unmeasured.insert(fragment.id);
        }
    }
    // Measuring long text means reading it, so it is done only for fragments that would be merged otherwise. What
    // it finds may change the groups.
    loop {
        let groups = join_neighbours(&singles, options.target_bytes);
        let grouped: FxHashSet<u64> =
            groups.iter().flat_map(|group| &group.fragments).map(|fragment| fragment.id).collect();
        if grouped.is_disjoint(&unmeasured) {
            return Ok(groups);
        }
        for single in &mut singles {
            let fragment = &single.fragments[0];
            if grouped.contains(&fragment.id) && unmeasured.remove(&fragment.id) {
                single.size.long_text_bytes = current.measure_long_text(fragment)?;
            }
        }
    }
}

/// A group of one for each fragment that is small, or has many deleted rows.
fn candidates(current: &Snapshot, options: CompactOptions) -> Result<Vec<Group>> {
    let mut singles = Vec::new();
    for fragment in current.fragments() {
        let deleted = deleted_rows(fragment) as f64 / fragment.physical_rows.unwrap_or(1).max(1) as f64;
        let is_wasteful = deleted > 0.0 && deleted >= options.deleted_fraction;
        let bytes = (current.bytes_on_disk(fragment)? as f64 * (1.0 - deleted)) as u64;
        if is_wasteful || bytes < options.target_bytes / 2 {
            let fragments = vec![fragment.clone()];
            singles.push(Group { fragments, bytes, size: DecodedSize::default(), is_worth_writing: is_wasteful });
        }
    }
    // The usual case of an idle run, which then reads no shapes.
    if matches!(singles[..], [] | [Group { is_worth_writing: false, .. }]) {
        return Ok(Vec::new());
    }
    let everything = current.project(|_| true);
    for single in &mut singles {
        check_interrupt()?;
        let fragment = &single.fragments[0];
        single.size = current.decoded_size(fragment, &everything, &current.live_rows(fragment)?)?;
    }
    Ok(singles)
}

/// Joins neighbours for as long as they fit one file, and keeps the groups that are worth writing.
fn join_neighbours(singles: &[Group], target_bytes: u64) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    for single in singles {
        if let Some(group) = groups.last_mut().filter(|group| group.bytes + single.bytes <= target_bytes)
            && let joined = group.size.clone().join(&single.size)
            && joined.fits_one_file()
        {
            group.fragments.extend_from_slice(&single.fragments);
            group.bytes += single.bytes;
            group.size = joined;
            group.is_worth_writing = true;
        } else {
            groups.push(single.clone());
        }
    }
    groups.retain(|group| group.is_worth_writing);
    groups
}

/// Writes the live rows of a group to one data file. Their tiles are copied, and not decoded.
fn merge(current: &Snapshot, group: &Group) -> Result<NewFile> {
    let projection = current.project(|_| true).within(&group.fragments);
    let paging = Paging::for_rows(&group.size);
    let mut draft = FileDraft::create(&current.store, projection.schema.clone(), file_format(Some(current)), paging)?;
    for fragment in &group.fragments {
        current.ensure_intact(fragment)?;
        current.read(fragment, &projection, &current.live_rows(fragment)?, |_, batch| {
            draft.write(&batch, |column| tiles::shards(&batch, column, &current.shard_files(fragment)))
        })?;
    }
    draft.finish()
}
