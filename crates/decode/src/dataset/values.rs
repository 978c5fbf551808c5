//! The values of one variable, whether they are in memory or in tiles.

use std::io::{Error, Result};
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, MutableArrayData, make_array};
use arrow::datatypes::DataType;

use super::bounds::Extremes;
use super::text_bytes;
use crate::tiles::Tiles;

/// Decoded values, flat and in C order. Tiles are decoded when they are asked for, and that may fail.
#[derive(Clone, Debug)]
pub enum Values {
    Array(ArrayRef),
    Tiles(Box<Tiles>),
}

impl From<ArrayRef> for Values {
    fn from(array: ArrayRef) -> Self {
        Self::Array(array)
    }
}

impl From<Tiles> for Values {
    fn from(tiles: Tiles) -> Self {
        Self::Tiles(Box::new(tiles))
    }
}

impl Values {
    /// How many there are.
    pub fn len(&self) -> usize {
        match self {
            Self::Array(array) => array.len(),
            Self::Tiles(tiles) => tiles.description.grid.values(),
        }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Their type after decoding.
    pub fn data_type(&self) -> &DataType {
        match self {
            Self::Array(array) => array.data_type(),
            Self::Tiles(tiles) => &tiles.kind,
        }
    }

    /// What they take as they are now: decoded, or compressed.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Array(array) => match array.as_string_opt::<i32>() {
                Some(texts) => text_bytes(texts) + 4 * texts.len(),
                None => array.len() * array.data_type().primitive_width().unwrap_or(1),
            },
            Self::Tiles(tiles) => tiles.shard.size as usize,
        }
    }

    /// Their tiles, if they are in tiles.
    pub fn tiles(&self) -> Option<&Tiles> {
        if let Self::Tiles(tiles) = self { Some(tiles) } else { None }
    }

    /// All of them in one array.
    pub fn whole(&self) -> Result<ArrayRef> {
        self.first(self.len())
    }

    /// At most this many, from the start.
    pub fn first(&self, count: usize) -> Result<ArrayRef> {
        self.at(std::slice::from_ref(&(0..count.min(self.len()))))
    }

    /// Those at these positions, one range after the other.
    pub fn at(&self, ranges: &[Range<usize>]) -> Result<ArrayRef> {
        match (self, ranges) {
            (Self::Tiles(tiles), _) => tiles.reader().read(ranges),
            (Self::Array(array), [range]) => Ok(array.slice(range.start, range.len())),
            (Self::Array(array), _) => {
                let all = array.to_data();
                let mut chosen = MutableArrayData::new(vec![&all], false, ranges.iter().map(Range::len).sum());
                ranges.iter().for_each(|range| chosen.extend(0, range.start, range.end));
                Ok(make_array(chosen.freeze()))
            }
        }
    }

    /// All of them in order, in pieces that take little further memory. There is at least one.
    pub fn pieces(&self) -> Box<dyn Iterator<Item = Result<ArrayRef>> + '_> {
        match self {
            Self::Array(array) => Box::new(std::iter::once(Ok(array.clone()))),
            Self::Tiles(tiles) => {
                let mut reader = tiles.reader();
                Box::new(tiles.description.grid.bands().map(move |band| reader.read(&[band])))
            }
        }
    }

    /// An array that has the same least and greatest value.
    pub fn with_same_bounds(&self) -> Result<ArrayRef> {
        match self.tiles().map(|tiles| &tiles.extremes) {
            None => self.whole(),
            Some(Some(known)) => Ok(known.clone()),
            Some(None) => {
                let mut extremes = Extremes::default();
                for piece in self.pieces() {
                    extremes.add(&piece?).map_err(Error::other)?;
                }
                extremes.finish().map_err(Error::other)
            }
        }
    }

    /// The bytes that their file had for them, if those have been kept.
    pub fn as_in_file(&self) -> Result<Option<Vec<u8>>> {
        let kept = self.tiles().filter(|tiles| tiles.description.is_as_in_file);
        kept.map(|tiles| tiles.reader().read_all_stored()).transpose()
    }
}
