//! The values and the shapes that one column has in some rows.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StringArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::datatypes::UInt32Type;

use crate::table::layout::names::{DIM_NAMES, DIM_SIZES};

/// The values of neighbouring rows in one array.
pub(super) struct Piece {
    /// It may have values that belong to no row. Text may be in a dictionary.
    pub flat: ArrayRef,
    /// Where each row's values are. A row without the variable has none.
    pub ranges: Vec<Range<usize>>,
}

impl Piece {
    pub fn of(lists: &ListArray) -> Self {
        let ranges = lists.value_offsets().windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
        Self { flat: lists.values().clone(), ranges: ranges.collect() }
    }
}

/// The values of several rows. They stay in the arrays that they were read into, as joining those would copy them all.
#[derive(Default)]
pub struct Values {
    arrays: Vec<ArrayRef>,
    /// For each row, the position of its array and where its values are in that.
    rows: Vec<(usize, Range<usize>)>,
}

impl Values {
    pub(super) fn push(&mut self, piece: Piece) {
        self.rows.extend(piece.ranges.into_iter().map(|range| (self.arrays.len(), range)));
        self.arrays.push(piece.flat);
    }

    /// All arrays.
    pub fn arrays(&self) -> &[ArrayRef] {
        &self.arrays
    }

    /// The array with a row's values. Text may be in a dictionary.
    pub fn array_of(&self, row: usize) -> &ArrayRef {
        &self.arrays[self.rows[row].0]
    }

    /// Where a row's values are in its array.
    pub fn range_of(&self, row: usize) -> Range<usize> {
        self.rows[row].1.clone()
    }

    /// Whether two rows have their values in the same array.
    pub fn share_array(&self, row: usize, other: usize) -> bool {
        self.rows[row].0 == self.rows[other].0
    }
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
