//! Reads a box of one variable from many rows. It reads no row and no tile that has nothing in the box.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use ndkeep_decode::dataset::flat;
use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::block::{Axis, Block, Run};
use super::excerpt::Excerpt;
use crate::error::{Error, Result};
use crate::query::reading::in_parallel;
use crate::runtime::block_on;
use crate::table::{Column, Pages, Portion, Shapes, Snapshot};

/// Each keeps a file open.
const REMEMBERED_FRAGMENTS: usize = 32;
/// How many values are read at once, unless one row has more.
const BATCH_VALUES: usize = 4 << 20;

/// What is wanted of one variable. The result has the `steps` first, and then the `axes`.
#[derive(Deserialize)]
pub struct Selection {
    variable: String,
    /// The result's type, as a position in the flat format's types.
    code: usize,
    /// The dimension whose steps the rows are told to give. A row without it gives the same for each.
    along: Option<String>,
    steps: usize,
    /// Each other dimension, and the ranges that are wanted of it.
    axes: Vec<(String, Vec<[usize; 2]>)>,
    rows: Vec<Wanted>,
}

/// A row's fragment and number, where it starts on each of the axes, and runs of steps: to, from and length.
#[derive(Deserialize)]
struct Wanted(u32, u32, Vec<usize>, Vec<[usize; 3]>);

/// Keeps what it has learnt about fragments, since the next selection is mostly for the same ones.
pub struct Reader {
    snapshot: Snapshot,
    fragments: FxHashMap<u32, OpenFragment>,
}

struct OpenFragment {
    all_rows: Portion,
    pages: Arc<Pages>,
    /// By the column's field.
    shapes: FxHashMap<String, Shapes>,
}

/// A row that has something in the box.
struct Source {
    row: usize,
    values: usize,
    axes: Vec<Axis>,
}

/// Rows of one fragment that are read together.
struct Batch {
    all_rows: Portion,
    pages: Arc<Pages>,
    column: Column,
    sources: Vec<Source>,
}

impl Reader {
    /// A reader of one version.
    pub fn new(snapshot: &Snapshot) -> Self {
        Self { snapshot: snapshot.clone(), fragments: FxHashMap::default() }
    }

    /// The values in C order, and the texts that they stand for. Where no row gives one, it is missing.
    pub fn read(&mut self, selection: &Selection) -> Result<(Vec<u8>, Vec<String>)> {
        let length = selection.steps * selection.sizes().product::<usize>();
        let mut block = Block::new(&flat::TYPES[selection.code], length);
        let mut wanted: Vec<&Wanted> = selection.rows.iter().collect();
        wanted.sort_by_key(|Wanted(fragment, row, ..)| (*fragment, *row));
        let columns = self.snapshot.columns_of(&selection.variable);
        let in_context = |error: Error| error.context(&selection.variable);
        let mut batches = Vec::new();
        for in_fragment in wanted.chunk_by(|one, next| one.0 == next.0) {
            let fragment = self.open(in_fragment[0].0)?;
            for column in &columns {
                batches.extend(fragment.batches(column, selection, in_fragment).map_err(in_context)?);
            }
        }
        let excerpts = in_parallel(futures::stream::iter(batches).map(Ok), self.snapshot.useful_readers(), Batch::read);
        let fill = |excerpts: Vec<Excerpt>| {
            std::future::ready(excerpts.iter().try_for_each(|excerpt| block.fill(&excerpt.values, &excerpt.axes)))
        };
        block_on(excerpts.try_for_each(fill)).map_err(in_context)?;
        Ok((block.bytes, block.texts.into_iter().collect()))
    }

    fn open(&mut self, id: u32) -> Result<&mut OpenFragment> {
        if !self.fragments.contains_key(&id) {
            if self.fragments.len() >= REMEMBERED_FRAGMENTS {
                self.fragments.clear();
            }
            let all_rows = Portion::of_fragment(&self.snapshot, id)?;
            self.fragments.insert(id, OpenFragment { all_rows, pages: Arc::default(), shapes: FxHashMap::default() });
        }
        Ok(self.fragments.get_mut(&id).expect("just opened"))
    }
}

