//! Takes out of a row just the values that a block needs, which of a large row are often few.

use std::ops::Range;

use arrow::array::ArrayRef;
use ndkeep_decode::dataset::Values;

use super::block::Axis;
use crate::error::Result;

/// Some values of a row, and where they go.
pub struct Excerpt {
    pub values: ArrayRef,
    /// They count in `values`, and no longer in the row.
    pub axes: Vec<Axis>,
}

impl Excerpt {
    /// Reads what these axes want of a row, in the row's own order.
    pub fn of(row: &Values, mut axes: Vec<Axis>) -> Result<Self> {
        let mut own: Vec<&mut Axis> = axes.iter_mut().filter(|axis| axis.row_stride > 0).collect();
        own.sort_by_key(|axis| std::cmp::Reverse(axis.row_stride));
        let mut ranges = Vec::new();
        add_ranges(&own, 0, &mut ranges);

        let mut stride = 1;
        for axis in own.into_iter().rev() {
            let mut steps = 0;
            for run in &mut axis.runs {
                run.from = steps;
                steps += run.length;
            }
            axis.row_stride = stride;
            stride *= steps;
        }
        Ok(Self { values: row.at(&ranges)?, axes })
    }
}

fn add_ranges(axes: &[&mut Axis], first: usize, ranges: &mut Vec<Range<usize>>) {
    let mut add = |start: usize, length: usize| match ranges.last_mut() {
        Some(last) if last.end == start => last.end += length,
        _ => ranges.push(start..start + length),
    };
    match axes {
        [] => add(first, 1),
        [last] if last.row_stride == 1 => last.runs.iter().for_each(|run| add(first + run.from, run.length)),
        [axis, inner @ ..] => {
            for step in axis.runs.iter().flat_map(|run| run.from..run.from + run.length) {
                add_ranges(inner, first + step * axis.row_stride, ranges);
            }
        }
    }
}
