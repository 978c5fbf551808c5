//! Cuts blocks of stored numbers into tiles, and writes those as a shard.

use std::io::{Result, Write};

use super::codec::{self, Compressor};
use super::{Compression, Description, Grid};

/// In the index, the start and the size of a tile that is left out.
pub(super) const ABSENT: u64 = u64::MAX;

/// Writes one shard, and holds no more than a tile of it.
pub struct ShardWriter<'a> {
    description: &'a Description,
    compressor: Compressor,
    out: &'a mut dyn Write,
    written: u64,
    /// The start and the size of each tile.
    index: Vec<[u64; 2]>,
    blank_tile: Vec<u8>,
}

impl<'a> ShardWriter<'a> {
    /// Starts a shard in which every tile is left out.
    pub fn new(description: &'a Description, compression: Compression, out: &'a mut dyn Write) -> Self {
        Self {
            description,
            compressor: Compressor::new(compression, description.fill.len()),
            out,
            written: 0,
            index: vec![[ABSENT; 2]; description.grid.tiles()],
            blank_tile: description.fill.repeat(description.grid.tile_values()),
        }
    }

    /// Takes the numbers of a box of whole tiles, in C order.
    pub fn add_block(&mut self, start: &[usize], size: &[usize], stored: &[u8]) -> Result<()> {
        let grid = &self.description.grid;
        let width = self.description.fill.len();
        let (block_strides, tile_strides) = (strides(size, width), strides(&grid.tile, width));
        let mut tile = self.blank_tile.clone();
        for (within, extent) in (Grid { shape: size.to_vec(), tile: grid.tile.clone() }).boxes() {
            if extent != grid.tile {
                tile.copy_from_slice(&self.blank_tile);
            }
            let first: usize = within.iter().zip(&block_strides).map(|(index, stride)| index * stride).sum();
            copy_box(&stored[first..], &block_strides, &mut tile, &tile_strides, &extent);
            if tile != self.blank_tile {
                let compressed = self.compressor.compress(&tile)?;
                self.out.write_all(&compressed)?;
                let number = grid.tile_at(start.iter().zip(&within).map(|(block, tile)| block + tile));
                self.index[number] = [self.written, compressed.len() as u64];
                self.written += compressed.len() as u64;
            }
        }
        Ok(())
    }

    /// Writes the index, and gives the size of the whole shard.
    pub fn finish(self) -> Result<u64> {
        let index = codec::with_checksum(self.index.as_flattened().iter().flat_map(|at| at.to_le_bytes()).collect());
        self.out.write_all(&index)?;
        Ok(self.written + index.len() as u64)
    }
}

/// The bytes from one step to the next along each axis.
fn strides(shape: &[usize], width: usize) -> Vec<usize> {
    (1..=shape.len()).map(|inner| width * shape[inner..].iter().product::<usize>()).collect()
}

fn copy_box(from: &[u8], from_strides: &[usize], to: &mut [u8], to_strides: &[usize], extent: &[usize]) {
    if let [length] = extent {
        return to[..length * to_strides[0]].copy_from_slice(&from[..length * to_strides[0]]);
    }
    for step in 0..extent[0] {
        let (from, to) = (&from[step * from_strides[0]..], &mut to[step * to_strides[0]..]);
        copy_box(from, &from_strides[1..], to, &to_strides[1..], &extent[1..]);
    }
}
