//! Checksums of four bytes, before or after a chunk.

use hdf5_reader::checksum::{fletcher32, jenkins_lookup3};
use ndkeep_plugin::{Error, Result};

use super::Named;

#[derive(Debug)]
pub struct Checksum {
    function: fn(&[u8]) -> u32,
    is_at_start: bool,
}

impl Checksum {
    /// `None` for any other codec.
    pub(super) fn new(codec: &Named) -> Option<Self> {
        let is_seeded = codec.number("initval").is_some_and(|seed| seed != 0.0) || !codec.settings["prefix"].is_null();
        let (function, usual_place): (fn(&[u8]) -> u32, _) = match codec.name.as_str() {
            "adler32" => (adler2::adler32_slice, "start"),
            "crc32" => (crc32fast::hash, "start"),
            "crc32c" => (crc32c::crc32c, "end"),
            // WORKAROUND for zarrs, whose own is wrong on an odd length. `zarrs_faults.rs` shows when this can go.
            "fletcher32" => (fletcher32, "end"),
            "jenkins_lookup3" if !is_seeded => (jenkins_lookup3, "end"),
            _ => return None,
        };
        Some(Self { function, is_at_start: codec.settings["location"].as_str().unwrap_or(usual_place) == "start" })
    }

    /// Gives the bytes without their checksum.
    pub fn verify<'a>(&self, bytes: &'a [u8]) -> Result<&'a [u8]> {
        let parts = match self.is_at_start {
            true => bytes.split_first_chunk().map(|(sum, content)| (content, sum)),
            false => bytes.split_last_chunk(),
        };
        match parts {
            Some((content, sum)) if (self.function)(content) == u32::from_le_bytes(*sum) => Ok(content),
            _ => Err(Error::corrupt("its checksum is wrong")),
        }
    }
}
