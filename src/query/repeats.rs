//! The rows of a split file repeat each variable that lacks a split dimension. Its points count once.

use ndkeep_decode::dataset::{Dataset, Item, SPLIT_OFFSET, Variable};
use rustc_hash::FxHashSet;

use crate::error::Result;
use crate::table::Scan;

/// Follows the rows of a scan, and remembers whose points it has seen.
#[derive(Default)]
pub struct Repeats {
    rows: usize,
    /// The key of each chosen row, once one is needed.
    keys: Vec<String>,
    /// Keys with their offsets along the grid's dimensions.
    seen: FxHashSet<(String, Vec<i64>)>,
}

impl Repeats {
    /// Whether the scan's next row has the points of an earlier one.
    pub fn is_next(&mut self, scan: &Scan, dataset: &Dataset, grid: Option<&Variable>) -> Result<bool> {
        self.rows += 1;
        let dimensions = grid.map_or(&[][..], |grid| &grid.header.dimensions);
        let mut offsets = Vec::new();
        let mut may_repeat = false;
        for (name, value) in &dataset.attributes {
            match (name.strip_prefix(SPLIT_OFFSET), value.items()) {
                (Some(split), [Item::Int(offset)]) if dimensions.iter().any(|name| name == split) => {
                    offsets.push(*offset)
                }
                (split, _) => may_repeat |= split.is_some(),
            }
        }
        if may_repeat && self.keys.is_empty() {
            self.keys = scan.labels()?;
        }
        Ok(may_repeat && !self.seen.insert((self.keys[self.rows - 1].clone(), offsets)))
    }
}
