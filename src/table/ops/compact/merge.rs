//! Writes the one data file of a group.
//!
//! Most of its bytes are in large pages, which are copied from the group's pieces. The other leaf fields are encoded
//! again, a few at a time, into files of their own, whose pages are then copied too. So little is decoded, and never all
//! fields at once.

use std::sync::Mutex;

use arrow::array::RecordBatch;
use lance_core::datatypes::Field as LanceField;
use lance_file::version::ConcreteFileVersion;
use ndkeep_decode::dataset::SOURCE_FILE;
use rustc_hash::FxHashSet;

use super::groups::Group;
use super::pieces::{self, Rows, write_again};
use crate::error::Result;
use crate::runtime::{cores, in_parallel};
use crate::table::layout::names::{self, DIM_SIZES, GLOBALS, SOURCE};
use crate::table::read::projection::Projection;
use crate::table::read::snapshot::Snapshot;
use crate::table::write::data_file::{NewFile, Paging, file_format};
use crate::table::write::splice::{Donor, Splice, can_follow_any_page};

/// The decoded size of the fields that one thread encodes together.
const JOB_BYTES: usize = 24 << 20;
/// The decoded size of the pieces that are written at once. A single one may exceed it.
const PIECES_AT_ONCE_BYTES: usize = 128 << 20;
/// Every page slows a read. One is worth that if it has this many bytes when decoded, or a quarter as many on disk.
const WORTHY_PAGE_BYTES: usize = 1 << 20;

/// Leaf fields that are encoded together.
#[derive(Default)]
struct Job {
    leaves: FxHashSet<i32>,
    decoded_bytes: usize,
}

/// What one thread does toward the new file. No two tasks have the same leaf field.
enum Task {
    CopyPieces,
    Encode(Vec<Job>),
}

/// Writes the live rows of a group to one data file.
pub fn merge(current: &Snapshot, group: &Group) -> Result<NewFile> {
    current.store.forget_metadata();
    let live = in_parallel(&group.fragments, current.useful_readers(), |fragment| {
        current.ensure_intact(fragment)?;
        Ok((fragment, current.live_rows(fragment)?))
    })?;
    let fields = current.project(|_| true).within(&group.fragments);
    let paging = Paging::for_rows(&group.size);
    let parts = pieces::divide(current, group, &live);
    if parts.len() < 2 || !can_be_spliced(current, &fields) {
        return write_again(current, &live, &fields, paging);
    }

    let to_write = parts.iter().filter(|part| part.stored_file(current).is_none());
    let largest = to_write.map(|part| part.decoded_bytes).max().unwrap_or(0);
    let threads = (PIECES_AT_ONCE_BYTES / largest.max(1)).clamp(1, most_threads());
    let pieces = in_parallel(&parts, threads, |part| match part.stored_file(current) {
        Some(file) => Donor::stored(current, file),
        None => Donor::temporary(current, write_again(current, &part.rows, &fields, paging)?),
    })?;

    let jobs = plan_jobs(group, &fields, &pieces);
    let is_encoded: FxHashSet<i32> = jobs.iter().flat_map(|job| &job.leaves).copied().collect();
    // The large jobs are one task, so that no two of them are in memory together.
    let (large, small): (Vec<_>, Vec<_>) = jobs.into_iter().partition(|job| job.decoded_bytes > 2 * JOB_BYTES);
    let mut tasks = vec![Task::Encode(large), Task::CopyPieces];
    tasks.extend(small.into_iter().map(|job| Task::Encode(vec![job])));

    let shared = Mutex::new(Splice::create(current, fields.schema.clone())?);
    let splice = || shared.lock().expect("not poisoned");
    in_parallel(&tasks, most_threads(), |task| match task {
        Task::CopyPieces => {
            for piece in &pieces {
                splice().add_rows(piece);
                splice().copy_pages(piece, |leaf| !is_encoded.contains(&leaf))?;
            }
            read_keys(current, &live, &fields, |keys| splice().add_keys(keys))
        }
        Task::Encode(jobs) => jobs.iter().try_for_each(|job| {
            let file = Donor::temporary(current, write_again(current, &live, &fields_to_read(job, &fields), paging)?)?;
            splice().copy_pages(&file, |leaf| job.leaves.contains(&leaf))
        }),
    })?;
    shared.into_inner().expect("not poisoned").finish()
}

