//! Where the rows of a split file lie within it.

use arrow::array::{Array, AsArray, Int64Array};
use arrow::datatypes::{DataType, Int64Type};
use ndkeep_decode::dataset::SPLIT_OFFSET;

use crate::error::Result;
use crate::table::{Leaf, Outline, Snapshot};

/// The global attributes that hold offsets. There is one for each dimension along which some file is split.
#[derive(Clone)]
pub struct SplitLeaves(pub Vec<Leaf>);

/// The offsets of a portion's rows, by dimension.
#[derive(Default)]
pub struct Offsets(Vec<(String, Int64Array)>);

impl SplitLeaves {
    pub fn of(snapshot: &Snapshot) -> Self {
        let mut leaves = snapshot.global_attributes();
        leaves.retain(|leaf| leaf.name.starts_with(SPLIT_OFFSET) && leaf.kind == DataType::Int64);
        Self(leaves)
    }

    /// Takes the offsets from an outline that has these leaves.
    pub fn read(&self, outline: &Outline) -> Result<Offsets> {
        let along = |leaf: &Leaf| {
            Ok((leaf.name[SPLIT_OFFSET.len()..].into(), outline.leaf(leaf)?.as_primitive::<Int64Type>().clone()))
        };
        self.0.iter().map(along).collect::<Result<_>>().map(Offsets)
    }
}

impl Offsets {
    /// The dimensions along which a row's file is split, each with the row's offset.
    pub fn of_row(&self, row: usize) -> impl Iterator<Item = (&str, i64)> {
        let set = self.0.iter().filter(move |(_, offsets)| offsets.is_valid(row));
        set.map(move |(dimension, offsets)| (dimension.as_str(), offsets.value(row)))
    }

    /// Where a row starts along a dimension.
    pub fn along(&self, dimension: &str, row: usize) -> i64 {
        self.of_row(row).find(|(split, _)| *split == dimension).map_or(0, |(_, offset)| offset)
    }
}
