//! The codecs that are trusted to give what zarr-python gives.

use ndkeep_plugin::{Error, Result};
use serde_json::Value;

/// zarrs has more, but its `fixedscaleoffset`, for one, rounds every value to float32.
const KNOWN: [&str; 15] = [
    "adler32",
    "blosc",
    "bytes",
    "bz2",
    "crc32c",
    "endian",
    "fletcher32",
    "gzip",
    "sharding_indexed",
    "shuffle",
    "transpose",
    "vlen-bytes",
    "vlen-utf8",
    "zlib",
    "zstd",
];

/// Those of an array, and of the chunks in its shards.
pub fn names(metadata: &Value) -> Vec<&str> {
    let listed = ["filters", "codecs"].into_iter().filter_map(|key| metadata[key].as_array()).flatten();
    let mut all = Vec::new();
    for codec in listed.chain(metadata.get("compressor")) {
        all.extend(codec["id"].as_str().or(codec["name"].as_str()).or(codec.as_str()));
        all.extend(names(&codec["configuration"]));
    }
    all
}

pub fn check(names: &[&str]) -> Result<()> {
    match names.iter().find(|name| !KNOWN.contains(&name.trim_start_matches("numcodecs."))) {
        Some(unknown) => Err(Error::unsupported(format!("the codec {unknown} is not supported"))),
        None => Ok(()),
    }
}
