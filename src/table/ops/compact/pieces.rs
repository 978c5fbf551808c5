//! Divides a group into pieces: data files that have, one after the other, just the group's live rows.
//!
//! A sound fragment of some size is a piece as it is. The rows of the others are written again.

use lance_file::version::ConcreteFileVersion;
use lance_table::format::{DataFile, Fragment};

use super::groups::Group;
use crate::error::Result;
use crate::table::read::projection::Projection;
use crate::table::read::snapshot::Snapshot;
use crate::table::read::tiles;
use crate::table::write::data_file::{FileDraft, NewFile, Paging, file_format};

/// The decoded size up to which small fragments are joined, and into which large ones are cut.
const PIECE_BYTES: usize = 32 << 20;

/// Some rows of a fragment, in order.
pub type Rows<'a> = (&'a Fragment, Vec<u32>);

/// The rows that are to be one piece.
pub struct Part<'a> {
    pub rows: Vec<Rows<'a>>,
    pub decoded_bytes: usize,
}

impl Part<'_> {
    /// The data file that has exactly these rows, if its pages can be copied.
    pub fn stored_file(&self, current: &Snapshot) -> Option<&DataFile> {
        match &self.rows[..] {
            [(fragment, _)] => file_to_copy(current, fragment),
            _ => None,
        }
    }
}

/// A fragment's data file, if it has only one, which we have written, and no deleted rows.
fn file_to_copy<'a>(current: &Snapshot, fragment: &'a Fragment) -> Option<&'a DataFile> {
    let [file] = &fragment.files[..] else { return None };
    let is_whole = fragment.deletion_file.is_none() && fragment.overlays.is_empty();
    let is_ours = file.base_id.is_none() && current.is_long_text_known(fragment);
    (is_whole && is_ours && file.file_version().ok() == Some(ConcreteFileVersion::V2_2)).then_some(file)
}

/// Divides the live rows of a group, which are given for each of its fragments.
pub fn divide<'a>(current: &Snapshot, group: &Group, live: &[Rows<'a>]) -> Vec<Part<'a>> {
    let mut parts: Vec<Part> = Vec::new();
    for (&(fragment, ref rows), &decoded_bytes) in live.iter().zip(&group.decoded_bytes) {
        if let Some(last) = parts.last_mut().filter(|last| last.decoded_bytes + decoded_bytes <= PIECE_BYTES) {
            last.rows.push((fragment, rows.clone()));
            last.decoded_bytes += decoded_bytes;
        } else if decoded_bytes < 2 * PIECE_BYTES || file_to_copy(current, fragment).is_some() {
            parts.push(Part { rows: vec![(fragment, rows.clone())], decoded_bytes });
        } else {
            let length = rows.len().div_ceil(decoded_bytes / PIECE_BYTES).max(1);
            parts.extend(rows.chunks(length).map(|cut| Part {
                rows: vec![(fragment, cut.to_vec())],
                decoded_bytes: decoded_bytes / rows.len() * cut.len(),
            }));
        }
    }
    parts
}

/// Decodes these fields of these rows, and writes them to a new file. Tiles are copied, and not decoded.
pub fn write_again(current: &Snapshot, rows: &[Rows], fields: &Projection, paging: Paging) -> Result<NewFile> {
    let fields = fields.within(rows.iter().map(|(fragment, _)| *fragment));
    let mut draft = FileDraft::create(&current.store, fields.schema.clone(), file_format(Some(current)), paging)?;
    for (fragment, rows) in rows {
        current.read(fragment, &fields, rows, |_, batch| {
            draft.write(&batch, |column| tiles::shards(&batch, column, &current.shard_files(fragment)))
        })?;
    }
    draft.finish()
}
