//! Some rows of one fragment, which a thread can read column by column.

use arrow::array::{ArrayRef, AsArray, RecordBatch, new_empty_array, new_null_array};
use lance_table::format::Fragment;

use super::decode;
use super::leaves::Leaf;
use super::pages::Pages;
use super::projection::{Projection, array_at};
use super::prune::Pruner;
use super::snapshot::{Address, BatchLimits, Snapshot};
use super::values::{Piece, Shapes, Values};
use crate::error::{Error, Result};
use crate::runtime::check_interrupt;
use crate::table::layout::conform::conform;
use crate::table::layout::names::{DIM_NAMES, DIM_SIZES, VALUES};
use crate::table::layout::{Column, REPAIR_HINT, names, stats};

/// Rows of one fragment, in order. They are few enough for their shapes and attributes to be read at once.
#[derive(Clone)]
pub struct Portion {
    snapshot: Snapshot,
    /// The fragment's position in the table.
    position: usize,
    rows: Vec<u32>,
}

/// The shapes and leaves that were read of a portion.
pub struct Outline(RecordBatch);

impl Outline {
    /// The shapes of a column that was asked for.
    pub fn shapes(&self, column: &Column) -> Shapes {
        Shapes::of(self.0.column_by_name(&column.field).expect("asked for").as_struct())
    }

    /// The values of a leaf that was asked for, null where it is not set.
    pub fn leaf(&self, leaf: &Leaf) -> Result<ArrayRef> {
        let unset = || new_null_array(&leaf.kind, self.0.num_rows());
        Ok(array_at(&self.0, &leaf.path)?.unwrap_or_else(unset))
    }
}

impl Portion {
    /// Divides rows of the fragment at this position into about equal portions of at most `most_rows`.
    pub(super) fn divide(snapshot: &Snapshot, position: usize, rows: &[u32], most_rows: usize) -> Result<Vec<Self>> {
        let limits =
            BatchLimits { rows: rows.len().div_ceil(rows.len().div_ceil(most_rows)), ..BatchLimits::default() };
        let lengths = snapshot.batch_lengths(&snapshot.fragments()[position], &Projection::empty(), rows, limits)?;
        let mut rest = rows;
        let portion = |length| {
            let rows = rest.split_off(..length).expect("the lengths add up").to_vec();
            Self { snapshot: snapshot.clone(), position, rows }
        };
        Ok(lengths.into_iter().map(portion).collect())
    }

    /// All rows of a fragment, deleted or not, so that each is at the position of its number.
    pub fn of_fragment(snapshot: &Snapshot, id: u32) -> Result<Self> {
        let position = snapshot.fragments().iter().position(|fragment| fragment.id as u32 == id);
        let position = position.ok_or_else(|| Error::stopped(format!("this version has no fragment {id}")))?;
        let rows = (0..snapshot.physical_rows(&snapshot.fragments()[position])? as u32).collect();
        Ok(Self { snapshot: snapshot.clone(), position, rows })
    }

    fn fragment(&self) -> &Fragment {
        &self.snapshot.fragments()[self.position]
    }

    fn with_rows(&self, rows: Vec<u32>) -> Self {
        Self { snapshot: self.snapshot.clone(), position: self.position, rows }
    }

    /// The version that the rows are of.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether no row is left.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The rows at these positions, which ascend.
    pub fn part(&self, positions: impl IntoIterator<Item = usize>) -> Self {
        self.with_rows(positions.into_iter().map(|position| self.rows[position]).collect())
    }

    /// The rows whose stats leave a match possible.
    pub fn pruned(&self, pruner: &Pruner) -> Result<Self> {
        Ok(self.with_rows(pruner.apply(&self.snapshot, self.fragment(), &self.rows)?))
    }

    /// The key of each row, or else its address.
    pub fn labels(&self) -> Result<Vec<String>> {
        let fragment = self.fragment().id as u32;
        self.snapshot.labels(&self.rows.iter().map(|&row| Address { fragment, row }).collect::<Vec<_>>())
    }

    /// How messages name the row at this position.
    pub fn label(&self, position: usize) -> Result<String> {
        Ok(self.part([position]).labels()?.remove(0))
    }

    /// The error for a row whose variable has values, shape and dimensions that do not agree.
    pub fn damage(&self, position: usize, variable: &str) -> Error {
        match self.label(position) {
            Ok(label) => {
                Error::stopped(format!("{label}: {variable} does not have the shape that it states")).hint(REPAIR_HINT)
            }
            Err(error) => error,
        }
    }

