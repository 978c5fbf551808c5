//! What a worker prints, or a library or plugin within it: logged line by line, and quoted if the worker dies.
//!
//! The thread that waits for the worker's answers also empties this pipe, and does so once more after each file. So
//! every line is put down to the file that caused it.

use std::collections::VecDeque;
use std::io::{self, PipeReader, PipeWriter, Read};

use ndkeep_decode::secrets::redact;

const QUOTED_LINES: usize = 5;
const SHOWN_CHARACTERS: usize = 300;
/// The rest of a longer line is dropped. It is far beyond what is shown, so that no credential is shown cut in two.
const KEPT_LINE_BYTES: usize = 16 << 10;
/// A worker that prints without end must not keep us from noticing its deadline.
const READS_AT_ONCE: usize = 256;

/// Our end of a worker's standard output and standard error.
pub struct Output {
    pipe: PipeReader,
    unfinished_line: Vec<u8>,
    last_lines: VecDeque<String>,
}

impl Output {
    /// Also gives the end that the worker writes to.
    pub fn new() -> io::Result<(Self, PipeWriter)> {
        let (pipe, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&pipe, true)?;
        Ok((Self { pipe, unfinished_line: Vec::new(), last_lines: VecDeque::new() }, writer))
    }

    /// Takes in what has been printed so far, without waiting for more. Returns whether there was any.
    pub fn drain(&mut self) -> bool {
        let mut buffer = [0; 4096];
        for earlier_reads in 0..READS_AT_ONCE {
            let Ok(length @ 1..) = self.pipe.read(&mut buffer) else { return earlier_reads > 0 };
            for &byte in &buffer[..length] {
                if byte == b'\n' {
                    self.end_line();
                } else if self.unfinished_line.len() < KEPT_LINE_BYTES {
                    self.unfinished_line.push(byte);
                }
            }
        }
        true
    }

    /// Gives the last lines that were printed since the previous call, oldest first.
    pub fn take_last_lines(&mut self) -> Vec<String> {
        self.drain();
        self.end_line();
        self.last_lines.drain(..).collect()
    }

    fn end_line(&mut self) {
        let bytes = std::mem::take(&mut self.unfinished_line);
        if bytes.trim_ascii().is_empty() {
            return;
        }
        let line = redact(String::from_utf8_lossy(bytes.trim_ascii()).into_owned());
        let line: String = line.chars().take(SHOWN_CHARACTERS).collect();
        tracing::debug!("its worker printed: {line}");
        if self.last_lines.len() == QUOTED_LINES {
            self.last_lines.pop_front();
        }
        self.last_lines.push_back(line);
    }
}
