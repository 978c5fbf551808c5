//! The compressors. All but raw LZMA have what decoding needs in their own header.

use std::io::Read;

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use lzma_rust2::{Lzma2Reader, LzmaReader, XzReader};
use ndkeep_plugin::{Error, Result};
use serde_json::{Value, json};
use zarrs::array::codec::{BloscCodec, Bz2Codec, ZstdCodec};
use zarrs::array::{BytesRepresentation, BytesToBytesCodecTraits, CodecOptions};

use super::Named;
use crate::chunks::MAX_CHUNK_BYTES;

/// LZ4 cannot pack more than this into a byte.
const MAX_LZ4_RATIO: usize = 255;
/// That of LZMA's highest preset.
const LZMA_DICTIONARY_BYTES: u32 = 64 << 20;
const MAX_LZMA_MEMORY_KIB: u32 = 2 << 20;
/// The numbers by which Python's `lzma` module calls its filters.
const LZMA2_FILTER: u64 = 33;
const DELTA_FILTER: u64 = 3;

#[derive(Debug)]
pub enum Compression {
    Zarrs(Box<dyn BytesToBytesCodecTraits>),
    Gzip,
    Zlib,
    Lz4,
    Xz,
    LzmaAlone,
    /// Each byte may have been stored as its difference from the one `distance` before it.
    RawLzma2 {
        dictionary_bytes: u32,
        distance: Option<usize>,
    },
}

impl Compression {
    /// `None` for any other codec.
    pub(super) fn new(codec: &Named) -> Option<Self> {
        let of_zarrs = |codec| Some(Self::Zarrs(codec));
        match codec.name.as_str() {
            "gzip" => Some(Self::Gzip),
            "zlib" => Some(Self::Zlib),
            "lz4" => Some(Self::Lz4),
            // The settings of these three matter only for writing.
            "zstd" => of_zarrs(Box::new(ZstdCodec::new(0, false))),
            "bz2" => of_zarrs(Box::new(Bz2Codec::new(1u32.try_into().ok()?))),
            "blosc" => {
                let any = json!({"cname": "lz4", "clevel": 1, "shuffle": "noshuffle", "blocksize": 0});
                of_zarrs(Box::new(BloscCodec::new_with_configuration(&serde_json::from_value(any).ok()?).ok()?))
            }
            "lzma" => match codec.number("format").map_or(1, |format| format as u8) {
                1 => Some(Self::Xz),
                2 => Some(Self::LzmaAlone),
                _ => Self::raw_lzma(codec.settings["filters"].as_array()?),
            },
            _ => None,
        }
    }

    fn raw_lzma(filters: &[Value]) -> Option<Self> {
        let (distance, last) = match filters {
            [last] => (None, last),
            [first, last] if first["id"] == DELTA_FILTER => (Some(first["dist"].as_u64().unwrap_or(1) as usize), last),
            _ => return None,
        };
        let dictionary_bytes = last["dict_size"].as_u64().map_or(LZMA_DICTIONARY_BYTES, |size| size as u32);
        (last["id"] == LZMA2_FILTER).then_some(Self::RawLzma2 { dictionary_bytes, distance })
    }

    pub fn inflate(&self, packed: &[u8]) -> Result<Vec<u8>> {
        match self {
            Self::Zarrs(codec) => {
                let bytes = codec.decode(packed.into(), &BytesRepresentation::UnboundedSize, &CodecOptions::default());
                Ok(bytes.map_err(Error::corrupt)?.into_owned())
            }
            Self::Gzip => read_all(MultiGzDecoder::new(packed)),
            Self::Zlib => read_all(ZlibDecoder::new(packed)),
            Self::Lz4 => match lz4_flex::block::uncompressed_size(packed).map_err(Error::corrupt)? {
                (size, block) if size / MAX_LZ4_RATIO > block.len() => Err(Error::corrupt("its LZ4 size is wrong")),
                (size, block) => lz4_flex::decompress(block, size).map_err(Error::corrupt),
            },
            Self::Xz => read_all(XzReader::new(packed, true)),
            Self::LzmaAlone => {
                read_all(LzmaReader::new_mem_limit(packed, MAX_LZMA_MEMORY_KIB, None).map_err(Error::corrupt)?)
            }
            Self::RawLzma2 { dictionary_bytes, distance } => {
                let mut bytes = read_all(Lzma2Reader::new(packed, *dictionary_bytes, None))?;
                if let Some(distance) = *distance {
                    (distance..bytes.len()).for_each(|at| bytes[at] = bytes[at].wrapping_add(bytes[at - distance]));
                }
                Ok(bytes)
            }
        }
    }
}

fn read_all(stream: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match stream.take(MAX_CHUNK_BYTES + 1).read_to_end(&mut bytes).map_err(Error::corrupt)? as u64 {
        ..=MAX_CHUNK_BYTES => Ok(bytes),
        _ => Err(Error::corrupt(format!("it inflates to more than {} GiB", MAX_CHUNK_BYTES >> 30))),
    }
}
