//! Chooses the fragments that a compaction merges.

use lance_table::format::Fragment;
use rustc_hash::FxHashSet;

use super::CompactOptions;
use crate::error::Result;
use crate::runtime::in_parallel;
use crate::table::read::sizes::DecodedSize;
use crate::table::read::snapshot::Snapshot;

/// Fragments that become one.
#[derive(Clone)]
pub struct Group {
    pub fragments: Vec<Fragment>,
    /// About what each takes in memory.
    pub decoded_bytes: Vec<usize>,
    pub size: DecodedSize,
    /// What their live rows take on disk.
    bytes: u64,
    /// Whether it has several fragments, or one with many deleted rows.
    is_worth_writing: bool,
}

/// A fragment that is small, or has many deleted rows.
struct Candidate<'a> {
    fragment: &'a Fragment,
    size: DecodedSize,
    /// What its live rows take on disk.
    bytes: u64,
    is_wasteful: bool,
}

/// How many of a fragment's rows are deleted.
pub fn deleted_rows(fragment: &Fragment) -> usize {
    fragment.deletion_file.as_ref().map_or(0, |file| file.num_deleted_rows.unwrap_or(1))
}

/// The groups that are worth writing, in table order.
pub fn choose_groups(current: &Snapshot, options: CompactOptions) -> Result<Vec<Group>> {
    let mut candidates = candidates(current, options)?;
    let fragments = candidates.iter().map(|candidate| candidate.fragment);
    let mut unmeasured: FxHashSet<u64> =
        fragments.filter(|fragment| !current.is_long_text_known(fragment)).map(|fragment| fragment.id).collect();
    // Measuring long text means reading it, so it is done only for fragments that would be merged otherwise. What
    // it finds may change the groups.
    loop {
        let groups = join_neighbours(&candidates, options.target_bytes);
        let grouped: FxHashSet<u64> =
            groups.iter().flat_map(|group| &group.fragments).map(|fragment| fragment.id).collect();
        if grouped.is_disjoint(&unmeasured) {
            return Ok(groups);
        }
        for Candidate { fragment, size, .. } in &mut candidates {
            if grouped.contains(&fragment.id) && unmeasured.remove(&fragment.id) {
                size.long_text_bytes = current.measure_long_text(fragment)?;
            }
        }
    }
}

fn candidates(current: &Snapshot, options: CompactOptions) -> Result<Vec<Candidate<'_>>> {
    let mut candidates = Vec::new();
    for fragment in current.fragments() {
        let deleted = deleted_rows(fragment) as f64 / fragment.physical_rows.unwrap_or(1).max(1) as f64;
        let is_wasteful = deleted > 0.0 && deleted >= options.deleted_fraction;
        let bytes = (current.bytes_on_disk(fragment)? as f64 * (1.0 - deleted)) as u64;
        if is_wasteful || bytes < options.target_bytes / 2 {
            candidates.push(Candidate { fragment, size: DecodedSize::default(), bytes, is_wasteful });
        }
    }
    // The usual case of an idle run, which then reads no shapes.
    if matches!(candidates[..], [] | [Candidate { is_wasteful: false, .. }]) {
        return Ok(Vec::new());
    }
    let everything = current.project(|_| true);
    in_parallel(&candidates, current.useful_readers(), |candidate| {
        let size = current.decoded_size(candidate.fragment, &everything, &current.live_rows(candidate.fragment)?)?;
        current.store.forget_metadata();
        Ok(Candidate { size, ..*candidate })
    })
}

/// Joins neighbours for as long as they fit one file, and keeps the groups that are worth writing.
fn join_neighbours(candidates: &[Candidate], target_bytes: u64) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    for &Candidate { fragment, ref size, bytes, is_wasteful } in candidates {
        if let Some(group) = groups.last_mut().filter(|group| group.bytes + bytes <= target_bytes)
            && let joined = group.size.clone().join(size)
            && joined.fits_one_file()
        {
            group.fragments.push(fragment.clone());
            group.decoded_bytes.push(size.bytes());
            group.size = joined;
            group.bytes += bytes;
            group.is_worth_writing = true;
        } else {
            groups.push(Group {
                fragments: vec![fragment.clone()],
                decoded_bytes: vec![size.bytes()],
                size: size.clone(),
                bytes,
                is_worth_writing: is_wasteful,
            });
        }
    }
    groups.retain(|group| group.is_worth_writing);
    groups
}
