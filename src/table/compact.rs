//! Merges small fragments and drops deleted rows. No row changes, but rewritten rows move to the table's end.

use lance_table::format::Fragment;
use serde::{Deserialize, Serialize};

use super::commit::replacement;
use super::data_file::{FileDraft, NewFile, file_version, offering};
use super::{Note, Snapshot, Table};
use crate::error::Result;
use crate::runtime::block_on;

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

fn deleted_rows(fragment: &Fragment) -> usize {
    fragment.deletion_file.as_ref().map_or(0, |file| file.num_deleted_rows.unwrap_or(1))
}

impl Table {
    pub(super) fn bytes_on_disk(&self, fragment: &Fragment) -> Result<u64> {
        let size = |file: &lance_table::format::DataFile| match file.file_size_bytes.get() {
            Some(size) => Ok(size.get()),
            None => Ok(block_on(self.store.objects.size(&self.store.path(&format!("data/{}", file.path))))?),
        };
        fragment.files.iter().map(size).sum()
    }

    /// The fragments to merge. One of half the target or more is left alone, so that a daily run rewrites little.
    fn compaction_groups(&self, options: CompactOptions) -> Result<Vec<Vec<Fragment>>> {
        let mut groups: Vec<(Vec<Fragment>, u64, bool)> = Vec::new();
        for fragment in self.current.iter().flat_map(Snapshot::fragments) {
            let deleted = deleted_rows(fragment) as f64 / fragment.physical_rows.unwrap_or(1).max(1) as f64;
            let is_wasteful = deleted > 0.0 && deleted >= options.deleted_fraction;
            let bytes = (self.bytes_on_disk(fragment)? as f64 * (1.0 - deleted)) as u64;
            if !is_wasteful && bytes >= options.target_bytes / 2 {
                continue;
            }
            match groups.last_mut() {
                Some((group, sum, any_wasteful)) if *sum + bytes <= options.target_bytes => {
                    group.push(fragment.clone());
                    (*sum, *any_wasteful) = (*sum + bytes, *any_wasteful || is_wasteful);
                }
                _ => groups.push((vec![fragment.clone()], bytes, is_wasteful)),
            }
        }
        Ok(groups
            .into_iter()
            .filter(|(group, _, any_wasteful)| group.len() > 1 || *any_wasteful)
            .map(|(group, ..)| group)
            .collect())
    }

    pub fn plan_compaction(&self, options: CompactOptions) -> Result<Compacted> {
        let mut planned = Compacted::default();
        planned.count(self.compaction_groups(options)?.iter());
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
                    merged.push((group, file));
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

    fn merge(&self, current: &Snapshot, group: &[Fragment]) -> Result<NewFile> {
        let projection = current.project(|_| true).within(group);
        let mut draft = FileDraft::create(&self.store, projection.schema.clone(), file_version(Some(current)))?;
        for fragment in group {
            current.read(fragment, &projection, &current.live_rows(fragment)?, |_, batch| draft.write(&batch))?;
        }
        draft.finish()
    }
}
