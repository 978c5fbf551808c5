//! Makes a data file from the pages of others, without decoding them.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lance_core::datatypes::Schema as LanceSchema;
use lance_encoding::decoder::{ColumnInfo, PageEncoding, PageInfo};
use lance_encoding::format::metadata::RepDefLayer;
use lance_encoding::format::metadata::page_layout::Layout;
use lance_encoding::format::pb::ColumnEncoding;
use lance_table::format::DataFile;
use rustc_hash::FxHashMap;

use super::data_file::{FileDraft, NewFile, file_format};
use crate::error::{Error, Result};
use crate::runtime::{block_on, check_interrupt};
use crate::table::layout::long_text::Stretch;
use crate::table::read::pages::file::OpenFile;
use crate::table::read::snapshot::Snapshot;

/// How much is fetched with one request, unless a single page is larger.
const FETCH_BYTES: u64 = 16 << 20;

/// A data file whose pages are copied.
pub struct Donor {
    name: String,
    open: OpenFile,
    /// The position of each leaf field's column, by the field's id in the table.
    columns: FxHashMap<i32, usize>,
    long_text: Vec<Stretch>,
    /// Keeps a file that no version has from being removed.
    _temporary: Option<NewFile>,
}

/// A data file that is being put together.
pub struct Splice {
    draft: FileDraft,
    /// As those of a [`Donor`].
    positions: FxHashMap<i32, usize>,
    /// The columns that have pages so far, by their position.
    columns: BTreeMap<usize, (ColumnEncoding, Vec<PageInfo>)>,
}

fn positions_of_leaves(file: &DataFile) -> FxHashMap<i32, usize> {
    let positions = file.fields.iter().zip(file.column_indices.iter());
    positions.filter_map(|(&field, &position)| Some((field, usize::try_from(position).ok()?))).collect()
}

/// Whether Lance can read across this page and any other. It fails where only one has nulls or gaps above the values.
pub fn can_follow_any_page(page: &PageInfo) -> bool {
    let PageEncoding::Structural(page) = &page.encoding else { return false };
    let layers = match &page.layout {
        Some(Layout::MiniBlockLayout(layout)) => &layout.layers,
        Some(Layout::FullZipLayout(layout)) => &layout.layers,
        Some(Layout::ConstantLayout(layout)) => &layout.layers,
        _ => return false,
    };
    let full = [RepDefLayer::RepdefAllValidItem as i32, RepDefLayer::RepdefAllValidList as i32];
    layers.iter().skip(1).all(|layer| full.contains(layer))
}

impl Donor {
    /// Opens a file of this version.
    pub fn stored(table: &Snapshot, file: &DataFile) -> Result<Self> {
        let name = format!("data/{}", file.path);
        let open = OpenFile::open(&table.store, file)
            .map_err(|error| Error::from(error).context(format_args!("{name} cannot be read")))?;
        let long_text = table.records().get(&name).map_or_else(Vec::new, |record| record.long_text.clone());
        Ok(Self { name, open, columns: positions_of_leaves(file), long_text, _temporary: None })
    }

    /// Opens a new file, which is removed when this is dropped.
    pub fn temporary(table: &Snapshot, file: NewFile) -> Result<Self> {
        let donor = Self::stored(table, &file.bind(table.dataset.schema())?)?;
        Ok(Self { long_text: file.long_text.clone(), _temporary: Some(file), ..donor })
    }

    /// The pages of a leaf field, if the file has it.
    pub fn pages(&self, leaf: i32) -> Option<&[PageInfo]> {
        Some(&self.column(leaf)?.page_infos)
    }

    fn column(&self, leaf: i32) -> Option<&ColumnInfo> {
        Some(self.open.metadata.column_infos.get(*self.columns.get(&leaf)?)?)
    }
}

