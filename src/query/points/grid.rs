//! The points of one dataset: which dimensions they have, and where each variable lies along them.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use ndkeep_decode::dataset::SOURCE_FILE;

use super::{Content, Points};
use crate::error::{Error, Result};
use crate::table::{Outline, Portion, Shapes};

/// Skipping fewer neighbouring points than this takes longer than testing them.
const LEAST_SKIPPED_POINTS: usize = 256;

/// What the grids of datasets with the same dimensions share.
#[derive(Default)]
pub struct Pattern {
    pub dimensions: Vec<String>,
    /// For each of the relation's variables, unless the dataset lacks it.
    variables: Vec<Option<Placement>>,
}

/// Where a variable is in a dataset.
pub struct Placement {
    /// Which of its columns has it.
    pub sibling: usize,
    /// The grid's axis for each of its own dimensions.
    pub axes: Vec<usize>,
}

/// The points of one dataset, in C order.
#[derive(Clone)]
pub struct Grid {
    /// The dataset's position in the portion that the grid was made for.
    pub row: usize,
    pub pattern: Arc<Pattern>,
    pub sizes: Vec<u32>,
    /// Axes, each with the steps outside which no point meets the conditions.
    pub limits: Vec<(usize, Range<usize>)>,
}

impl Grid {
    /// One point for each of these many datasets, which is enough for their attributes.
    pub fn single_points(rows: usize) -> Vec<Self> {
        let pattern = Arc::<Pattern>::default();
        (0..rows).map(|row| Self { row, pattern: pattern.clone(), sizes: Vec::new(), limits: Vec::new() }).collect()
    }

    /// The number of points.
    pub fn len(&self) -> usize {
        product(self.sizes.iter().copied())
    }

    /// Leaves out the points before and after these, which count in the same grid with other sizes set to 1.
    pub fn limit(&mut self, narrowed: &[u32], points: Range<usize>) {
        let Some(axis) = narrowed.iter().position(|&size| size > 1) else { return };
        let stride = product(narrowed[axis + 1..].iter().copied());
        let steps = points.start / stride..points.end.div_ceil(stride);
        let inner = product(self.sizes[axis + 1..].iter().copied());
        if (self.sizes[axis] as usize - steps.len()).saturating_mul(inner) >= LEAST_SKIPPED_POINTS {
            self.limits.push((axis, steps));
        }
    }

    /// The next neighbouring points within the limits, from this one on. It is empty if there are none.
    pub fn stretch_from(&self, mut start: usize) -> Range<usize> {
        let all = self.len();
        'search: while start < all {
            let mut end = all;
            for (axis, steps) in &self.limits {
                let inner = product(self.sizes[axis + 1..].iter().copied());
                let period = inner.saturating_mul(self.sizes[*axis] as usize);
                let first = start - start % period + steps.start * inner;
                let last = first + steps.len() * inner;
                if !(first..last).contains(&start) {
                    start = if start < first { first } else { first.saturating_add(period) };
                    continue 'search;
                }
                end = end.min(last);
            }
            return start..end;
        }
        all..all
    }

    pub fn placement(&self, variable: usize) -> Option<&Placement> {
        self.pattern.variables[variable].as_ref()
    }

    /// The number of values that a variable has.
    pub fn count(&self, placement: &Placement) -> usize {
        product(placement.axes.iter().map(|&axis| self.sizes[axis]))
    }

    /// The sizes, with 1 for each axis along which none of these columns changes.
    pub fn sizes_for(&self, contents: &[&Content]) -> impl Iterator<Item = u32> {
        let changes_along = move |axis: usize| {
            contents.iter().any(|content| match content {
                Content::Index(dimension) => self.pattern.dimensions[axis] == *dimension,
                _ => content.variable().and_then(|at| self.placement(at)).is_some_and(|at| at.axes.contains(&axis)),
            })
        };
        self.sizes.iter().enumerate().map(move |(axis, &size)| if changes_along(axis) { size } else { 1 })
    }
}

/// The number of points in a shape.
pub fn product(sizes: impl Iterator<Item = u32>) -> usize {
    sizes.fold(1, |all: usize, size| all.saturating_mul(size as usize))
}

/// One variable as one dataset has it.
struct Present<'a> {
    variable: usize,
    sibling: usize,
    dimensions: Vec<&'a str>,
}

/// Makes the grids of one portion.
pub struct Grids<'a> {
    points: &'a Points,
    portion: &'a Portion,
    /// By variable and sibling.
    shapes: Vec<Vec<Shapes>>,
    /// Those of all the table's variables. They are read if the relation's own do not nest.
    all_shapes: OnceCell<Result<Vec<Shapes>>>,
}

impl<'a> Grids<'a> {
    /// The grid of each dataset that has any of the spanning variables. The outline has the shapes of all variables.
    pub fn of(points: &'a Points, portion: &'a Portion, outline: &Outline) -> Result<Vec<Grid>> {
        let of_variables = points.variables.iter();
        let shapes = of_variables.map(|variable| variable.columns.iter().map(|at| outline.shapes(at)).collect());
        let maker = Self { points, portion, shapes: shapes.collect(), all_shapes: OnceCell::new() };
        let mut grids = Vec::with_capacity(portion.len());
        let mut reusable: Option<Arc<Pattern>> = None;
        for row in 0..portion.len() {
            let pattern = match &reusable {
                Some(pattern) if maker.shapes.iter().flatten().all(|shapes| shapes.are_alike(row, row - 1)) => {
                    pattern.clone()
                }
                _ => {
                    reusable = None;
                    let Some(pattern) = maker.pattern(row)?.map(Arc::new) else { continue };
                    // An outer product depends on other variables too, which the next dataset may lack.
                    let mut placements = pattern.variables.iter().flatten();
                    if placements.any(|placement| placement.axes.len() == pattern.dimensions.len()) {
                        reusable = Some(pattern.clone());
                    }
                    pattern
                }
            };
            grids.push(Grid { row, sizes: maker.sizes(row, &pattern)?, pattern, limits: Vec::new() });
        }
        Ok(grids)
    }

