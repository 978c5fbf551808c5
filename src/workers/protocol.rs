//! What a run and its workers say to each other, in frames of a tag, a length and a payload.

use std::io::{self, Read};

use arrow::buffer::{Buffer, MutableBuffer};
use ndkeep_decode::dataset::Attributes;
use ndkeep_decode::extract::shaping::Shaping;
use ndkeep_decode::failure::Failure;
use ndkeep_decode::warning::Warning;
use serde::{Deserialize, Serialize};

use crate::curation::Curation;
use crate::recipe::{Content, Question};
use crate::sources::{Digest, Fingerprint, Location};

/// The tag of a frame with JSON in it.
pub const MESSAGE: u64 = 1;
/// The file's digest, eight bytes that are zero unless something has been left out so far, and one of the file's
/// parts as a flat dataset.
pub const PART: u64 = 2;
/// How much of a `PART` comes before its dataset.
pub const PART_PREFIX_BYTES: usize = 40;
/// Says that a digest is making progress. Its time grows with the whole file, so `timeout` does not count it.
pub const STILL_DIGESTING: u64 = 3;
/// The next bytes of the shards of the `PART` that follows.
pub const SHARDS: u64 = 4;
/// As JSON, the positions of the fixes that the file gets. It comes before its first `PART`, if there are any.
pub const FIXES: u64 = 5;

/// What a run asks of a worker.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Applies to the jobs that follow, and gets no answer.
    Shape(Box<Shaping>, Curation),
    Do(Box<Job>),
}

/// One file, and what to do with it.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub location: Location,
    /// What the listing saw. Anything else means that the file is still changing.
    pub expected: Fingerprint,
    pub task: Task,
}

/// How much of a file is wanted. Its digest always is.
#[derive(Serialize, Deserialize)]
pub enum Task {
    Digest,
    Look(Question),
    Read(Reading),
}

/// What the run knows of a file whose rows it wants.
#[derive(Serialize, Deserialize)]
pub struct Reading {
    pub path: Box<str>,
    pub key: Box<str>,
    pub rank: i64,
    /// Those that the recipe adds.
    pub attributes: Attributes,
}

/// How a job has ended.
#[derive(Debug, Serialize, Deserialize)]
pub enum Ending {
    Done {
        digest: Digest,
        /// Empty after `Task::Digest`.
        format: String,
        warnings: Vec<Warning>,
        /// Empty but after `Task::Look`.
        content: Content,
    },
    Failed(Failure),
    StillChanging,
}

/// Appends a frame whose payload `fill` appends.
pub fn put_frame<T>(tag: u64, out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    out.extend(tag.to_ne_bytes());
    out.extend([0; 8]);
    let start = out.len();
    let result = fill(out);
    let length = (out.len() - start) as u64;
    out[start - 8..start].copy_from_slice(&length.to_ne_bytes());
    result
}

/// Appends a `MESSAGE` frame.
pub fn put_message(message: &impl Serialize, out: &mut Vec<u8>) {
    put_frame(MESSAGE, out, |out| serde_json::to_writer(out, message)).expect("messages are plain data");
}

/// Appends a `FIXES` frame. It ends in blanks, so that the arrays of a `PART` after it stay aligned.
pub fn put_fixes(positions: &[usize], out: &mut Vec<u8>) {
    put_frame(FIXES, out, |out| {
        serde_json::to_writer(&mut *out, positions).expect("plain data");
        out.resize(out.len().next_multiple_of(8), b' ');
    });
}

/// The tag and the length of the next frame.
pub fn read_head(input: &mut impl Read) -> io::Result<(u64, usize)> {
    let mut head = [[0; 8]; 2];
    input.read_exact(head.as_flattened_mut())?;
    Ok((u64::from_ne_bytes(head[0]), u64::from_ne_bytes(head[1]) as usize))
}

/// Reads what follows a frame's head, into memory that is aligned for Arrow.
pub fn read_payload(input: &mut impl Read, length: usize) -> io::Result<Buffer> {
    let mut payload = MutableBuffer::from_len_zeroed(length);
    input.read_exact(&mut payload)?;
    Ok(payload.into())
}

/// Reads a whole `MESSAGE` frame.
pub fn read_message<T: serde::de::DeserializeOwned>(input: &mut impl Read) -> io::Result<T> {
    let (_, length) = read_head(input)?;
    Ok(serde_json::from_slice(&read_payload(input, length)?)?)
}
