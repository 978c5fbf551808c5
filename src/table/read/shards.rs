//! Reads ranges of a data file that has shards in it.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::Buffer;
use ndkeep_decode::tiles::Source;
use object_store::ObjectStoreExt;

use crate::error::Error;
use crate::runtime::{block_on, check_interrupt};
use crate::storage::with_retries;
use crate::table::layout::REPAIR_HINT;
use crate::table::store::{Place, Store};

/// The shards of one variable in one data file.
pub struct ShardFile {
    pub store: Arc<Store>,
    /// Within the table.
    pub path: String,
    /// For messages.
    pub variable: String,
}

impl ShardFile {
    fn fetch(&self, ranges: &[Range<u64>]) -> Result<Vec<Buffer>, Error> {
        let path = self.store.path(&self.path);
        if let Place::Disk(_) = self.store.place {
            return Ok(File::open(lance_io::local::to_local_path(&path))?.read(ranges)?);
        }
        let (objects, path) = (&self.store.objects.inner, &path);
        let requests = ranges.iter().map(|range| with_retries(move || objects.get_range(path, range.clone())));
        // A query asks for tiles from the runtime's own threads.
        let replies = tokio::task::block_in_place(|| block_on(futures::future::try_join_all(requests)))?;
        Ok(replies.into_iter().map(Buffer::from).collect())
    }

    fn in_context(&self, error: Error) -> io::Error {
        let mut error = error.context(format_args!("{} in {} cannot be read", self.variable, self.path));
        error.hint.get_or_insert_with(|| format!("if it is lost or damaged, {REPAIR_HINT}"));
        io::Error::other(error)
    }
}

impl Source for ShardFile {
    fn read(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Buffer>> {
        check_interrupt().map_err(io::Error::other)?;
        let all = self.fetch(ranges).map_err(|error| self.in_context(error))?;
        let is_whole = all.iter().zip(ranges).all(|(bytes, range)| bytes.len() as u64 == range.end - range.start);
        if is_whole { Ok(all) } else { Err(self.damaged("the file is cut short")) }
    }

    fn damaged(&self, cause: &str) -> io::Error {
        self.in_context(Error::stopped(cause).hint(REPAIR_HINT))
    }
}