    fn pattern(&self, row: usize) -> Result<Option<Pattern>> {
        let present = self.shapes.iter().enumerate().filter_map(|(variable, siblings)| {
            let sibling = siblings.iter().position(|shapes| shapes.has(row))?;
            Some(Present { variable, sibling, dimensions: siblings[sibling].names(row).collect() })
        });
        let present: Vec<Present> = present.collect();
        let spanning = &present[..present.partition_point(|each| each.variable < self.points.spanning)];
        let Some(widest) = spanning.iter().rev().max_by_key(|each| each.dimensions.len()) else { return Ok(None) };
        let lies_in = |each: &Present, all: &[&str]| each.dimensions.iter().all(|name| all.contains(name));
        let dimensions = match spanning.iter().find(|each| !lies_in(each, &widest.dimensions)) {
            None => widest.dimensions.clone(),
            Some(stray) => self.outer_product(row, spanning)?.ok_or_else(|| self.apart(row, widest, stray))?,
        };
        let mut variables: Vec<_> = self.shapes.iter().map(|_| None).collect();
        for each in &present {
            let axis_of = |name| dimensions.iter().position(|known| known == name);
            let axes = match each.dimensions == dimensions {
                // Another writer's variable may have one dimension twice.
                true => Some((0..dimensions.len()).collect()),
                false => each.dimensions.iter().map(axis_of).collect(),
            };
            let axes = axes.ok_or_else(|| self.misfit(row, widest, each))?;
            variables[each.variable] = Some(Placement { sibling: each.sibling, axes });
        }
        Ok(Some(Pattern { dimensions: dimensions.into_iter().map(String::from).collect(), variables }))
    }

    /// All dimensions of these variables, in the order of the dataset's first variable that has them all.
    fn outer_product(&self, row: usize, spanning: &[Present]) -> Result<Option<Vec<&str>>> {
        let all_shapes = self.all_shapes.get_or_init(|| {
            let columns = self.points.snapshot.columns();
            let outline = self.portion.outline(columns, [])?;
            Ok(columns.iter().map(|column| outline.shapes(column)).collect())
        });
        let needed = || spanning.iter().flat_map(|each| &each.dimensions);
        let mut candidates = all_shapes.as_ref().map_err(Clone::clone)?.iter().filter(|shapes| shapes.has(row));
        let found = candidates.find(|shapes| needed().all(|name| shapes.names(row).any(|own| own == *name)));
        Ok(found.map(|shapes| {
            let once: indexmap::IndexSet<&str> = shapes.names(row).collect();
            once.into_iter().filter(|own| needed().any(|name| name == own)).collect()
        }))
    }

    fn sizes(&self, row: usize, pattern: &Pattern) -> Result<Vec<u32>> {
        const UNKNOWN: u32 = u32::MAX;
        let mut sizes = vec![UNKNOWN; pattern.dimensions.len()];
        for (variable, placement) in pattern.variables.iter().enumerate() {
            let Some(Placement { sibling, axes }) = placement else { continue };
            let name = &self.points.variables[variable].name;
            let own = self.shapes[variable][*sibling].sizes(row);
            if own.len() != axes.len() {
                return Err(self.portion.damage(row, name));
            }
            for (&axis, &size) in axes.iter().zip(own) {
                let other = std::mem::replace(&mut sizes[axis], size);
                if other != UNKNOWN && other != size {
                    let cause = format!(
                        "{} has the size {size} in {name}, and {other} in another variable",
                        pattern.dimensions[axis]
                    );
                    return Err(self.refusal(row, variable, &cause, "ask for them one at a time"));
                }
            }
        }
        Ok(sizes)
    }

    fn describe(&self, each: &Present) -> String {
        format!("{}({})", self.points.variables[each.variable].name, each.dimensions.join(", "))
    }

    fn apart(&self, row: usize, widest: &Present, stray: &Present) -> Error {
        let cause = format!(
            "{} and {} do not make one list of points, as no variable has all the dimensions that are needed",
            self.describe(widest),
            self.describe(stray)
        );
        let is_mistakable = [widest, stray].iter().any(|each| self.points.variables[each.variable].name == SOURCE_FILE);
        let hint = match is_mistakable {
            true => "in this table source_file is a variable, and the file's name is source_file_",
            false => "ask for them one at a time, or join `points('A')` with `points('B')`",
        };
        self.refusal(row, stray.variable, &cause, hint)
    }

    fn misfit(&self, row: usize, widest: &Present, stray: &Present) -> Error {
        let cause = format!("{} does not fit the points of {}", self.describe(stray), self.describe(widest));
        self.refusal(row, stray.variable, &cause, "name it in `points(...)` too")
    }

    fn refusal(&self, row: usize, variable: usize, cause: &str, hint: &str) -> Error {
        let error = match self.portion.label(row) {
            Ok(label) => Error::usage(format!("in {label}, {cause}")).hint(hint),
            Err(error) => return error,
        };
        self.points.text.at_name(error, &self.points.variables[variable].name)
    }
}
