//! One codec, as a function from stored bytes to the bytes that went into it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ndkeep_plugin::{Error, Result};

use super::checksum::Checksum;
use super::compression::Compression;
use super::filter::{self, Filter};
use super::strings::{self, Categories};
use super::{Named, unsupported};

#[derive(Debug)]
pub enum Step {
    Compression(Compression),
    Checksum(Checksum),
    Filter(Filter),
    /// With the bytes of one element.
    Shuffle(usize),
    Base64,
    Categories(Categories),
    Json,
}

impl Step {
    pub(super) fn new(codec: &Named) -> Result<Self> {
        Ok(match codec.name.as_str() {
            "shuffle" => match codec.number("elementsize").map_or(4, |size| size as usize) {
                // To numcodecs this is no shuffle, and to libnetcdf the size of the type.
                0 => return Err(unsupported("shuffle of elementsize 0, in a store that libnetcdf has not marked,")),
                size => Self::Shuffle(size),
            },
            "base64" => Self::Base64,
            "categorize" => Self::Categories(Categories::new(codec)?),
            "json2" if codec.settings["encoding"].as_str().is_none_or(|name| name == "utf-8") => Self::Json,
            name if filter::NAMES.contains(&name) => Self::Filter(Filter::new(codec)?),
            name => Checksum::new(codec)
                .map(Self::Checksum)
                .or_else(|| Compression::new(codec).map(Self::Compression))
                .ok_or_else(|| unsupported(name))?,
        })
    }

    pub fn undo(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        match self {
            Self::Compression(compression) => compression.inflate(bytes),
            Self::Checksum(checksum) => checksum.verify(bytes).map(Vec::from),
            Self::Filter(filter) => filter.undo(bytes),
            Self::Shuffle(width) => Ok(unshuffle(bytes, *width)),
            Self::Base64 => BASE64_STANDARD.decode(bytes).map_err(Error::corrupt),
            Self::Categories(categories) => categories.undo(bytes),
            Self::Json => strings::from_json(bytes),
        }
    }
}

/// Bytes after the last whole element stay in place. libnetcdf has some there when it shuffles after a checksum.
fn unshuffle(shuffled: &[u8], width: usize) -> Vec<u8> {
    let count = shuffled.len() / width;
    let mut bytes = shuffled.to_vec();
    for (place, plane) in shuffled[..count * width].chunks_exact(count.max(1)).enumerate() {
        for (element, byte) in bytes.chunks_exact_mut(width).zip(plane) {
            element[place] = *byte;
        }
    }
    bytes
}
