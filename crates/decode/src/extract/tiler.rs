//! Reads a large variable a block at a time, and writes it as tiles without holding it whole.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::Array;
use arrow::buffer::Buffer;
use ndkeep_plugin::Slab;

use super::unreadable_variable;
use crate::cf::Planned;
use crate::dataset::bounds::Extremes;
use crate::failure::{Failure, FailureKind};
use crate::formats::OpenFile;
use crate::tiles::{Compression, Description, Grid, Shard, ShardWriter, Tiles};
use crate::warning::Warning;

/// A chunk of the source that lies in several blocks may be inflated for each, so blocks are large.
const BLOCK_BYTES: usize = 64 << 20;
/// Values are decoded only for their stats and warnings, in pieces that fit the cache.
const PIECE_VALUES: usize = 1 << 16;

/// Where the shards of one row go, one after the other.
pub struct Shards<'a> {
    out: &'a mut dyn Write,
    written: u64,
}

impl<'a> Shards<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self { out, written: 0 }
    }
}

impl Write for Shards<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes).inspect(|&count| self.written += count as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// One slab of a variable that is to be tiled.
pub struct Tiler<'a> {
    /// The variable's index in the plugin.
    pub index: usize,
    pub planned: &'a Planned,
    pub start: &'a [u64],
    pub grid: Grid,
    pub compression: Compression,
    pub is_netcdf: bool,
}

/// The result. The tiles know their place among the row's shards, and cannot be read in this process.
pub struct Tiled {
    pub tiles: Tiles,
    pub has_nulls: bool,
}

impl Tiler<'_> {
    /// `None` if tiles cannot hold the slab: it has values that were never written, and no fill to mark them with.
    pub fn write(
        self,
        file: &mut OpenFile,
        shards: &mut Shards,
        warnings: &mut Vec<Warning>,
    ) -> Result<Option<Tiled>, Failure> {
        let Planned { name, decoder, .. } = self.planned;
        let Some(meaning) = decoder.meaning() else { return Ok(None) };
        let description = Arc::new(Description::new(&self.grid, &meaning, self.compression));
        let shard_start = shards.written;
        let mut writer = ShardWriter::new(&description, self.compression, shards);
        let mut extremes = Extremes::default();
        let mut has_nulls = false;
        let unsupported = |error| Failure::new(FailureKind::Unsupported, format!("{name}: {error}"));

        for (within, size) in self.grid.blocks(BLOCK_BYTES / meaning.kind.primitive_width().unwrap_or(8)).boxes() {
            let start: Vec<u64> = self.start.iter().zip(&within).map(|(slab, &block)| slab + block as u64).collect();
            let count: Vec<u64> = size.iter().map(|&size| size as u64).collect();
            let stored = file.read(self.index, Slab { start: &start, count: &count });
            let stored = stored.map_err(|failure| unreadable_variable(name, failure))?;
            for first in (0..stored.len()).step_by(PIECE_VALUES) {
                let piece = stored.slice(first, PIECE_VALUES.min(stored.len() - first));
                let decoded = decoder.decode(name, piece.clone(), piece.len(), warnings)?;
                has_nulls |= decoded.null_count() > 0;
                extremes.add(&decoded).map_err(unsupported)?;
            }
            let unwritten = stored.nulls().and_then(|nulls| (!nulls.inner()).set_indices().next());
            let stored = if self.is_netcdf { decoder.with_unwritten(stored) } else { stored };
            // libnetcdf's default fill may be among the variable's flags, and then it is a value.
            if let Some(at) = unwritten
                && decoder.decode(name, stored.slice(at, 1), 1, &mut Vec::new())?.is_valid(0)
            {
                return Ok(None);
            }
            let Some(bytes) = description.without_nulls(&stored, meaning.gap) else { return Ok(None) };
            writer.add_block(&within, &size, &bytes)?;
        }
        let shard = Shard { source: Arc::new(Buffer::default()), start: shard_start, size: writer.finish()? };
        Ok(Some(Tiled { tiles: Tiles::new(description, shard, extremes.finish().map_err(unsupported)?), has_nulls }))
    }
}
