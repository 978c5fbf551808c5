//! A large variable as compressed tiles of its stored numbers, which are read one by one. `docs/table.md` has the
//! format: a Zarr v3 array of one shard.
//!
//! [`Tiling`] says which variables are tiled, and chooses a [`Grid`] for each. A [`ShardWriter`] makes the [`Shard`]
//! through `codec`, and its [`Description`] is the array's metadata. Together they are [`Tiles`], from which a
//! [`TileReader`] takes values.

mod codec;
mod description;
mod grid;
mod reader;
mod shard;
#[cfg(test)]
mod tests;
mod tiling;
mod writer;

use std::io::{Error, Result};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;
pub use codec::Compression;
pub use description::{Description, Meaning};
pub use grid::Grid;
pub use reader::TileReader;
pub use shard::{Shard, Source};
pub use tiling::Tiling;
pub use writer::ShardWriter;

use crate::dataset::bounds::Extremes;

/// The values of one variable in one row. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Tiles {
    pub description: Arc<Description>,
    pub shard: Shard,
    /// The type in which values are handed out. A table's column may have another than decoding gives.
    pub kind: DataType,
    /// The least and the greatest value, if they were noted when the tiles were made.
    pub extremes: Option<ArrayRef>,
}

impl Tiles {
    /// Tiles that have just been made.
    pub fn new(description: Arc<Description>, shard: Shard, extremes: ArrayRef) -> Self {
        Self { description, shard, kind: extremes.data_type().clone(), extremes: Some(extremes) }
    }

    /// Tiles in memory for values that are decoded already. `None` if tiles would not give them back.
    pub fn of_decoded(values: &ArrayRef, grid: Grid, compression: Compression) -> Result<Option<Self>> {
        let Some(meaning) = Meaning::of_decoded(values) else { return Ok(None) };
        let description = Arc::new(Description::new(&grid, &meaning, compression));
        let Some(stored) = description.without_nulls(values, meaning.gap) else { return Ok(None) };
        let mut bytes = Vec::new();
        let mut writer = ShardWriter::new(&description, compression, &mut bytes);
        writer.add_block(&vec![0; grid.shape.len()], &grid.shape, &stored)?;
        let size = writer.finish()?;
        let mut extremes = Extremes::default();
        let extremes = extremes.add(values).and_then(|()| extremes.finish()).map_err(Error::other)?;
        Ok(Some(Self::new(description, Shard { source: Arc::new(Buffer::from(bytes)), start: 0, size }, extremes)))
    }

    /// A reader that has read nothing yet.
    pub fn reader(&self) -> TileReader {
        TileReader::new(self.clone())
    }
}