impl OpenFragment {
    fn batches(&mut self, column: &Column, selection: &Selection, wanted: &[&Wanted]) -> Result<Vec<Batch>> {
        if !self.shapes.contains_key(&column.field) {
            self.shapes.insert(column.field.clone(), self.all_rows.outline([column], [])?.shapes(column));
        }
        let shapes = &self.shapes[&column.field];
        let mut batches: Vec<Batch> = Vec::new();
        let mut batch_values = 0;
        for wanted in wanted.iter().filter(|wanted| shapes.has(wanted.1 as usize)) {
            let source = selection.source(wanted, shapes);
            let source = source.ok_or_else(|| self.all_rows.damage(wanted.1 as usize, &column.name))?;
            if source.axes.iter().any(|axis| axis.runs.is_empty()) {
                continue;
            }
            batch_values += source.values;
            match batches.last_mut() {
                Some(batch) if batch_values <= BATCH_VALUES => batch.sources.push(source),
                _ => {
                    batch_values = source.values;
                    let (all_rows, pages) = (self.all_rows.clone(), self.pages.clone());
                    batches.push(Batch { all_rows, pages, column: column.clone(), sources: vec![source] });
                }
            }
        }
        Ok(batches)
    }
}

impl Batch {
    fn read(self) -> Result<Vec<Excerpt>> {
        let Self { all_rows, pages, column, sources } = self;
        let values = all_rows.part(sources.iter().map(|source| source.row)).values(&column, &pages)?;
        let excerpt = |(position, source): (usize, Source)| match values.of_row(position) {
            row if row.len() == source.values => Excerpt::of(&row, source.axes),
            _ => Err(all_rows.damage(source.row, &column.name)),
        };
        sources.into_iter().enumerate().map(excerpt).collect()
    }
}

impl Selection {
    fn sizes(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.axes.iter().map(|(_, ranges)| ranges.iter().map(|[start, end]| end - start).sum())
    }

    /// `None` if the row does not have the dimensions that are asked for.
    fn source(&self, Wanted(_, row, origin, steps): &Wanted, shapes: &Shapes) -> Option<Source> {
        let row = *row as usize;
        let sizes = shapes.sizes(row);
        let size_and_stride = |dimension: &String| {
            let axis = shapes.names(row).position(|name| name == dimension)?;
            Some((*sizes.get(axis)? as usize, sizes[axis + 1..].iter().map(|&size| size as usize).product()))
        };
        let (length, row_stride) = self.along.as_ref().and_then(size_and_stride).unwrap_or((usize::MAX, 0));
        let runs: Vec<Run> = steps.iter().map(|&[to, from, length]| Run { to, from, length }).collect();
        runs.iter().all(|run| run.from + run.length <= length).then_some(())?;
        let mut block_stride = self.sizes().product();
        let mut axes = vec![Axis { runs, block_stride, row_stride }];
        for (position, ((dimension, ranges), wanted)) in self.axes.iter().zip(self.sizes()).enumerate() {
            let (size, row_stride) = size_and_stride(dimension)?;
            block_stride /= wanted.max(1);
            axes.push(Axis {
                runs: clip(ranges, origin.get(position).copied().unwrap_or(0), size),
                block_stride,
                row_stride,
            });
        }
        Some(Source { row, values: sizes.iter().map(|&size| size as usize).product(), axes })
    }
}

/// The parts of these ranges that lie in a row, which starts at `origin` and has `size` steps.
fn clip(ranges: &[[usize; 2]], origin: usize, size: usize) -> Vec<Run> {
    let mut runs = Vec::new();
    let mut to = 0;
    for &[start, end] in ranges {
        let (first, last) = (start.max(origin), end.min(origin + size));
        if first < last {
            runs.push(Run { to: to + first - start, from: first - origin, length: last - first });
        }
        to += end - start;
    }
    runs
}
