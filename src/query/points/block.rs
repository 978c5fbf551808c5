//! Datasets whose values have been read, and the broadcasting of those to columns of points.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::FilterPredicate;
use arrow::datatypes::DataType;
use rustc_hash::{FxHashMap, FxHashSet};

use super::grid::Grid;
use super::runs::Runs;
use super::{Content, Points};
use crate::error::Result;
use crate::query::columns::{Offsets, fold};
use crate::query::reading::Tally;
use crate::table::{Pages, Portion, Values};

/// About how much is read at once. It is little, so that the values are still in the cache when they are used.
const BLOCK_BYTES: usize = 4 << 20;
/// What a text is taken to need before it is read.
const TEXT_BYTES: usize = 8;
const WINDOW_POINTS: usize = 32_768;
const WINDOW_BYTES: usize = 32 << 20;

/// Datasets with their grids, whose values have not been read.
pub struct Selection {
    pub portion: Portion,
    pub pages: Arc<Pages>,
    /// One for each row of the portion.
    pub grids: Vec<Grid>,
}

fn variables_of(points: &Points, columns: &[usize]) -> FxHashSet<usize> {
    columns.iter().filter_map(|&column| points.contents[column].variable()).collect()
}

impl Selection {
    /// Keeps the datasets for which `is_kept` is set.
    pub fn retain(&mut self, is_kept: &[bool]) {
        self.portion = self.portion.part((0..is_kept.len()).filter(|&position| is_kept[position]));
        let mut is_kept = is_kept.iter();
        self.grids.retain(|_| is_kept.next() == Some(&true));
    }

    /// Divides the datasets so that these columns of each part make a block of the right size.
    pub fn divide(self, points: &Points, columns: &[usize]) -> Vec<Self> {
        let variables: Vec<usize> = variables_of(points, columns).into_iter().collect();
        let width = |variable: usize| points.variables[variable].columns[0].kind().primitive_width();
        let widths: Vec<usize> = variables.iter().map(|&variable| width(variable).unwrap_or(TEXT_BYTES)).collect();
        let mut parts: Vec<Vec<Grid>> = Vec::new();
        let mut filled = 0;
        for grid in self.grids {
            let count = |variable| grid.placement(variable).map_or(0, |placement| grid.count(placement));
            let bytes = variables.iter().zip(&widths).map(|(&variable, width)| count(variable).min(1 << 32) * width);
            let bytes: usize = bytes.sum();
            filled += bytes;
            match parts.last_mut() {
                Some(part) if filled <= BLOCK_BYTES => part.push(grid),
                _ => {
                    parts.push(vec![grid]);
                    filled = bytes;
                }
            }
        }
        let mut end = 0;
        let selection = |grids: Vec<Grid>| {
            end += grids.len();
            Self { portion: self.portion.part(end - grids.len()..end), pages: self.pages.clone(), grids }
        };
        parts.into_iter().map(selection).collect()
    }
}

/// Datasets with what some columns need of them.
pub struct Block {
    points: Arc<Points>,
    grids: Vec<Grid>,
    /// By variable, and then by sibling.
    values: FxHashMap<usize, Vec<Values>>,
    /// By column.
    details: FxHashMap<usize, ArrayRef>,
    offsets: Offsets,
    /// The most that one point takes, counting each text that it repeats.
    point_bytes: usize,
    tally: Arc<Tally>,
}

impl Drop for Block {
    /// Only now is it known which tiles were needed.
    fn drop(&mut self) {
        for (read, all) in self.values.values().flatten().map(Values::count_tiles) {
            self.tally.add_tiles(read, all);
        }
    }
}

/// Points of a block, in order: positions of datasets, each with a range of its points.
///
/// Each of the table's columns has the values of all these datasets in one pool.
#[derive(Default)]
pub struct Window {
    pub parts: Vec<(usize, Range<usize>)>,
    pub points: usize,
}

impl Block {
    /// Reads what these columns need.
    pub fn read(points: &Arc<Points>, selection: Selection, columns: &[usize], tally: &Arc<Tally>) -> Result<Self> {
        let Selection { portion, pages, grids } = selection;
        let mut values = FxHashMap::default();
        for variable in variables_of(points, columns) {
            let columns = points.variables[variable].columns.iter();
            let siblings: Vec<Values> = columns.map(|column| portion.values(column, &pages)).collect::<Result<_>>()?;
            for (row, grid) in grids.iter().enumerate() {
                if grid.placement(variable).is_some_and(|at| siblings[at.sibling].range_of(row).len() != grid.count(at))
                {
                    return Err(portion.damage(row, &points.variables[variable].name));
                }
            }
            values.insert(variable, siblings);
        }
        let mut leaves = Vec::new();
        let mut has_index = false;
        for &column in columns {
            match &points.contents[column] {
                Content::Detail(detail) => leaves.extend(detail.leaves()),
                content => has_index |= matches!(content, Content::Index(_)),
            }
        }
        leaves.extend(points.splits.0.iter().filter(|_| has_index));
        let outline = portion.outline([], leaves)?;
        let mut details = FxHashMap::default();
        for &column in columns {
            if let Content::Detail(detail) = &points.contents[column] {
                details.insert(column, detail.read(&outline, portion.len())?);
            }
        }
        let longest = |values: &Values| values.arrays().map(|array| longest_item(array)).max().unwrap_or(0);
        let longest_items = values.values().flatten().map(longest).chain(details.values().map(|all| longest_item(all)));
        let point_bytes = longest_items.map(|bytes| 8 + bytes).sum();
        let offsets = points.splits.read(&outline)?;
        Ok(Self { points: points.clone(), grids, values, details, offsets, point_bytes, tally: tally.clone() })
    }

