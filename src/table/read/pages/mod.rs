//! Reads a variable's values straight from the pages of a data file.
//!
//! Lance's own reader rebuilds the nesting of lists value by value, which takes most of a query's time. A query only
//! needs the flat values and where each row starts. This knows the common pages of file version 2.2, and leaves all
//! others to Lance, as it does any page that seems damaged.
//!
//! A leaf field has `page`s of whole rows, which their `levels` tell apart. A page is `constant`, or else `chunked`. A
//! `chunk` has about a thousand values, is compressed by itself, and pays no heed to rows.

mod chunk;
mod chunked;
mod constant;
pub mod file;
mod levels;
mod page;

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use file::OpenFile;
use lance_file::version::ConcreteFileVersion;
use lance_table::format::Fragment;
use ndkeep_decode::tiles::Tiles;
use page::Page;
use rustc_hash::FxHashMap;

use super::snapshot::Snapshot;
use super::values::Values;
use crate::error::Result;
use crate::table::layout::Column;
use crate::table::layout::names::VALUES;
use crate::table::store::guard::guarded_work;

/// Something that the first thread to need it works out, while the others wait.
type Shared<T> = Arc<OnceLock<Option<Arc<T>>>>;

/// One fragment's open files, and what has been read of their structure. A table may have too many to keep them all.
#[derive(Default)]
pub struct Pages {
    files: Mutex<FxHashMap<String, Shared<OpenFile>>>,
    /// By the id of the leaf field.
    leaves: Mutex<FxHashMap<i32, Shared<Leaf>>>,
    /// By the column's field.
    tiles: Mutex<FxHashMap<String, Shared<Result<Option<TilesOfRows>>>>>,
}

/// For each row of a fragment, deleted or not.
type TilesOfRows = Arc<[Option<Tiles>]>;

struct Leaf {
    file: Arc<OpenFile>,
    /// Each page's rows, and the page if it is of a kind that we know.
    pages: Vec<(Range<u32>, Option<Page>)>,
}

fn once<K: Eq + std::hash::Hash, T>(
    known: &Mutex<FxHashMap<K, Shared<T>>>,
    key: K,
    make: impl FnOnce() -> Option<T>,
) -> Option<Arc<T>> {
    let shared = known.lock().expect("not poisoned").entry(key).or_default().clone();
    shared.get_or_init(|| make().map(Arc::new)).clone()
}

impl Pages {
    /// Where the tiles of a column are, if the fragment has any.
    pub(super) fn tiles(
        &self,
        snapshot: &Snapshot,
        fragment: &Fragment,
        column: &Column,
    ) -> Result<Option<TilesOfRows>> {
        let find = || {
            let rows: Vec<u32> = (0..snapshot.physical_rows(fragment)? as u32).collect();
            Ok(snapshot.tiles(fragment, &column.field, &rows)?.map(Arc::from))
        };
        Result::clone(&once(&self.tiles, column.field.clone(), || Some(find())).expect("always made"))
    }

    /// The values of these rows, which are in order. `None` leaves them to Lance.
    pub(super) fn read(
        &self,
        snapshot: &Snapshot,
        fragment: &Fragment,
        column: &Column,
        rows: &[u32],
    ) -> Option<Values> {
        let read = || {
            let lists = snapshot.dataset.schema().fields.iter().find(|field| field.name == column.field)?;
            let id = lists.child(VALUES)?.children.first()?.id;
            let leaf = once(&self.leaves, id, || self.open_leaf(snapshot, fragment, column, id))?;
            leaf.read(rows)
        };
        guarded_work(|| Ok(read())).ok().flatten()
    }

    fn open_leaf(&self, snapshot: &Snapshot, fragment: &Fragment, column: &Column, id: i32) -> Option<Leaf> {
        let stored = fragment.files.iter().find(|file| file.fields.contains(&id))?;
        let is_plain = fragment.overlays.is_empty() && stored.base_id.is_none();
        if !is_plain || stored.file_version().ok()? != ConcreteFileVersion::V2_2 {
            return None;
        }
        let position = stored.column_indices[stored.fields.iter().position(|&field| field == id)?];
        let file = once(&self.files, stored.path.clone(), || OpenFile::open(&snapshot.store, stored).ok())?;
        let mut pages = Vec::new();
        let mut first_row = 0;
        for info in file.metadata.column_infos.get(usize::try_from(position).ok()?)?.page_infos.iter() {
            let end = first_row + u32::try_from(info.num_rows).ok()?;
            pages.push((first_row..end, Page::of(info, column.kind())));
            first_row = end;
        }
        (Some(first_row as usize) == fragment.physical_rows).then_some(Leaf { file, pages })
    }
}

impl Leaf {
    fn read(&self, mut rows: &[u32]) -> Option<Values> {
        let mut values = Values::default();
        for (span, page) in &self.pages {
            let own = rows.split_off(..rows.partition_point(|&row| row < span.end))?;
            if !own.is_empty() {
                let within: Vec<usize> = own.iter().map(|row| (row - span.start) as usize).collect();
                values.push(page.as_ref()?.read(&self.file, &within)?);
            }
        }
        Some(values)
    }
}
