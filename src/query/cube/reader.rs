//! Reads a box of one variable from many rows. It reads no row and no tile that has nothing in the box.

use std::sync::{Arc, Mutex};

use futures::{StreamExt, TryStreamExt, stream};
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
    fragments: FxHashMap<u32, Arc<OpenFragment>>,
}

struct OpenFragment {
    all_rows: Portion,
    pages: Pages,
    /// By the column's field.
    shapes: Mutex<FxHashMap<String, Arc<Shapes>>>,
}

/// A row that has something in the box.
struct Source {
    row: usize,
    values: usize,
    axes: Vec<Axis>,
}

/// Rows of one fragment that are read together.
struct Batch {
    fragment: Arc<OpenFragment>,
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
        let in_fragments = wanted.chunk_by(|one, next| one.0 == next.0).map(|rows| Ok((self.open(rows[0].0)?, rows)));
        let in_fragments: Vec<(Arc<OpenFragment>, &[&Wanted])> = in_fragments.collect::<Result<_>>()?;
        let readers = self.snapshot.useful_readers();
        let mut batches = Vec::new();
        for column in &columns {
            let (fragments, own) = (in_fragments.iter().map(|(fragment, _)| Ok(fragment.clone())), column.clone());
            let shapes = in_parallel(stream::iter(Vec::from_iter(fragments)), readers, move |each| each.shapes(&own));
            let shapes: Vec<Arc<Shapes>> = block_on(shapes.try_collect()).map_err(in_context)?;
            for ((fragment, rows), shapes) in in_fragments.iter().zip(shapes) {
                batches.extend(fragment.batches(column, &shapes, selection, rows).map_err(in_context)?);
            }
        }
        // Each batch now holds its fragment, whose files close with the last of them.
        drop(in_fragments);
        let excerpts = in_parallel(stream::iter(batches).map(Ok), readers, Batch::read);
        let fill = |excerpts: Vec<Excerpt>| {
            std::future::ready(excerpts.into_iter().try_for_each(|excerpt| block.fill(excerpt.values, &excerpt.axes)))
        };
        block_on(excerpts.try_for_each(fill)).map_err(in_context)?;
        Ok((block.bytes, block.texts.into_iter().collect()))
    }

    fn open(&mut self, id: u32) -> Result<Arc<OpenFragment>> {
        if !self.fragments.contains_key(&id) {
            if self.fragments.len() >= REMEMBERED_FRAGMENTS {
                self.fragments.clear();
            }
            let all_rows = Portion::of_fragment(&self.snapshot, id)?;
            self.fragments
                .insert(id, OpenFragment { all_rows, pages: Pages::default(), shapes: Mutex::default() }.into());
        }
        Ok(self.fragments[&id].clone())
    }
}

impl OpenFragment {
    fn shapes(&self, column: &Column) -> Result<Arc<Shapes>> {
        let mut known = self.shapes.lock().expect("not poisoned");
        if !known.contains_key(&column.field) {
            known.insert(column.field.clone(), self.all_rows.outline([column], [])?.shapes(column).into());
        }
        Ok(known[&column.field].clone())
    }

    fn batches(
        self: &Arc<Self>,
        column: &Column,
        shapes: &Shapes,
        selection: &Selection,
        wanted: &[&Wanted],
    ) -> Result<Vec<Batch>> {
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
                    batches.push(Batch { fragment: self.clone(), column: column.clone(), sources: vec![source] });
                }
            }
        }
        Ok(batches)
    }
}

impl Batch {
    fn read(self) -> Result<Vec<Excerpt>> {
        let Self { fragment, column, sources } = self;
        let OpenFragment { all_rows, pages, .. } = &*fragment;
        let values = all_rows.part(sources.iter().map(|source| source.row)).values(&column, pages)?;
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
