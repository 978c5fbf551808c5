//! The bytes of one tile: Blosc, and then a CRC-32C.

use std::io::{Error, Result};

use serde::{Deserialize, Serialize};
use zarrs::array::codec::bytes_to_bytes::blosc::{
    BloscCompressor, BloscShuffleMode, blosc_compress_bytes, blosc_decompress_bytes, blosc_validate,
};

pub const CHECKSUM_BYTES: usize = 4;
/// What Blosc and the checksum add to a tile that does not compress.
pub const MOST_OVERHEAD_BYTES: usize = 16 + CHECKSUM_BYTES;
/// Smooth fields shrink most with their bits shuffled, and patchy ones with their bytes. Each tile's header says which
/// it has, so every so many tiles all ways are tried, and the best serves for the next ones.
const TILES_PER_TRIAL: usize = 24;
const SHUFFLES: [BloscShuffleMode; 3] =
    [BloscShuffleMode::Shuffle, BloscShuffleMode::BitShuffle, BloscShuffleMode::NoShuffle];

/// How new columns and tiles are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Compression {
    Zstd,
    Lz4,
    None,
}

impl Compression {
    /// Blosc's compressor and level. A higher level of zstd takes twice as long to gain a few percent.
    pub(super) fn for_blosc(self) -> (BloscCompressor, u8) {
        match self {
            Self::Zstd => (BloscCompressor::Zstd, 2),
            Self::Lz4 => (BloscCompressor::LZ4, 5),
            Self::None => (BloscCompressor::LZ4, 0),
        }
    }
}

/// Compresses the tiles of one variable.
pub struct Compressor {
    compression: Compression,
    value_bytes: usize,
    shuffle: BloscShuffleMode,
    tiles: usize,
}

impl Compressor {
    pub fn new(compression: Compression, value_bytes: usize) -> Self {
        Self { compression, value_bytes, shuffle: SHUFFLES[0], tiles: 0 }
    }

    pub fn compress(&mut self, tile: &[u8]) -> Result<Vec<u8>> {
        let (compressor, level) = self.compression.for_blosc();
        let level = level.try_into().expect("one of Blosc's levels");
        let shuffles = if self.tiles.is_multiple_of(TILES_PER_TRIAL) { &SHUFFLES[..] } else { &[self.shuffle] };
        self.tiles += 1;
        let mut results = Vec::new();
        for &shuffle in shuffles {
            let bytes = blosc_compress_bytes(tile, level, shuffle, self.value_bytes, compressor, 0, 1);
            results.push((shuffle, bytes.map_err(Error::other)?));
        }
        let (shuffle, bytes) = results.into_iter().min_by_key(|(_, bytes)| bytes.len()).expect("one was tried");
        self.shuffle = shuffle;
        Ok(with_checksum(bytes))
    }
}

/// The stored numbers of a tile, which must take this many bytes. `None` if it is damaged.
pub fn decompress(tile: &[u8], expected_bytes: usize) -> Option<Vec<u8>> {
    let compressed = checked(tile).filter(|compressed| blosc_validate(compressed) == Some(expected_bytes))?;
    blosc_decompress_bytes(compressed, expected_bytes, 1).ok().filter(|bytes| bytes.len() == expected_bytes)
}

pub fn with_checksum(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32c::crc32c(&bytes).to_le_bytes());
    bytes
}

/// The bytes before the checksum, if that is right.
pub fn checked(bytes: &[u8]) -> Option<&[u8]> {
    let (content, checksum) = bytes.split_last_chunk::<CHECKSUM_BYTES>()?;
    (crc32c::crc32c(content).to_le_bytes() == *checksum).then_some(content)
}
