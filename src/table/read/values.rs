//! The values and the shapes that one column has in some rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, Int32Array, ListArray, StringArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, UInt32Type};

use crate::error::Result;
use crate::table::layout::names::{DIM_NAMES, DIM_SIZES};

/// The values of several rows in one array.
pub struct Values {
    /// It may have values that belong to no row. Text may be in a dictionary, or have 64-bit offsets.
    pub flat: ArrayRef,
    /// Where each row's values are. A row without the variable has none.
    pub ranges: Vec<Range<usize>>,
}

impl Values {
    pub(super) fn of(lists: &ListArray) -> Self {
        let ranges = lists.value_offsets().windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
        Self { flat: lists.values().clone(), ranges: ranges.collect() }
    }

    /// The rows of all parts, of which there is at least one.
    pub fn join(mut parts: Vec<Self>) -> Result<Self> {
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        // Spelling out a dictionary's text for every value would take longer than reading it has.
        let keeps_dictionary = parts.iter().any(|part| part.flat.as_any_dictionary_opt().is_some())
            && parts.iter().map(|part| part.flat.get_buffer_memory_size()).sum::<usize>() <= i32::MAX as usize;
        let mut arrays = Vec::new();
        let mut ranges = Vec::new();
        let mut shift = 0;
        for part in parts {
            ranges.extend(part.ranges.iter().map(|range| range.start + shift..range.end + shift));
            shift += part.flat.len();
            arrays.push(match part.flat.data_type() {
                DataType::Dictionary(..) if keeps_dictionary => part.flat,
                DataType::Utf8 if keeps_dictionary => as_dictionary(part.flat)?,
                DataType::Utf8 | DataType::Dictionary(..) => arrow::compute::cast(&part.flat, &DataType::LargeUtf8)?,
                _ => part.flat,
            });
        }
        Ok(Self { flat: arrow::compute::concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?, ranges })
    }
}

/// A dictionary with an entry for each text, which takes no search for repeats.
fn as_dictionary(texts: ArrayRef) -> Result<ArrayRef> {
    let keys = Int32Array::new((0..texts.len() as i32).collect(), texts.nulls().cloned());
    Ok(Arc::new(DictionaryArray::try_new(keys, texts)?))
}

/// The dimensions of a variable in several rows.
pub struct Shapes {
    absent: Option<NullBuffer>,
    name_offsets: OffsetBuffer<i32>,
    names: StringArray,
    size_offsets: OffsetBuffer<i32>,
    sizes: ScalarBuffer<u32>,
}

impl Shapes {
    pub(super) fn of(column: &StructArray) -> Self {
        let list = |name| column.column_by_name(name).expect("projected").as_list::<i32>();
        Self {
            absent: column.nulls().cloned(),
            name_offsets: list(DIM_NAMES).offsets().clone(),
            names: list(DIM_NAMES).values().as_string().clone(),
            size_offsets: list(DIM_SIZES).offsets().clone(),
            sizes: list(DIM_SIZES).values().as_primitive::<UInt32Type>().values().clone(),
        }
    }

    /// Whether a row has the variable.
    pub fn has(&self, row: usize) -> bool {
        self.absent.as_ref().is_none_or(|absent| absent.is_valid(row))
    }

    /// The names of a row's dimensions.
    pub fn names(&self, row: usize) -> impl ExactSizeIterator<Item = &str> + Clone {
        (self.name_offsets[row] as usize..self.name_offsets[row + 1] as usize).map(|at| self.names.value(at))
    }

    /// The sizes of a row's dimensions.
    pub fn sizes(&self, row: usize) -> &[u32] {
        &self.sizes[self.size_offsets[row] as usize..self.size_offsets[row + 1] as usize]
    }

    /// Whether two rows have the variable on the same dimensions, or both lack it.
    pub fn are_alike(&self, row: usize, other: usize) -> bool {
        self.has(row) == self.has(other) && self.names(row).eq(self.names(other))
    }
}
