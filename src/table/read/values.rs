//! The values and the shapes that one column has in some rows.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StringArray, StructArray, UInt32Array, new_null_array};
use arrow::buffer::{NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::compute::FilterPredicate;
use arrow::datatypes::{DataType, UInt32Type};
use ndkeep_decode::dataset;
use ndkeep_decode::tiles::{TileReader, Tiles};

use crate::error::Result;
use crate::table::layout::names::{DIM_NAMES, DIM_SIZES};

/// The values of neighbouring rows in one array.
pub(super) struct Piece {
    /// It may have values that belong to no row. Text may be in a dictionary.
    pub flat: ArrayRef,
    /// Where each row's values are. A row without the variable has none.
    pub ranges: Vec<Range<usize>>,
}

impl Piece {
    pub fn of(lists: &ListArray) -> Self {
        let ranges = lists.value_offsets().windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
        Self { flat: lists.values().clone(), ranges: ranges.collect() }
    }
}

/// The values of several rows, which are taken by their positions in a [`Pool`].
///
/// They stay in the arrays that they were read into, as joining those would copy them all. Tiles are read only when a
/// value in them is taken.
#[derive(Default)]
pub struct Values {
    pools: Vec<Pool>,
    /// For each row, the position of its pool and where its values are in that.
    rows: Vec<(usize, Range<usize>)>,
}

/// The values of one or more rows, end to end. Text may be in a dictionary.
pub struct Pool(Held);

enum Held {
    Array(ArrayRef),
    Tiles(Box<Mutex<TileReader>>),
}

impl Values {
    pub(super) fn push(&mut self, piece: Piece) {
        self.rows.extend(piece.ranges.into_iter().map(|range| (self.pools.len(), range)));
        self.pools.push(Pool(Held::Array(piece.flat)));
    }

    /// Gives the row at this position tiles in place of its list.
    pub(super) fn set_tiles(&mut self, row: usize, tiles: &Tiles) {
        self.rows[row] = (self.pools.len(), 0..tiles.description.grid.values());
        self.pools.push(Pool(Held::Tiles(Box::new(tiles.reader().into()))));
    }

    /// The arrays that have been read, among which is all text.
    pub fn arrays(&self) -> impl Iterator<Item = &ArrayRef> {
        self.pools.iter().filter_map(|pool| if let Held::Array(array) = &pool.0 { Some(array) } else { None })
    }

    /// How many tiles have been read so far, and how many the rows have.
    pub fn count_tiles(&self) -> (usize, usize) {
        let readers = self
            .pools
            .iter()
            .filter_map(|pool| if let Held::Tiles(tiles) = &pool.0 { Some(lock(tiles)) } else { None });
        readers.fold((0, 0), |(read, all), reader| {
            (read + reader.tiles_read(), all + reader.tiles().description.grid.tiles())
        })
    }

    /// The pool with a row's values.
    pub fn pool_of(&self, row: usize) -> &Pool {
        &self.pools[self.rows[row].0]
    }

    /// Where a row's values are in its pool.
    pub fn range_of(&self, row: usize) -> Range<usize> {
        self.rows[row].1.clone()
    }

    /// Whether two rows have their values in the same pool.
    pub fn share_pool(&self, row: usize, other: usize) -> bool {
        self.rows[row].0 == self.rows[other].0
    }

    /// The values of one row alone.
    pub fn of_row(&self, row: usize) -> dataset::Values {
        match &self.pool_of(row).0 {
            Held::Array(array) => array.slice(self.range_of(row).start, self.range_of(row).len()).into(),
            Held::Tiles(reader) => lock(reader).tiles().clone().into(),
        }
    }
}

fn lock(reader: &Mutex<TileReader>) -> MutexGuard<'_, TileReader> {
    reader.lock().expect("not poisoned")
}

impl From<ArrayRef> for Pool {
    fn from(array: ArrayRef) -> Self {
        Self(Held::Array(array))
    }
}

impl Pool {
    /// Whether 32 bits can count its values.
    pub fn is_short(&self) -> bool {
        match &self.0 {
            Held::Array(array) => u32::try_from(array.len()).is_ok(),
            Held::Tiles(_) => true,
        }
    }

    /// This many nulls of its type.
    pub fn nulls(&self, count: usize) -> ArrayRef {
        let kind: DataType = match &self.0 {
            Held::Array(array) => array.data_type().clone(),
            Held::Tiles(reader) => lock(reader).tiles().kind.clone(),
        };
        new_null_array(&kind, count)
    }

    /// The chosen values of a range, or all of them.
    pub fn slice(&self, range: Range<usize>, chosen: Option<&FilterPredicate>) -> Result<ArrayRef> {
        Ok(match (&self.0, chosen) {
            (Held::Array(array), None) => array.slice(range.start, range.len()),
            (Held::Array(array), Some(chosen)) => chosen.filter(&array.slice(range.start, range.len()))?,
            (Held::Tiles(reader), None) => lock(reader).read(&[range])?,
            (Held::Tiles(_), Some(chosen)) => {
                self.take(&chosen.filter(&UInt32Array::from_iter_values(range.start as u32..range.end as u32))?)?
            }
        })
    }

    /// The values at these positions. In a pool of one row alone, none may be null.
    pub fn take(&self, positions: &dyn Array) -> Result<ArrayRef> {
        Ok(match &self.0 {
            Held::Array(array) => arrow::compute::take(array, positions, None)?,
            Held::Tiles(reader) => {
                let runs = positions.as_primitive::<UInt32Type>().values().chunk_by(|one, next| one + 1 == *next);
                let ranges: Vec<Range<usize>> = runs.map(|run| run[0] as usize..run[0] as usize + run.len()).collect();
                lock(reader).read(&ranges)?
            }
        })
    }
}

/// The dimensions of a variable in several rows.
pub struct Shapes {
    absent: Option<NullBuffer>,
    name_offsets: OffsetBuffer<i32>,
    names: StringArray,
    size_offsets: OffsetBuffer<i32>,
    sizes: ScalarBuffer<u32>,
}

impl Shapes {
    pub(super) fn of(column: &StructArray) -> Self {
        let list = |name| column.column_by_name(name).expect("projected").as_list::<i32>();
        Self {
            absent: column.nulls().cloned(),
            name_offsets: list(DIM_NAMES).offsets().clone(),
            names: list(DIM_NAMES).values().as_string().clone(),
            size_offsets: list(DIM_SIZES).offsets().clone(),
            sizes: list(DIM_SIZES).values().as_primitive::<UInt32Type>().values().clone(),
        }
    }

    /// Whether a row has the variable.
    pub fn has(&self, row: usize) -> bool {
        self.absent.as_ref().is_none_or(|absent| absent.is_valid(row))
    }

    /// The names of a row's dimensions.
    pub fn names(&self, row: usize) -> impl ExactSizeIterator<Item = &str> + Clone {
        (self.name_offsets[row] as usize..self.name_offsets[row + 1] as usize).map(|at| self.names.value(at))
    }

    /// The sizes of a row's dimensions.
    pub fn sizes(&self, row: usize) -> &[u32] {
        &self.sizes[self.size_offsets[row] as usize..self.size_offsets[row + 1] as usize]
    }

    /// Whether two rows have the variable on the same dimensions, or both lack it.
    pub fn are_alike(&self, row: usize, other: usize) -> bool {
        self.has(row) == self.has(other) && self.names(row).eq(self.names(other))
    }
}