    /// Divides the points into windows that are small enough for a batch.
    pub fn windows(self: Arc<Self>) -> impl Iterator<Item = Window> {
        let most_points = (WINDOW_BYTES / self.point_bytes.max(1)).clamp(1, WINDOW_POINTS);
        let (mut dataset, mut start) = (0, 0);
        std::iter::from_fn(move || {
            let mut window = Window::default();
            while window.points < most_points && dataset < self.grids.len() {
                if window.parts.first().is_some_and(|(first, _)| !self.share_pools(*first, dataset)) {
                    break;
                }
                let all = self.grids[dataset].len();
                let stretch = self.grids[dataset].stretch_from(start);
                start = stretch.start;
                let end = stretch.end.min(start.saturating_add(most_points - window.points));
                window.parts.extend((end > start).then_some((dataset, start..end)));
                window.points += end - start;
                (dataset, start) = if end == all { (dataset + 1, 0) } else { (dataset, end) };
            }
            (window.points > 0).then_some(window)
        })
    }

    fn share_pools(&self, dataset: usize, other: usize) -> bool {
        self.values.values().flatten().all(|values| values.share_pool(dataset, other))
    }

    /// One column at the chosen points of a window.
    pub fn column(&self, column: usize, window: &Window, chosen: Option<&FilterPredicate>) -> Result<ArrayRef> {
        let kind = self.points.fields[column].data_type();
        match &self.points.contents[column] {
            Content::Values(variable) => self.broadcast(*variable, kind, window, chosen).map(fold::for_sql),
            Content::StoredValues(variable) => self.broadcast(*variable, kind, window, chosen),
            Content::Index(dimension) => {
                let place = |dataset: usize, strides: &mut [usize]| {
                    let axis = self.grids[dataset].pattern.dimensions.iter().position(|name| name == dimension)?;
                    strides[axis] = 1;
                    usize::try_from(self.offsets.along(dimension, dataset)).ok()
                };
                self.runs(window, place).indices(chosen)
            }
            Content::Detail(_) => {
                let mut runs = Runs::default();
                for (dataset, points) in &window.parts {
                    runs.push_repeated(*dataset, points.len());
                }
                runs.gather(&self.details[&column].clone().into(), chosen)
            }
        }
    }

    fn broadcast(
        &self,
        variable: usize,
        kind: &DataType,
        window: &Window,
        chosen: Option<&FilterPredicate>,
    ) -> Result<ArrayRef> {
        let mut siblings = Vec::new();
        for (sibling, values) in self.values[&variable].iter().enumerate() {
            let place = |dataset: usize, strides: &mut [usize]| {
                let grid = &self.grids[dataset];
                let placement = grid.placement(variable).filter(|placement| placement.sibling == sibling)?;
                let mut stride = 1;
                for &axis in placement.axes.iter().rev() {
                    strides[axis] += stride;
                    stride *= grid.sizes[axis] as usize;
                }
                Some(values.range_of(dataset).start)
            };
            siblings.push(self.runs(window, place).gather(values.pool_of(window.parts[0].0), chosen)?);
        }
        let length = siblings[0].len();
        fold::fold(&self.points.variables[variable].name, siblings, kind, length)
    }

    /// `place` sets a dataset's strides and gives its first position, or `None` if its points are null.
    fn runs(&self, window: &Window, place: impl Fn(usize, &mut [usize]) -> Option<usize>) -> Runs {
        let mut runs = Runs::default();
        let mut strides = Vec::new();
        for (dataset, points) in &window.parts {
            let sizes = &self.grids[*dataset].sizes;
            strides.clear();
            strides.resize(sizes.len(), 0);
            match place(*dataset, &mut strides) {
                Some(first) => runs.push_grid(first, sizes, &strides, points.clone()),
                None => runs.push_nulls(points.len()),
            }
        }
        runs
    }
}

/// At least the bytes that any one item takes beyond its fixed size.
fn longest_item(array: &dyn Array) -> usize {
    match array.data_type() {
        DataType::Utf8 => {
            // In 32 bits, the compiler compares several lengths at once.
            let offsets = array.as_string::<i32>().value_offsets();
            offsets.iter().zip(&offsets[1..]).fold(0, |longest, (start, end)| longest.max(end - start)) as usize
        }
        DataType::Dictionary(..) => longest_item(array.as_any_dictionary().values()),
        DataType::Struct(_) => array.as_struct().columns().iter().map(|part| 8 + longest_item(part)).sum(),
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            lists.offsets().lengths().max().unwrap_or(0) * (8 + longest_item(lists.values()))
        }
        _ => 0,
    }
}
