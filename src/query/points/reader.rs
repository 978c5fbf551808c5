//! Reads the points that meet a query's conditions, and as little else as it can.
//!
//! A dataset is dropped by the cheapest sign that none of its points can match: by its stats, then by its attributes,
//! then by variables with few values, such as a position. Only the others have their large variables read,
//! and of those in tiles only the tiles with a point that the conditions before have left.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{FilterBuilder, FilterPredicate};
use arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::logical_expr::Expr;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::block::{Block, Selection, Window};
use super::condition::{self, Condition};
use super::grid::{Grid, Grids, product};
use super::{Content, Points};
use crate::error::Result;
use crate::query::reading::{Reader, Tally, in_parallel};
use crate::runtime::check_interrupt;
use crate::table::{Leaf, Portion, Pruner};

/// A condition is tried beforehand if that takes this many times fewer points than the datasets have.
const LEAST_SAVING: usize = 4;

/// The points that one query needs.
pub struct PointsReader {
    points: Arc<Points>,
    shown: Vec<usize>,
    schema: SchemaRef,
    conditions: Vec<Condition>,
    pruner: Option<Pruner>,
}

/// Datasets to read, with the conditions that may still fail at some of their points.
type Task = (Selection, Vec<usize>);

impl PointsReader {
    pub fn new(
        points: Points,
        shown: Vec<usize>,
        schema: SchemaRef,
        filters: &[Expr],
        session: &dyn Session,
    ) -> Result<Self> {
        let conditions =
            filters.iter().map(|filter| Condition::new(filter, &points, session)).collect::<Result<_>>()?;
        let columns_of = |name: &str| {
            let variable =
                &points.variables[points.contents[points.names().position(|own| own == name)?].variable()?];
            // The stats of a number say nothing about its text.
            variable.common_type().map(|_| variable.columns.as_slice())
        };
        let pruner = Pruner::implied_by(&points.snapshot, filters, &columns_of);
        Ok(Self { points: Arc::new(points), shown, schema, conditions, pruner })
    }

    /// Drops what datasets it can, and divides the others into blocks.
    fn plan(&self, all: &Portion, tally: &Arc<Tally>) -> Result<Vec<Task>> {
        let portion = self.pruner.as_ref().map_or_else(|| Ok(all.clone()), |pruner| all.pruned(pruner))?;
        let after_stats = portion.len();
        let mut open: Vec<usize> = (0..self.conditions.len()).collect();

        // This comes before the grids, so that a condition can leave out files whose variables do not broadcast.
        let mut selection = Selection { grids: Grid::single_points(portion.len()), portion, pages: Arc::default() };
        self.narrow(&mut selection, &mut open, tally, |_, contents| {
            contents.iter().all(|content| matches!(content, Content::Detail(_)))
        })?;

        let Selection { portion, pages, .. } = selection;
        let variables = &self.points.variables;
        let noted = self.points.units.iter().flat_map(|units| variables.iter().map(|variable| units.leaves(variable)));
        let units: Vec<Leaf> = noted.flatten().collect();
        let outline = portion.outline(variables.iter().flat_map(|variable| &variable.columns), &units)?;
        let mut grids = Grids::of(&self.points, &portion, &outline)?;
        grids.retain(|grid| grid.len() > 0);
        let mut selection = Selection { portion: portion.part(grids.iter().map(|grid| grid.row)), pages, grids };
        self.narrow(&mut selection, &mut open, tally, |grids, contents| {
            let needed = grids.iter().map(|grid| product(grid.sizes_for(contents)) as f64).sum::<f64>();
            needed * LEAST_SAVING as f64 <= grids.iter().map(|grid| grid.len() as f64).sum()
        })?;

        if let Some(units) = &self.points.units {
            for variable in variables {
                units.note(variable, &portion, &outline, selection.grids.iter().map(|grid| grid.row))?;
            }
        }
        tally.add(all.len(), after_stats, selection.grids.len());
        let blocks = selection.divide(&self.points, &self.columns_for(&open));
        Ok(blocks.into_iter().map(|block| (block, open.clone())).collect())
    }

    /// Tries each open condition that `is_cheap`, on only the dimensions that it depends on. It drops the datasets in
    /// which the condition is never true, and closes the condition if it is always true in the others. Otherwise it
    /// moves to the front, unless it can give an error, and the grids are limited to where it is true.
    fn narrow(
        &self,
        selection: &mut Selection,
        open: &mut Vec<usize>,
        tally: &Arc<Tally>,
        is_cheap: impl Fn(&[Grid], &[&Content]) -> bool,
    ) -> Result<()> {
        let mut harmless = Vec::new();
        for position in open.clone() {
            let condition = &self.conditions[position];
            let contents: Vec<&Content> = condition.columns.iter().map(|&at| &self.points.contents[at]).collect();
            if !is_cheap(&selection.grids, &contents) {
                continue;
            }
            let narrowed = |grid: &Grid| Grid {
                sizes: grid.sizes_for(&contents).collect(),
                pattern: grid.pattern.clone(),
                limits: Vec::new(),
                ..*grid
            };
            let grids = selection.grids.iter().map(narrowed).collect();
            let trial = Selection { portion: selection.portion.clone(), pages: selection.pages.clone(), grids };
            let outcomes = self.try_out(condition, trial, tally)?;
            if outcomes.iter().all(|outcome| !(outcome.may_hold.is_some() && outcome.may_fail)) {
                open.retain(|&other| other != position);
            } else if outcomes.iter().all(|outcome| !outcome.has_error) {
                harmless.push(position);
                for (grid, outcome) in selection.grids.iter_mut().zip(&outcomes) {
                    if let Some(points) = &outcome.may_hold {
                        grid.limit(&grid.sizes_for(&contents).collect::<Vec<_>>(), points.clone());
                    }
                }
            }
            selection.retain(&outcomes.iter().map(|outcome| outcome.may_hold.is_some()).collect::<Vec<_>>());
        }
        open.sort_by_key(|position| !harmless.contains(position));
        Ok(())
    }