/// Whether each leaf field has pages of its own, which mean the same at any place of any file. Those of tiles do not.
fn can_be_spliced(current: &Snapshot, fields: &Projection) -> bool {
    let is_plain = |field: &LanceField| {
        !field.is_blob() && !field.is_packed_struct() && names::owner_of_shards(&field.name).is_none()
    };
    file_format(Some(current)) == ConcreteFileVersion::V2_2 && fields.fields.fields_pre_order().all(is_plain)
}

/// Each holds its fields in memory, and Lance encodes on further threads in any case.
fn most_threads() -> usize {
    cores().min(4)
}

/// Finds the leaf fields whose pages cannot be copied, or are too small to be worth it, and shares them out.
fn plan_jobs(group: &Group, fields: &Projection, pieces: &[Donor]) -> Vec<Job> {
    let mut jobs: Vec<Job> = Vec::new();
    for column in &fields.fields.fields {
        let leaves = sized_leaves(group, column, &mut Vec::new());
        // Other hidden columns may have nulls at any depth, which only all of their leaves together tell.
        let together = if names::is_variable(&column.name) || column.name == GLOBALS { 1 } else { leaves.len() };
        for unit in leaves.chunks(together) {
            if unit.iter().all(|&(leaf, decoded_bytes)| is_worth_copying(leaf, decoded_bytes, pieces)) {
                continue;
            }
            let decoded_bytes: usize = unit.iter().map(|(_, bytes)| bytes).sum();
            if jobs.last().is_none_or(|job| job.decoded_bytes + decoded_bytes > JOB_BYTES) {
                jobs.push(Job::default());
            }
            let job = jobs.last_mut().expect("there is one now");
            job.leaves.extend(unit.iter().map(|(leaf, _)| leaf));
            job.decoded_bytes += decoded_bytes;
        }
    }
    jobs
}

/// The id and decoded size of each leaf of a field, which is below `path`.
fn sized_leaves<'a>(group: &Group, field: &'a LanceField, path: &mut Vec<&'a str>) -> Vec<(i32, usize)> {
    path.push(&field.name);
    let leaves = match field.children.is_empty() {
        true => vec![(field.id, group.size.bytes_of_leaf(path))],
        false => field.children.iter().flat_map(|child| sized_leaves(group, child, path)).collect(),
    };
    path.pop();
    leaves
}

fn is_worth_copying(leaf: i32, decoded_bytes: usize, pieces: &[Donor]) -> bool {
    let Some(pages) = pieces.iter().map(|piece| piece.pages(leaf)).collect::<Option<Vec<_>>>() else { return false };
    let pages: Vec<_> = pages.into_iter().flatten().collect();
    let buffers = pages.iter().flat_map(|page| page.buffer_offsets_and_sizes.iter());
    let stored_bytes: usize = buffers.map(|&(_, size)| size as usize).sum();
    pages.len() <= 2 + (decoded_bytes + 4 * stored_bytes) / WORTHY_PAGE_BYTES
        && pages.into_iter().all(can_follow_any_page)
}

/// A job's leaves, and the shapes of their variables. Those tell which rows have a variable, where a leaf is missing.
fn fields_to_read(job: &Job, fields: &Projection) -> Projection {
    let own = Projection::select(&fields.fields, |_, leaf| job.leaves.contains(&leaf.id));
    let columns: FxHashSet<&str> = own.fields.fields.iter().map(|column| column.name.as_str()).collect();
    Projection::select(&fields.fields, |path, leaf| {
        job.leaves.contains(&leaf.id)
            || path.get(1) == Some(&DIM_SIZES) && names::is_variable(path[0]) && columns.contains(path[0])
    })
}

fn read_keys(
    current: &Snapshot,
    live: &[Rows],
    fields: &Projection,
    each: impl Fn(&RecordBatch) -> Result<()>,
) -> Result<()> {
    let keys = Projection::select(&fields.fields, |path, _| path[0] == SOURCE || path == [GLOBALS, SOURCE_FILE]);
    live.iter().try_for_each(|(fragment, rows)| current.read(fragment, &keys, rows, |_, batch| each(&batch)))
}
