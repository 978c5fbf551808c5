//! Which stored value each point of a window has, as a few runs instead of an index for each point.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBufferBuilder, PrimitiveArray};
use arrow::compute::FilterPredicate;
use arrow::datatypes::{ArrowNativeType, ArrowPrimitiveType, Int64Type, UInt32Type, UInt64Type};

use crate::error::Result;
use crate::table::Pool;

/// Neighbouring points whose positions lie `step` apart.
struct Run {
    /// `None` for points without a value.
    start: Option<usize>,
    step: usize,
    length: usize,
}

/// The positions of a window's points in one array.
#[derive(Default)]
pub struct Runs {
    runs: Vec<Run>,
    points: usize,
}

impl Runs {
    /// Adds points without a value.
    pub fn push_nulls(&mut self, length: usize) {
        self.push(Run { start: None, step: 0, length });
    }

    /// Adds points that all have one position.
    pub fn push_repeated(&mut self, position: usize, length: usize) {
        self.push(Run { start: Some(position), step: 0, length });
    }

    /// Adds some points of a grid. A point's position is `first`, plus its index along each axis times that stride.
    pub fn push_grid(&mut self, first: usize, sizes: &[u32], strides: &[usize], points: Range<usize>) {
        // One run reaches over all inner axes along which the position grows evenly.
        let mut outer_axes = sizes.len();
        let mut run_length = 1;
        let mut step = 1;
        while let Some(axis) = outer_axes.checked_sub(1) {
            if run_length == 1 && sizes[axis] > 1 {
                step = strides[axis];
            } else if sizes[axis] > 1 && strides[axis] != step * run_length {
                break;
            }
            run_length *= sizes[axis] as usize;
            outer_axes = axis;
        }
        let mut point = points.start;
        while point < points.end {
            let (mut outer, within) = (point / run_length, point % run_length);
            let mut start = first + within * step;
            for (&size, stride) in sizes[..outer_axes].iter().zip(strides).rev() {
                start += outer % size as usize * stride;
                outer /= size as usize;
            }
            let length = (run_length - within).min(points.end - point);
            self.push(Run { start: Some(start), step, length });
            point += length;
        }
    }

    fn push(&mut self, run: Run) {
        self.points += run.length;
        match self.runs.last_mut() {
            Some(last) if last.step == run.step && last.start.map(|at| at + last.step * last.length) == run.start => {
                last.length += run.length;
            }
            _ => self.runs.push(run),
        }
    }

    /// The value at each of the chosen points.
    pub fn gather(&self, values: &Pool, chosen: Option<&FilterPredicate>) -> Result<ArrayRef> {
        let positions = match self.runs[..] {
            [Run { start: None, .. }] => {
                return Ok(values.nulls(chosen.map_or(self.points, FilterPredicate::count)));
            }
            [Run { start: Some(start), step: 1, length }] => return values.slice(start..start + length, chosen),
            _ if values.is_short() => self.positions::<UInt32Type>(),
            _ => self.positions::<UInt64Type>(),
        };
        values.take(&choose(positions, chosen)?)
    }

    /// The position of each of the chosen points, as a column of indices.
    pub fn indices(&self, chosen: Option<&FilterPredicate>) -> Result<ArrayRef> {
        choose(self.positions::<Int64Type>(), chosen)
    }

    fn positions<T: ArrowPrimitiveType>(&self) -> ArrayRef {
        let mut positions = Vec::with_capacity(self.points);
        let mut validity = BooleanBufferBuilder::new(self.points);
        for &Run { start, step, length } in &self.runs {
            validity.append_n(length, start.is_some());
            let start = start.unwrap_or(0);
            match step {
                0 => positions.resize(positions.len() + length, T::Native::usize_as(start)),
                1 => positions.extend((start..start + length).map(T::Native::usize_as)),
                _ => positions.extend((0..length).map(|index| T::Native::usize_as(start + index * step))),
            }
        }
        let has_nulls = self.runs.iter().any(|run| run.start.is_none());
        Arc::new(PrimitiveArray::<T>::new(positions.into(), has_nulls.then(|| validity.finish().into())))
    }
}

fn choose(values: ArrayRef, chosen: Option<&FilterPredicate>) -> Result<ArrayRef> {
    Ok(match chosen {
        Some(chosen) => chosen.filter(&values)?,
        None => values,
    })
}

#[cfg(test)]
mod tests {
    use arrow::array::AsArray;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

    use super::*;

    #[test]
    fn runs_give_the_position_of_every_point() {
        let axes =
            proptest::collection::vec((1..5u32, proptest::sample::select(&[0usize, 1, 2, 3, 4, 6, 12][..])), 0..5);
        let config = Config { cases: 2000, failure_persistence: None, ..Config::default() };
        let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
        let check = |(axes, cut): (Vec<(u32, usize)>, proptest::sample::Index)| {
            let (sizes, strides): (Vec<u32>, Vec<usize>) = axes.iter().copied().unzip();
            let expected = axes.iter().fold(vec![7], |outer, &(size, stride)| {
                outer.iter().flat_map(|start| (0..i64::from(size)).map(move |at| start + at * stride as i64)).collect()
            });
            let cut = cut.index(expected.len());
            let mut runs = Runs::default();
            runs.push_grid(7, &sizes, &strides, 0..cut);
            runs.push_grid(7, &sizes, &strides, cut..expected.len());
            let positions = runs.indices(None).unwrap();
            prop_assert_eq!(&positions.as_primitive::<Int64Type>().values()[..], &expected[..]);
            Ok(())
        };
        runner.run(&(axes, any::<proptest::sample::Index>()), check).unwrap();
    }
}
