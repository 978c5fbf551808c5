//! Takes values out of tiles, and reads no tile that has none of them.

use std::collections::BTreeMap;
use std::io::{Error, Result};
use std::ops::Range;

use arrow::array::ArrayRef;

use super::codec::{self, CHECKSUM_BYTES, MOST_OVERHEAD_BYTES};
use super::grid::Line;
use super::writer::ABSENT;
use super::{Grid, Tiles};

/// Neighbouring tiles are fetched together, up to this size.
const REQUEST_BYTES: u64 = 4 << 20;
const REQUESTS_AT_ONCE: usize = 16;

/// Reads one variable's tiles. It keeps those that a caller who goes through the values in order will need again.
pub struct TileReader {
    tiles: Tiles,
    grid: Grid,
    /// The start and the size of each tile, once they have been read.
    index: Vec<[u64; 2]>,
    /// Stored numbers by the tile's number. A tile that is left out has none.
    decompressed: BTreeMap<usize, Vec<u8>>,
    was_needed: Vec<bool>,
}

/// Tiles that lie one after the other in the shard.
struct Request {
    bytes: Range<u64>,
    tiles: Vec<usize>,
}

impl TileReader {
    pub(super) fn new(tiles: Tiles) -> Self {
        let grid = tiles.description.grid.simplified();
        Self { tiles, grid, index: Vec::new(), decompressed: BTreeMap::new(), was_needed: Vec::new() }
    }

    /// The tiles that it reads.
    pub fn tiles(&self) -> &Tiles {
        &self.tiles
    }

    /// How many of the tiles have been needed so far.
    pub fn tiles_read(&self) -> usize {
        self.was_needed.iter().filter(|was_needed| **was_needed).count()
    }

    /// The values at these positions of the flat array, one range after the other.
    pub fn read(&mut self, ranges: &[Range<usize>]) -> Result<ArrayRef> {
        let mut stored = Vec::new();
        self.append_stored(ranges, &mut stored)?;
        arrow::compute::cast(&self.tiles.description.decode(stored.into()), &self.tiles.kind).map_err(Error::other)
    }

    /// The bytes of all stored numbers.
    pub fn read_all_stored(&mut self) -> Result<Vec<u8>> {
        let mut stored = Vec::with_capacity(self.grid.values() * self.tiles.description.fill.len());
        for band in self.grid.bands() {
            self.append_stored(&[band], &mut stored)?;
        }
        Ok(stored)
    }

    fn append_stored(&mut self, ranges: &[Range<usize>], stored: &mut Vec<u8>) -> Result<()> {
        let lines = self.lines(ranges);
        let description = self.tiles.description.clone();
        let width = description.fill.len();
        stored.reserve(width * ranges.iter().map(Range::len).sum::<usize>());
        let per_band = self.grid.tiles_per_band();
        let mut rest = &lines[..];
        // Where the lines go from band to band in order, few bands are held at a time.
        let is_in_order = lines.is_sorted_by_key(|line| line.tile / per_band);
        while let Some(first) = rest.first() {
            let band = first.tile / per_band;
            let count =
                if is_in_order { rest.partition_point(|line| line.tile / per_band == band) } else { rest.len() };
            let lines = rest.split_off(..count).expect("within the lines");
            self.load(lines)?;
            for Line { tile, offset, length } in lines {
                match &self.decompressed[tile][..] {
                    [] => stored.append(&mut description.fill.repeat(*length)),
                    numbers => stored.extend_from_slice(&numbers[offset * width..][..length * width]),
                }
            }
        }
        Ok(())
    }

    fn lines(&self, ranges: &[Range<usize>]) -> Vec<Line> {
        let mut lines = Vec::new();
        // Finding a line takes divisions, and short ranges often lie on the same one.
        let (mut known, mut known_start) = (Line::default(), 0);
        for range in ranges {
            let mut position = range.start;
            while position < range.end {
                if !(known_start..known_start + known.length).contains(&position) {
                    (known, known_start) = (self.grid.line_at(position), position);
                }
                let skipped = position - known_start;
                let length = (known.length - skipped).min(range.end - position);
                lines.push(Line { tile: known.tile, offset: known.offset + skipped, length });
                position += length;
            }
        }
        lines
    }

    /// Decompresses the tiles of these lines, and forgets those of earlier bands.
    fn load(&mut self, lines: &[Line]) -> Result<()> {
        self.load_index()?;
        let mut needed: Vec<usize> = lines.chunk_by(|one, next| one.tile == next.tile).map(|run| run[0].tile).collect();
        needed.sort_unstable();
        needed.dedup();
        let per_band = self.grid.tiles_per_band();
        // The band before stays, as a query reads the values that it tests once more to show them.
        self.decompressed = self.decompressed.split_off(&((needed[0] / per_band).saturating_sub(1) * per_band));
        needed.retain(|tile| !self.decompressed.contains_key(tile));

        let mut requests: Vec<Request> = Vec::new();
        for tile in needed {
            self.was_needed[tile] = true;
            let [start, size] = self.index[tile];
            match requests.last_mut() {
                _ if start == ABSENT => drop(self.decompressed.insert(tile, Vec::new())),
                Some(last) if last.bytes.end == start && start + size - last.bytes.start <= REQUEST_BYTES => {
                    last.bytes.end += size;
                    last.tiles.push(tile);
                }
                _ => requests.push(Request { bytes: start..start + size, tiles: vec![tile] }),
            }
        }
        requests.chunks(REQUESTS_AT_ONCE).try_for_each(|requests| self.fetch(requests))
    }

    fn fetch(&mut self, requests: &[Request]) -> Result<()> {
        let ranges: Vec<Range<u64>> = requests.iter().map(|request| request.bytes.clone()).collect();
        for (request, bytes) in requests.iter().zip(self.tiles.shard.read(&ranges)?) {
            let mut rest = &bytes[..];
            for &tile in &request.tiles {
                let compressed = rest.split_off(..self.index[tile][1] as usize);
                let numbers = compressed.and_then(|compressed| codec::decompress(compressed, self.tile_bytes()));
                let damaged = || self.tiles.shard.source.damaged("the checksum of a tile is wrong");
                self.decompressed.insert(tile, numbers.ok_or_else(damaged)?);
            }
        }
        Ok(())
    }

    fn tile_bytes(&self) -> usize {
        self.grid.tile_values() * self.tiles.description.fill.len()
    }

    fn load_index(&mut self) -> Result<()> {
        if !self.index.is_empty() {
            return Ok(());
        }
        let shard = &self.tiles.shard;
        let damaged = || shard.source.damaged("the index of its tiles is wrong");
        let index_bytes = 16 * self.grid.tiles() + CHECKSUM_BYTES;
        let start = shard.size.checked_sub(index_bytes as u64).ok_or_else(damaged)?;
        let bytes = shard.read(std::slice::from_ref(&(start..shard.size)))?.remove(0);
        let numbers = codec::checked(&bytes).ok_or_else(damaged)?.as_chunks::<8>().0;
        let index: Vec<[u64; 2]> = numbers.as_chunks::<2>().0.iter().map(|at| at.map(u64::from_le_bytes)).collect();
        let largest = (self.tile_bytes() + MOST_OVERHEAD_BYTES) as u64;
        let is_sound = |&[at, size]: &[u64; 2]| at == ABSENT || size <= largest && at.saturating_add(size) <= start;
        if index.len() != self.grid.tiles() || !index.iter().all(is_sound) {
            return Err(damaged());
        }
        self.was_needed = vec![false; index.len()];
        self.index = index;
        Ok(())
    }
}
