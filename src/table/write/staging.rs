//! Writes rows to data files on background threads, while the next rows are read.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::JoinHandle;

use lance_file::version::ConcreteFileVersion;

use super::data_file::{FileDraft, NewFile, Paging};
use super::encode::{Row, encode};
use crate::error::{Error, Result};
use crate::runtime::{STACK_BYTES, cores};
use crate::table::Compression;
use crate::table::layout::Layout;
use crate::table::store::Store;

/// Decoded bytes on their way to files. One batch may always be, however large.
const WRITING_BYTES: usize = 144 << 20;

pub struct Staged {
    pub file: NewFile,
    /// Whose each row is.
    pub tickets: Vec<usize>,
}

#[derive(Clone)]
pub struct Destination {
    pub store: Arc<Store>,
    pub version: ConcreteFileVersion,
    pub compression: Compression,
}

impl Destination {
    pub fn write(&self, rows: Vec<(usize, Row)>, layout: &Layout) -> Result<Staged> {
        let (tickets, rows): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        let batch = encode(&rows, layout, self.compression)?;
        drop(rows);
        let mut draft = FileDraft::create(&self.store, batch.schema(), self.version, Paging::Streamed)?;
        // One batch is encoded at once in any case.
        draft.write(&batch)?;
        Ok(Staged { file: draft.finish()?, tickets })
    }
}

#[derive(Default)]
pub struct Staging {
    /// In the order of their rows.
    pub done: Vec<Staged>,
    writing: VecDeque<(JoinHandle<Result<Staged>>, usize)>,
}

impl Staging {
    pub fn start(
        &mut self,
        destination: Destination,
        rows: Vec<(usize, Row)>,
        layout: Arc<Layout>,
        bytes: usize,
    ) -> Result<()> {
        while self.writing.len() > cores()
            || self.writing.iter().map(|(_, bytes)| bytes).sum::<usize>() + bytes > WRITING_BYTES
        {
            if !self.wait_for_oldest()? {
                break;
            }
        }
        let thread =
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || destination.write(rows, &layout))?;
        self.writing.push_back((thread, bytes));
        Ok(())
    }

    pub fn wait(&mut self) -> Result<()> {
        while self.wait_for_oldest()? {}
        Ok(())
    }

    fn wait_for_oldest(&mut self) -> Result<bool> {
        let Some((thread, _)) = self.writing.pop_front() else { return Ok(false) };
        self.done
            .push(thread.join().map_err(|_| Error::stopped("writing a data file failed with an internal error"))??);
        Ok(true)
    }
}

impl Drop for Staging {
    /// Files that are still being written must be finished to be removed.
    fn drop(&mut self) {
        while self.wait().is_err() {}
    }
}