    fn try_out(&self, condition: &Condition, selection: Selection, tally: &Arc<Tally>) -> Result<Vec<Outcome>> {
        let mut all = Vec::with_capacity(selection.grids.len());
        for part in selection.divide(&self.points, &condition.columns) {
            let mut outcomes = vec![Outcome::default(); part.grids.len()];
            let block = Arc::new(Block::read(&self.points, part, &condition.columns, tally)?);
            for window in block.clone().windows() {
                // It may fail at a point that another condition rules out. If not, it will fail again.
                let result = condition.evaluate(&block, &window, None).ok();
                let mut start = 0;
                for (dataset, points) in &window.parts {
                    outcomes[*dataset].add(points, result.as_ref().map(|result| result.slice(start, points.len())));
                    start += points.len();
                }
            }
            all.extend(outcomes);
        }
        Ok(all)
    }

    fn columns_for(&self, open: &[usize]) -> Vec<usize> {
        let tested = open.iter().flat_map(|&condition| &self.conditions[condition].columns);
        self.shown.iter().chain(tested).copied().collect()
    }

    /// The points of a window that meet the conditions, if any do. A condition sees only what those before have left.
    fn matching(&self, block: &Block, window: &Window, open: &[usize]) -> Result<Option<RecordBatch>> {
        check_interrupt()?;
        let mut chosen: Option<(BooleanBuffer, FilterPredicate)> = None;
        for &condition in open {
            let result =
                self.conditions[condition].evaluate(block, window, chosen.as_ref().map(|(_, filter)| filter))?;
            match result.count_set_bits() {
                0 => return Ok(None),
                count if count == result.len() => {}
                _ => {
                    let mask = chosen.map_or_else(|| result.clone(), |(earlier, _)| spread(&result, &earlier));
                    let filter = FilterBuilder::new(&BooleanArray::new(mask.clone(), None)).optimize().build();
                    chosen = Some((mask, filter));
                }
            }
        }
        condition::batch(block, &self.schema, &self.shown, window, chosen.as_ref().map(|(_, filter)| filter)).map(Some)
    }
}

/// What a condition has come to in one dataset.
#[derive(Clone, Default)]
struct Outcome {
    /// From the first to the last point at which it may be true.
    may_hold: Option<Range<usize>>,
    may_fail: bool,
    has_error: bool,
}

impl Outcome {
    /// Takes the next points, with the condition's result there unless it gave an error.
    fn add(&mut self, points: &Range<usize>, result: Option<BooleanBuffer>) {
        self.has_error |= result.is_none();
        self.may_fail |= result.as_ref().is_none_or(|result| result.count_set_bits() < points.len());
        let span = match &result {
            Some(result) => result.set_slices().reduce(|(start, _), (_, end)| (start, end)),
            None => Some((0, points.len())),
        };
        if let Some((start, end)) = span {
            let first = self.may_hold.as_ref().map_or(points.start + start, |earlier| earlier.start);
            self.may_hold = Some(first..points.start + end);
        }
    }
}

/// Puts the bits of `result` at the places that are set in `mask`.
fn spread(result: &BooleanBuffer, mask: &BooleanBuffer) -> BooleanBuffer {
    let mut spread = BooleanBufferBuilder::new(mask.len());
    let mut next = result.offset();
    for (start, end) in mask.set_slices() {
        spread.append_n(start - spread.len(), false);
        spread.append_packed_range(next..next + end - start, result.values());
        next += end - start;
    }
    spread.append_n(mask.len() - spread.len(), false);
    spread.finish()
}

impl Reader for PointsReader {
    fn batches(
        self: Arc<Self>,
        portions: Vec<Portion>,
        at_once: usize,
        tally: Arc<Tally>,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let (reader, counting) = (self.clone(), tally.clone());
        let plans =
            in_parallel(stream::iter(portions).map(Ok), at_once, move |portion| reader.plan(&portion, &counting));
        let tasks = plans.map_ok(|tasks| stream::iter(tasks).map(Ok)).try_flatten();

        let reader = self.clone();
        let blocks = in_parallel(tasks, at_once, move |(selection, open): Task| {
            Ok((Arc::new(Block::read(&reader.points, selection, &reader.columns_for(&open), &tally)?), open))
        });

        let batches = blocks.map_ok(move |(block, open)| {
            let reader = self.clone();
            let windows = block.clone().windows();
            stream::iter(windows.filter_map(move |window| reader.matching(&block, &window, &open).transpose()))
        });
        batches.try_flatten().boxed()
    }
}

impl std::fmt::Display for PointsReader {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let names: Vec<&str> = self.schema.fields().iter().map(|field| field.name().as_str()).collect();
        let conditions: Vec<String> = self.conditions.iter().map(|condition| condition.test.to_string()).collect();
        write!(f, "{:?}, columns=[{}], conditions=[{}]", self.points, names.join(", "), conditions.join(", "))
    }
}
