//! Brings the shards of a row from a worker to the run, of which neither need hold them in memory.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use arrow::buffer::Buffer;
use ndkeep_decode::failure::{Failure, FailureKind};
use ndkeep_decode::tiles::Source;

use super::protocol;

const FRAME_BYTES: usize = 1 << 20;
const IN_MEMORY_BYTES: usize = 16 << 20;

/// The worker's side, which sends what it is given as `SHARDS` frames.
pub struct Sender<'a> {
    socket: &'a UnixStream,
    waiting: Vec<u8>,
}

impl<'a> Sender<'a> {
    pub fn new(socket: &'a UnixStream) -> Self {
        Self { socket, waiting: Vec::new() }
    }
}

impl Write for Sender<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.waiting.extend_from_slice(bytes);
        if self.waiting.len() >= FRAME_BYTES {
            self.flush()?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.waiting.is_empty() {
            self.socket
                .write_all([protocol::SHARDS, self.waiting.len() as u64].map(u64::to_ne_bytes).as_flattened())?;
            self.socket.write_all(&self.waiting)?;
            self.waiting.clear();
        }
        Ok(())
    }
}

/// The run's side. Past a size it moves to a temporary file without a name, which no kill can leave behind.
#[derive(Default)]
pub struct Spool {
    memory: Vec<u8>,
    file: Option<File>,
    pub bytes: usize,
}

impl Spool {
    pub fn add(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.bytes += bytes.len();
        self.memory.extend_from_slice(bytes);
        if self.bytes > IN_MEMORY_BYTES {
            self.spill().map_err(|error| {
                let folder = std::env::temp_dir();
                Failure::new(FailureKind::Unwritable, format!("its tiles cannot wait in {}: {error}", folder.display()))
                    .hint("set TMPDIR to a folder with room for a few compressed files")
            })?;
        }
        Ok(())
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile()?),
        };
        file.write_all(&std::mem::take(&mut self.memory))
    }

    pub fn finish(self) -> Arc<dyn Source> {
        match self.file {
            Some(file) => Arc::new(file),
            None => Arc::new(Buffer::from(self.memory)),
        }
    }
}
