//! Where the bytes of a variable's tiles are.

use std::fs::File;
use std::io::{Error, ErrorKind, Result};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow::buffer::Buffer;

/// Bytes among which there are shards: a buffer, a scratch file, or a table's data file.
pub trait Source: Send + Sync {
    /// The bytes of each range.
    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Buffer>>;

    /// The error for bytes that are not as they were written.
    fn damaged(&self, cause: &str) -> Error {
        Error::other(cause)
    }
}

impl Source for Buffer {
    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Buffer>> {
        let read = |range: &Range<u64>| match self.get(range.start as usize..range.end as usize) {
            Some(bytes) => Ok(self.slice_with_length(range.start as usize, bytes.len())),
            None => Err(ErrorKind::UnexpectedEof.into()),
        };
        ranges.iter().map(read).collect()
    }
}

impl Source for File {
    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Buffer>> {
        let read = |range: &Range<u64>| {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            self.read_exact_at(&mut bytes, range.start).map(|()| bytes.into())
        };
        ranges.iter().map(read).collect()
    }
}

/// The compressed tiles of one variable, followed by their index.
#[derive(Clone)]
pub struct Shard {
    pub source: Arc<dyn Source>,
    pub start: u64,
    pub size: u64,
}

impl Shard {
    /// The bytes of each range, which counts from the shard's start.
    pub fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Buffer>> {
        let in_source = |range: &Range<u64>| {
            let end = self.start.checked_add(range.end).filter(|_| range.start <= range.end && range.end <= self.size);
            end.map(|end| self.start + range.start..end).ok_or_else(|| self.source.damaged("a tile is out of place"))
        };
        self.source.read(&ranges.iter().map(in_source).collect::<Result<Vec<_>>>()?)
    }
}

impl std::fmt::Debug for Shard {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "a shard of {} bytes at {}", self.size, self.start)
    }
}
