//! The least and the greatest of some values.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray, StringArray, downcast_primitive_array};
use arrow::datatypes::{ArrowPrimitiveType, DataType};
use arrow::error::ArrowError;

/// Finds the extremes of values that come piece by piece.
#[derive(Default)]
pub struct Extremes(Vec<ArrayRef>);

impl Extremes {
    /// Takes the next values.
    pub fn add(&mut self, values: &dyn Array) -> Result<(), ArrowError> {
        self.0.extend(bounds(values, &[0, values.len() as i32])?);
        Ok(())
    }

    /// An array of the least and the greatest value, or of two nulls. There must have been a piece.
    pub fn finish(self) -> Result<ArrayRef, ArrowError> {
        let candidates = arrow::compute::concat(&self.0.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        // The bounds of a single piece are the answer already.
        if candidates.len() == 2 {
            return Ok(candidates);
        }
        let [least, greatest] = bounds(&candidates, &[0, candidates.len() as i32])?;
        arrow::compute::concat(&[&least, &greatest])
    }
}

/// The minima and the maxima of the runs of `values` between neighbouring `offsets`.
pub fn bounds(values: &dyn Array, offsets: &[i32]) -> Result<[ArrayRef; 2], ArrowError> {
    let runs = offsets.windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
    Ok(downcast_primitive_array!(
        values => primitive_bounds(values, runs),
        DataType::Utf8 => {
            let texts = values.as_string::<i32>();
            let of = |run: std::ops::Range<usize>| {
                let all = run.filter(|&at| texts.is_valid(at)).map(|at| Text(texts.value(at)));
                extremes(all).map(|(least, greatest)| (least.0, greatest.0))
            };
            let (least, greatest): (Vec<_>, Vec<_>) = runs.map(|run| of(run).unzip()).unzip();
            [least, greatest].map(|texts| Arc::new(StringArray::from(texts)) as ArrayRef)
        }
        other => {
            let [least, greatest] = bounds(&arrow::compute::cast(values, &DataType::Utf8)?, offsets)?;
            [arrow::compute::cast(&least, other)?, arrow::compute::cast(&greatest, other)?]
        }
    ))
}

/// Text that compares without a call where it is one character, as quality flags are.
#[derive(Clone, Copy, PartialEq)]
struct Text<'a>(&'a str);

impl PartialOrd for Text<'_> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(match (self.0.as_bytes(), other.0.as_bytes()) {
            ([own], [other]) => own.cmp(other),
            (own, other) => own.cmp(other),
        })
    }
}

fn primitive_bounds<T: ArrowPrimitiveType>(
    values: &PrimitiveArray<T>,
    runs: impl Iterator<Item = std::ops::Range<usize>>,
) -> [ArrayRef; 2] {
    let of = |run: std::ops::Range<usize>| match values.nulls() {
        None => extremes(values.values()[run].iter().copied()),
        Some(nulls) => {
            let valid = nulls.inner().slice(run.start, run.len());
            let all = &values.values()[run];
            extremes(valid.set_slices().flat_map(|(start, end)| &all[start..end]).copied())
        }
    };
    let (least, greatest): (Vec<_>, Vec<_>) = runs.map(|run| of(run).unzip()).unzip();
    let array = |bounds| PrimitiveArray::<T>::from_iter(bounds).with_data_type(values.data_type().clone());
    [least, greatest].map(|bounds| Arc::new(array(bounds)) as ArrayRef)
}

/// NaN, which only other writers store, does not count.
fn extremes<T: PartialOrd + Copy>(mut values: impl Iterator<Item = T>) -> Option<(T, T)> {
    let first = values.find(|value| value.partial_cmp(value).is_some())?;
    Some(values.fold((first, first), |(least, greatest), value| {
        (if value < least { value } else { least }, if value > greatest { value } else { greatest })
    }))
}
