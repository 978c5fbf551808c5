//! Gzipped files, which are unpacked into the temporary folder.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use ndkeep_plugin::{Error, ErrorKind, Result};
use tempfile::NamedTempFile;

const MAX_UNPACKED_BYTES: u64 = 16 << 30;

/// The first bytes of what a gzip file holds; `None` for any other file.
pub fn unpacked_head(head: &[u8]) -> Option<Vec<u8>> {
    head.starts_with(b"\x1f\x8b").then(|| {
        let mut unpacked = Vec::new();
        // The head ends in the middle of the stream, so an error is expected.
        let _ = MultiGzDecoder::new(head).take(8).read_to_end(&mut unpacked);
        unpacked
    })
}

pub fn unpack(path: &Path) -> Result<NamedTempFile> {
    let mut unpacked = NamedTempFile::with_prefix("ndkeep-")?;
    let mut stream = MultiGzDecoder::new(File::open(path)?).take(MAX_UNPACKED_BYTES + 1);
    let size = io::copy(&mut stream, &mut unpacked)
        .map_err(|error| io::Error::new(error.kind(), format!("the gzip stream cannot be unpacked: {error}")))?;
    if size > MAX_UNPACKED_BYTES {
        return Err(Error::new(ErrorKind::TooLarge, "it unpacks to more than 16 GiB; gunzip it first"));
    }
    Ok(unpacked)
}
