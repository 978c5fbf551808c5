//! Computes one variable of a `set` for one row, point by point.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, Int64Array, NullArray, UInt32Array};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{concat, filter, take};
use ndkeep_decode::dataset::{Header, Variable};

use super::fitting::{fit, type_for};
use crate::error::{Error, Result};
use crate::query::expression::Expression;

/// Points are computed in blocks of this many, so that a grid takes little more memory than its values.
const BLOCK_POINTS: usize = 1 << 16;

/// The values of one name in one row. An attribute is one without dimensions.
#[derive(Clone)]
pub struct Operand {
    pub dimensions: Vec<(String, usize)>,
    pub values: ArrayRef,
}

impl Operand {
    pub fn of(variable: &Variable) -> Result<Self> {
        let sizes = variable.shape.iter().map(|&size| size as usize);
        let dimensions = variable.header.dimensions.iter().cloned().zip(sizes).collect();
        Ok(Self { dimensions, values: variable.values.whole()? })
    }

    /// One value for all points.
    pub fn constant(value: ArrayRef) -> Self {
        Self { dimensions: Vec::new(), values: value }
    }

    /// The positions along a dimension, counted in the whole file.
    pub fn index(dimension: &str, steps: Range<u64>) -> Self {
        let values = Int64Array::from_iter_values(steps.map(|step| step as i64));
        Self { dimensions: vec![(dimension.into(), values.len())], values: Arc::new(values) }
    }

    /// A name that the file does not have.
    pub fn lacking() -> Self {
        Self::constant(Arc::new(NullArray::new(1)))
    }

    pub fn is_lacking(&self) -> bool {
        self.values.data_type().is_null()
    }

    pub fn into_variable(self, name: &str) -> Variable {
        let (dimensions, shape) = self.dimensions.into_iter().map(|(name, size)| (name, size as u32)).unzip();
        let header = Header { name: name.into(), dimensions, attributes: Vec::new() };
        Variable { header: header.into(), shape, values: self.values.into() }
    }

    /// Its values at some points of a grid. It is repeated along the dimensions that it lacks.
    fn at(&self, grid: &[(String, usize)], points: Range<usize>) -> Result<ArrayRef> {
        if self.dimensions == grid {
            return Ok(self.values.slice(points.start, points.len()));
        }
        let stride = |dimensions: &[(String, usize)], axis: usize| count_points(&dimensions[axis + 1..]);
        // For each shared dimension: its stride in the grid, its size, and its stride here.
        let shared = self.dimensions.iter().enumerate().filter_map(|(own, dimension)| {
            let axis = grid.iter().position(|other| other == dimension)?;
            Some((stride(grid, axis), dimension.1, stride(&self.dimensions, own)))
        });
        let shared: Vec<_> = shared.collect();
        let position = |point: usize| shared.iter().map(|(outer, size, own)| point / outer % size * own).sum::<usize>();
        Ok(take(&self.values, &UInt32Array::from_iter_values(points.map(|point| position(point) as u32)), None)?)
    }
}

fn count_points(dimensions: &[(String, usize)]) -> usize {
    dimensions.iter().fold(1, |all: usize, (_, size)| all.saturating_mul(*size))
}

/// An expression with the values of its names.
pub struct Bound<'a> {
    pub expression: &'a mut Expression,
    pub operands: &'a [Operand],
}

impl Bound<'_> {
    fn inputs(&self, grid: &[(String, usize)], points: &Range<usize>) -> Result<Vec<ArrayRef>> {
        self.operands.iter().map(|operand| operand.at(grid, points.clone())).collect()
    }

    /// The first of its names that the file does not have.
    pub fn lacking_name(&self) -> Option<String> {
        self.operands.iter().position(Operand::is_lacking).map(|at| self.expression.names[at].to_string())
    }
}

/// One entry of a `set`, with its fix's `where`.
pub struct Assignment<'a> {
    /// The variable before the fix, unless it is new.
    pub old: Option<&'a Operand>,
    pub value: Bound<'a>,
    pub only_where: Option<Bound<'a>>,
    /// The dimensions of which the row has only a part.
    pub split_dimensions: &'a [String],
    /// The most values that a new variable may have.
    pub most_values: usize,
}