    /// Reads the shapes of these columns, and these leaves.
    pub fn outline<'a>(
        &self,
        columns: impl IntoIterator<Item = &'a Column>,
        leaves: impl IntoIterator<Item = &'a Leaf>,
    ) -> Result<Outline> {
        let mut paths = rustc_hash::FxHashSet::default();
        paths.extend(leaves.into_iter().map(|leaf| leaf.path.iter().map(String::as_str).collect::<Vec<_>>()));
        for column in columns {
            paths.extend([DIM_NAMES, DIM_SIZES].map(|part| vec![column.field.as_str(), part]));
        }
        if paths.is_empty() {
            // Going through a wide schema for every block would show in a query's time.
            return self.take(&Projection::empty()).map(Outline);
        }
        let is_wanted = |path: &[&str]| (2..=path.len()).any(|length| paths.contains(&path[..length]));
        self.take(&self.snapshot.project(is_wanted)).map(Outline)
    }

    fn take(&self, projection: &Projection) -> Result<RecordBatch> {
        check_interrupt()?;
        if self.is_empty() {
            return Ok(RecordBatch::new_empty(projection.schema.clone()));
        }
        let stored = projection.within([self.fragment()]);
        conform(&self.snapshot.take(self.fragment(), &stored, &self.rows)?, &projection.schema)
    }

    fn values_of(&self, column: &Column) -> Projection {
        self.snapshot.project(|path| path.starts_with(&[&column.field, VALUES]))
    }

    /// Reads a column's values, however many they are. The portion has at least one row.
    ///
    /// The parts of a portion share their `pages`, so that the files are opened once.
    pub fn values(&self, column: &Column, pages: &Pages) -> Result<Values> {
        check_interrupt()?;
        let Some(tiles) = pages.tiles(&self.snapshot, self.fragment(), column)? else {
            return self.lists(column, pages);
        };
        let tiles = self.rows.iter().map(|&row| tiles[row as usize].as_ref());
        let mut values = Values::default();
        if tiles.clone().all(|tiles| tiles.is_some()) {
            values.push(Piece { flat: new_empty_array(column.kind()), ranges: vec![0..0; self.len()] });
        } else {
            values = self.lists(column, pages)?;
        }
        for (position, tiles) in tiles.enumerate() {
            tiles.inspect(|tiles| values.set_tiles(position, tiles));
        }
        Ok(values)
    }

    fn lists(&self, column: &Column, pages: &Pages) -> Result<Values> {
        let is_plain = decode::plain_type(column.kind()) == *column.kind();
        if is_plain && let Some(values) = pages.read(&self.snapshot, self.fragment(), column, &self.rows) {
            return Ok(values);
        }
        let projection = self.values_of(column);
        let mut values = Values::default();
        self.snapshot.read_batch(self.fragment(), &projection.within([self.fragment()]), &self.rows, |_, batch| {
            let piece = Piece::of(conform(&batch, &projection.schema)?.column(0).as_struct().column(0).as_list());
            values.push(Piece { flat: decode::plain(&piece.flat)?, ..piece });
            Ok(())
        })?;
        Ok(values)
    }

    /// The least and the greatest value of each row: from the stats, or else by reading the values.
    pub fn bounds(&self, column: &Column) -> Result<[ArrayRef; 2]> {
        let stats_column = names::of_stats(&column.field);
        let stats = self.snapshot.project(|path| path[0] == stats_column);
        let batch = self.take(&stats)?;
        let with_stats = batch.columns().first().map_or(0, |stats| stats.len() - stats.null_count());
        // Another writer may have stored values without their stats.
        if with_stats == self.len()
            || with_stats > 0
                && with_stats == self.snapshot.presence(self.fragment(), column, &self.rows)?.count_set_bits()
        {
            let bound = |name: &str| {
                let stored = array_at(&batch, &[stats_column.clone(), name.into()])?;
                decode::plain(&stored.expect("projected"))
            };
            return Ok([bound("min")?, bound("max")?]);
        }
        let mut parts = [(); 2].map(|()| vec![new_empty_array(&decode::plain_type(column.kind()))]);
        self.snapshot.read(self.fragment(), &self.values_of(column), &self.rows, |_, batch| {
            let lists = batch.column(0).as_struct().column(0).as_list::<i32>();
            let bounds = stats::bounds(&decode::plain(lists.values())?, lists.value_offsets())?;
            parts.iter_mut().zip(bounds).for_each(|(parts, bound)| parts.push(bound));
            Ok(())
        })?;
        let join = |parts: &[ArrayRef]| arrow::compute::concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>());
        Ok([join(&parts[0])?, join(&parts[1])?])
    }
}
