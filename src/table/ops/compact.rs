//! Merges small fragments and drops deleted rows. No row changes, but rewritten rows move to the table's end.

use lance_table::format::Fragment;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::runtime::{block_on, check_interrupt};
use crate::table::read::sizes::Census;
use crate::table::read::snapshot::Snapshot;
use crate::table::write::commit::{Note, replacement};
use crate::table::write::data_file::{FileDraft, NewFile, file_version, offering};
use crate::table::write::handle::Table;

#[derive(Clone, Copy, Debug)]
pub struct CompactOptions {
    pub target_bytes: u64,
    pub deleted_fraction: f64,
}

impl Default for CompactOptions {
    fn default() -> Self {
        Self { target_bytes: 128 << 20, deleted_fraction: 0.1 }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Compacted {
    pub fragments_removed: usize,
    pub fragments_added: usize,
    pub deleted_rows_dropped: usize,
}

impl Compacted {
    fn count<'a>(&mut self, groups: impl Iterator<Item = &'a Vec<Fragment>>) {
        for group in groups {
            self.fragments_removed += group.len();
            self.fragments_added += 1;
            self.deleted_rows_dropped += group.iter().map(deleted_rows).sum::<usize>();
        }
    }
}

/// Fragments that become one.
#[derive(Clone)]
struct Group {
    fragments: Vec<Fragment>,
    bytes: u64,
    census: Census,
    is_worthwhile: bool,
}

fn deleted_rows(fragment: &Fragment) -> usize {
    fragment.deletion_file.as_ref().map_or(0, |file| file.num_deleted_rows.unwrap_or(1))
}

/// Joins neighbours for as long as they fit one file, and keeps the groups that are worth writing.
fn join(singles: &[Group], target_bytes: u64) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    for single in singles {
        if let Some(group) = groups.last_mut().filter(|group| group.bytes + single.bytes <= target_bytes)
            && let joined = group.census.clone().join(&single.census)
            && joined.fits_one_file()
        {
            group.fragments.extend_from_slice(&single.fragments);
            group.bytes += single.bytes;
            group.census = joined;
            group.is_worthwhile = true;
        } else {
            groups.push(single.clone());
        }
    }
    groups.retain(|group| group.is_worthwhile);
    groups
}

impl Snapshot {
    pub(in crate::table) fn bytes_on_disk(&self, fragment: &Fragment) -> Result<u64> {
        let size = |file: &lance_table::format::DataFile| match file.file_size_bytes.get() {
            Some(size) => Ok(size.get()),
            None => Ok(block_on(self.store.objects.size(&self.store.path(&format!("data/{}", file.path))))?),
        };
        fragment.files.iter().map(size).sum()
    }
}

impl Table {
    /// The fragments to merge. One of half the target or more is left alone, so that a daily run rewrites little.
    fn compaction_groups(&self, options: CompactOptions) -> Result<Vec<Group>> {
        let Some(current) = &self.current else { return Ok(Vec::new()) };
        let mut candidates = Vec::new();
        for fragment in current.fragments() {
            let deleted = deleted_rows(fragment) as f64 / fragment.physical_rows.unwrap_or(1).max(1) as f64;
            let is_wasteful = deleted > 0.0 && deleted >= options.deleted_fraction;
            let bytes = (current.bytes_on_disk(fragment)? as f64 * (1.0 - deleted)) as u64;
            if is_wasteful || bytes < options.target_bytes / 2 {
                candidates.push((fragment, bytes, is_wasteful));
            }
        }
        if matches!(candidates[..], [] | [(_, _, false)]) {
            return Ok(Vec::new());
        }
        let everything = current.project(|_| true);
        let mut singles = Vec::new();
        for (fragment, bytes, is_wasteful) in candidates {
            check_interrupt()?;
            let census = current.census(fragment, &everything, &current.live_rows(fragment)?)?;
            singles.push(Group { fragments: vec![fragment.clone()], bytes, census, is_worthwhile: is_wasteful });
        }
        // Measuring means reading, so it is done only for fragments that would be merged otherwise.
        let mut is_measured: Vec<bool> =
            singles.iter().map(|one| current.is_long_text_known(&one.fragments[0])).collect();
        loop {
            let groups = join(&singles, options.target_bytes);
            let merged = groups.iter().flat_map(|group| &group.fragments);
            let merged: FxHashSet<u64> = merged.map(|fragment| fragment.id).collect();
            let mut has_measured = false;
            for (single, is_measured) in singles.iter_mut().zip(&mut is_measured) {
                if !*is_measured && merged.contains(&single.fragments[0].id) {
                    single.census.long_text_bytes = current.measure_long_text(&single.fragments[0])?;
                    *is_measured = true;
                    has_measured = true;
                }
            }
            if !has_measured {
                return Ok(groups);
            }
        }
    }

    pub fn plan_compaction(&self, options: CompactOptions) -> Result<Compacted> {
        let mut planned = Compacted::default();
        planned.count(self.compaction_groups(options)?.iter().map(|group| &group.fragments));
        Ok(planned)
    }

    /// Goes on until nothing is left to merge, so that a second call makes no version.
    pub fn compact(&mut self, options: CompactOptions, note: &Note) -> Result<Compacted> {
        let mut total = Compacted::default();
        let mut merged: Vec<(Vec<Fragment>, NewFile)> = Vec::new();
        let mut round = |table: &mut Self| {
            let Some(current) = table.current.clone() else { return Ok(Some(false)) };
            // What was merged before a lost race is still good if its fragments are as they were.
            merged.retain(|(group, _)| group.iter().all(|fragment| current.fragments().contains(fragment)));
            if merged.is_empty() {
                for group in table.compaction_groups(options)? {
                    let file = table.merge(&current, &group)?;
                    merged.push((group.fragments, file));
                }
            }
            if merged.is_empty() {
                return Ok(Some(false));
            }
            let removed: Vec<u64> = merged.iter().flat_map(|(group, _)| group).map(|fragment| fragment.id).collect();
            let added = merged
                .iter()
                .map(|(_, file)| file.to_fragment(current.dataset.schema()))
                .collect::<Result<Vec<_>>>()?;
            let note = note.counting([("fragments_removed", removed.len()), ("fragments_added", added.len())]);
            let files = merged.iter_mut().map(|(_, file)| file);
            let committed = offering(files, || table.commit(replacement(removed, Vec::new(), added), &note))?;
            if committed {
                total.count(std::mem::take(&mut merged).iter().map(|(group, _)| group));
            }
            Ok(committed.then_some(true))
        };
        while self.retrying(&mut round)? {}
        Ok(total)
    }

    fn merge(&self, current: &Snapshot, group: &Group) -> Result<NewFile> {
        let projection = current.project(|_| true).within(&group.fragments);
        let mut draft = FileDraft::create(
            &self.store,
            projection.schema.clone(),
            file_version(Some(current)),
            group.census.paging(),
        )?;
        for fragment in &group.fragments {
            current.ensure_intact(fragment)?;
            current.read(fragment, &projection, &current.live_rows(fragment)?, |_, batch| draft.write(&batch))?;
        }
        draft.finish()
    }
}