impl Assignment<'_> {
    /// The variable after the fix. A new one that is null whatever the values are has no type, and is not made.
    pub fn compute(mut self) -> Result<Option<Operand>> {
        let grid = self.grid()?;
        let all = count_points(&grid);
        let mut blocks = Vec::new();
        for start in (0..all.max(1)).step_by(BLOCK_POINTS) {
            let Some(block) = self.compute_block(&grid, start..all.min(start + BLOCK_POINTS))? else { return Ok(None) };
            blocks.push(block);
        }
        let values = concat(&blocks.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        Ok(Some(Operand { dimensions: grid, values }))
    }

    /// The dimensions of the old variable, or else of all that is used.
    fn grid(&self) -> Result<Vec<(String, usize)>> {
        let bound = [&self.value].into_iter().chain(&self.only_where);
        let mut used: Vec<_> = bound.flat_map(|bound| bound.expression.names.iter().zip(bound.operands)).collect();
        if let Some(old) = self.old {
            let is_single = |(name, size): &(String, usize)| *size == 1 && !self.split_dimensions.contains(name);
            for (name, operand) in used {
                let mut others = operand.dimensions.iter().filter(|own| !old.dimensions.contains(own));
                if let Some((dimension, _)) = others.find(|own| !is_single(own)) {
                    let message = format!("it lacks the dimension {dimension}, along which {name} has several values");
                    return Err(Error::usage(message).hint("a variable keeps its dimensions; set a new one"));
                }
            }
            return Ok(old.dimensions.clone());
        }
        used.sort_by_key(|(_, operand)| std::cmp::Reverse(operand.dimensions.len()));
        let all: indexmap::IndexSet<_> = used.iter().flat_map(|(_, operand)| operand.dimensions.clone()).collect();
        let grid = Vec::from_iter(all);
        if count_points(&grid) > self.most_values {
            let message =
                format!("it would have {} values, and a row may have {}", count_points(&grid), self.most_values);
            return Err(Error::usage(message).hint("use `read.split`, or raise `read.max_dataset_size`"));
        }
        Ok(grid)
    }

    fn compute_block(&mut self, grid: &[(String, usize)], points: Range<usize>) -> Result<Option<ArrayRef>> {
        let old = self.old.map(|old| old.values.slice(points.start, points.len()));
        let chosen = self.chosen(grid, &points)?;
        let count = chosen.as_ref().map_or(points.len(), BooleanArray::true_count);
        if count == 0 && old.is_some() {
            return Ok(old);
        }
        // Only the chosen points are computed, since `where` may be there to keep a division from a zero.
        let mut inputs = self.value.inputs(grid, &points)?;
        if let Some(chosen) = &chosen {
            inputs = inputs.iter().map(|input| filter(input, chosen)).collect::<Result<_, _>>()?;
        }
        let result = self.value.expression.evaluate(&inputs, count)?;
        let kind = match (&old, result.data_type().is_null(), self.value.lacking_name()) {
            (None, true, _) => return Ok(None),
            (None, false, _) => type_for(result.data_type())?,
            (Some(_), true, Some(name)) => {
                let error = Error::usage(format!("it would lose its values, because the file has no {name}"));
                return Err(error.hint(format!("correct the name, or add `{name} IS NOT NULL` to `when`")));
            }
            (Some(old), ..) => old.data_type().clone(),
        };
        let new = fit(&result, &kind)?;
        let Some(chosen) = chosen else { return Ok(Some(new)) };
        let mut positions = 0..;
        let positions: UInt32Array =
            chosen.values().iter().map(|is| if is { positions.next() } else { None }).collect();
        let spread = take(&new, &positions, None)?;
        Ok(Some(match old {
            Some(old) => zip(&chosen, &spread, &old)?,
            None => spread,
        }))
    }

    /// Which points get a new value, without nulls, unless all do.
    fn chosen(&mut self, grid: &[(String, usize)], points: &Range<usize>) -> Result<Option<BooleanArray>> {
        let Some(condition) = &mut self.only_where else { return Ok(None) };
        let inputs = condition.inputs(grid, points)?;
        let met = condition.expression.test(&inputs, points.len()).map_err(|error| error.context("`where`"))?;
        let met = if met.null_count() > 0 { arrow::compute::prep_null_mask_filter(&met) } else { met };
        Ok(Some(met).filter(|met| met.true_count() < met.len()))
    }
}
