//! The kinds of page that we can read, and what they share.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, DictionaryArray, Int32Array};
use arrow::datatypes::DataType;
use lance_encoding::decoder::{PageEncoding, PageInfo};
use lance_encoding::format::metadata::page_layout::Layout;

use super::chunked::ChunkedPage;
use super::constant::ConstantPage;
use super::file::OpenFile;
use crate::table::read::values::Piece;

pub enum Page {
    Chunked(Box<ChunkedPage>),
    Constant(ConstantPage),
}

impl Page {
    /// `None` for a page of another kind, or with values of a type that we do not write.
    pub fn of(info: &PageInfo, kind: &DataType) -> Option<Self> {
        let PageEncoding::Structural(page) = &info.encoding else { return None };
        if !kind.is_primitive() && *kind != DataType::Utf8 {
            return None;
        }
        let buffers: Vec<_> = info.buffer_offsets_and_sizes.iter().map(|&(start, size)| start..start + size).collect();
        match page.layout.as_ref()? {
            Layout::MiniBlockLayout(layout) => ChunkedPage::of(layout, buffers, kind).map(Box::new).map(Self::Chunked),
            Layout::ConstantLayout(layout) => {
                ConstantPage::of(layout, &buffers, info.num_rows as usize, kind).map(Self::Constant)
            }
            _ => None,
        }
    }

    /// The values of these rows of the page, which are in order. `None` if the page seems damaged.
    pub fn read(&self, file: &OpenFile, rows: &[usize]) -> Option<Piece> {
        match self {
            Self::Chunked(page) => page.read(file, rows),
            Self::Constant(page) => page.read(file, rows),
        }
    }
}

/// The values that these keys stand for. Text stays in its dictionary, since a query may need little of it.
pub fn look_up(keys: Int32Array, dictionary: &ArrayRef) -> Option<ArrayRef> {
    match dictionary.data_type() {
        DataType::Utf8 => Some(Arc::new(DictionaryArray::try_new(keys, dictionary.clone()).ok()?)),
        _ => arrow::compute::take(dictionary, &keys, None).ok(),
    }
}