impl Splice {
    /// Starts a data file with these fields of a table.
    pub fn create(table: &Snapshot, schema: SchemaRef) -> Result<Self> {
        let draft = FileDraft::without_encoders(&table.store, schema, file_format(Some(table)))?;
        let positions = positions_of_leaves(&draft.file.bind(table.dataset.schema())?);
        Ok(Self { draft, positions, columns: BTreeMap::new() })
    }

    /// Counts a donor's rows as the next ones. Each leaf field must get pages for all rows before the end.
    pub fn add_rows(&mut self, donor: &Donor) {
        let rows = donor.open.metadata.num_rows as usize;
        self.draft.file.rows += rows;
        self.draft.long_text.add_measured(&donor.long_text, rows);
    }

    /// Takes the keys of the next rows, for the file's spare.
    pub fn add_keys(&mut self, batch: &RecordBatch) -> Result<()> {
        self.draft.keys.add(batch)
    }

    /// Appends a donor's pages to each leaf field that `is_wanted`.
    pub fn copy_pages(&mut self, donor: &Donor, is_wanted: impl Fn(i32) -> bool) -> Result<()> {
        let wanted = self.positions.iter().filter(|(leaf, _)| is_wanted(**leaf));
        let columns: Vec<_> = wanted.filter_map(|(&leaf, &position)| Some((position, donor.column(leaf)?))).collect();
        let pages = columns.iter().flat_map(|(_, column)| column.page_infos.iter());
        let moved =
            self.copy_buffers(donor, pages.flat_map(|page| page.buffer_offsets_and_sizes.to_vec()).collect())?;

        for (position, column) in columns {
            let (_, pages) = self.columns.entry(position).or_insert_with(|| (column.encoding.clone(), Vec::new()));
            for page in column.page_infos.iter() {
                pages.push(PageInfo {
                    num_rows: page.num_rows,
                    // A page's priority is its first row.
                    priority: pages.last().map_or(0, |last| last.priority + last.num_rows),
                    encoding: page.encoding.clone(),
                    buffer_offsets_and_sizes: page.buffer_offsets_and_sizes.iter().map(|old| moved[old]).collect(),
                });
            }
        }
        Ok(())
    }

    /// Copies buffers, each given by its offset and size, and tells where each now is.
    fn copy_buffers(
        &mut self,
        donor: &Donor,
        mut buffers: Vec<(u64, u64)>,
    ) -> Result<FxHashMap<(u64, u64), (u64, u64)>> {
        buffers.sort_unstable();
        let mut moved = FxHashMap::default();
        let mut rest = &buffers[..];
        while let Some(&(first, _)) = rest.first() {
            check_interrupt()?;
            let count = rest.iter().take_while(|(start, size)| start + size - first <= FETCH_BYTES).count();
            let next = rest.split_off(..count.max(1)).expect("there are as many");
            let fetched = donor.open.fetch(next.iter().map(|&(start, size)| start..start + size).collect());
            let fetched = fetched.ok_or_else(|| {
                Error::stopped(format!("{} cannot be read", donor.name)).hint("try again, and then `ndkeep verify`")
            })?;
            for (buffer, bytes) in next.iter().zip(fetched) {
                moved.insert(*buffer, block_on(self.draft.writer.write_external_buffer(&bytes))?);
            }
        }
        Ok(moved)
    }

    /// Completes the file, as [`FileDraft::finish`] does.
    pub fn finish(mut self) -> Result<NewFile> {
        let rows = self.draft.file.rows as u64;
        assert_eq!(self.columns.len(), self.positions.len(), "each leaf field has a column");
        let mut columns = Vec::new();
        for (position, (encoding, pages)) in self.columns {
            assert_eq!(pages.iter().map(|page| page.num_rows).sum::<u64>(), rows, "each column has every row");
            columns.push(Arc::new(ColumnInfo::new(position as u32, pages.into(), Vec::new(), encoding)));
        }
        self.draft.align()?;
        let schema = LanceSchema::try_from(self.draft.file.schema.as_ref())?;
        self.draft.writer.initialize_with_external_columns(schema, &columns, rows)?;
        self.draft.finish()
    }
}
