//! Writes rows to data files on background threads, while the next rows are read.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::JoinHandle;

use lance_file::version::ConcreteFileVersion;

use super::data_file::{FileDraft, NewFile, Paging};
use super::encode::{Encoded, Row, encode};
use crate::error::{Error, Result};
use crate::runtime::{STACK_BYTES, cores};
use crate::table::layout::Layout;
use crate::table::layout::options::Compression;
use crate::table::store::Store;

/// The most bytes of rows that are being written at once. A single data file may exceed it.
const WRITING_BYTES: usize = 144 << 20;

/// A data file that waits for its commit.
pub struct Staged {
    pub file: NewFile,
    /// For each row, the ticket of the file that it came from.
    pub tickets: Vec<usize>,
}

/// Where and how a writer's data files are written.
#[derive(Clone)]
pub struct Destination {
    pub store: Arc<Store>,
    pub file_format: ConcreteFileVersion,
    pub compression: Compression,
}

impl Destination {
    /// Writes rows, each with its ticket, as one data file.
    pub fn write(&self, rows: Vec<(usize, Row)>, layout: &Layout) -> Result<Staged> {
        let (tickets, rows): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        let Encoded { batch, shards } = encode(&rows, layout, self.compression)?;
        drop(rows);
        let mut draft = FileDraft::create(&self.store, batch.schema(), self.file_format, Paging::Streamed)?;
        // One batch is encoded at once in any case.
        draft.write(&batch, |column| Ok(shards[column.name()].clone()))?;
        Ok(Staged { file: draft.finish()?, tickets })
    }
}

/// The data files of one writer, finished or on their way.
#[derive(Default)]
pub struct Staging {
    /// In the order of their rows.
    pub done: Vec<Staged>,
    writing: VecDeque<(JoinHandle<Result<Staged>>, usize)>,
}

impl Staging {
    /// Starts to write rows of this size on another thread, as soon as there is room for them.
    pub fn start(
        &mut self,
        destination: Destination,
        rows: Vec<(usize, Row)>,
        layout: Arc<Layout>,
        bytes: usize,
    ) -> Result<()> {
        while !self.has_room_for(bytes) {
            self.wait_for_oldest()?;
        }
        let thread =
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || destination.write(rows, &layout))?;
        self.writing.push_back((thread, bytes));
        Ok(())
    }

    fn has_room_for(&self, bytes: usize) -> bool {
        let writing_bytes: usize = self.writing.iter().map(|(_, bytes)| bytes).sum();
        self.writing.is_empty() || self.writing.len() < cores() && writing_bytes + bytes <= WRITING_BYTES
    }

    /// Waits until all files are in `done`.
    pub fn wait(&mut self) -> Result<()> {
        while !self.writing.is_empty() {
            self.wait_for_oldest()?;
        }
        Ok(())
    }

    fn wait_for_oldest(&mut self) -> Result<()> {
        if let Some((thread, _)) = self.writing.pop_front() {
            let written =
                thread.join().map_err(|_| Error::stopped("writing a data file failed with an internal error"))?;
            self.done.push(written?);
        }
        Ok(())
    }
}

impl Drop for Staging {
    /// Files that are still being written must be finished to be removed.
    fn drop(&mut self) {
        while self.wait().is_err() {}
    }
}
