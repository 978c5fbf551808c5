//! Verifies the members that a zip holds uncompressed. zarrs_zip verifies only those that it inflates.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use ndkeep_plugin::{Error, Result};
use rc_zip::fsm::{ArchiveFsm, EntryFsm, FsmResult};
use rc_zip::parse::{Archive, Entry, Method};

const BLOCK_BYTES: usize = 256 << 10;

pub fn verify_stored_members(path: &Path) -> Result<()> {
    let (file, mut block) = (File::open(path)?, vec![0; BLOCK_BYTES]);
    let archive = directory(&file)?;
    let mut stored = archive.entries().filter(|entry| entry.method == Method::Store && entry.uncompressed_size > 0);
    stored.try_for_each(|entry| verify(&file, entry, &mut block))
}

fn directory(file: &File) -> Result<Archive> {
    let mut parser = ArchiveFsm::new(file.metadata()?.len());
    loop {
        if let Some(offset) = parser.wants_read() {
            let count = file.read_at(parser.space(), offset)?;
            parser.fill(count);
        }
        match parser.process().map_err(Error::corrupt)? {
            FsmResult::Continue(next) => parser = next,
            FsmResult::Done(archive) => return Ok(archive),
        }
    }
}

fn verify(file: &File, entry: &Entry, block: &mut [u8]) -> Result<()> {
    let damaged = |cause: String| Error::corrupt(format!("{} in the zip is damaged: {cause}", entry.name));
    let (mut parser, mut offset) = (EntryFsm::new(Some(entry.clone()), None), entry.header_offset);
    loop {
        let count = if parser.wants_read() { file.read_at(parser.space(), offset)? } else { 0 };
        offset += parser.fill(count) as u64;
        match parser.process(block).map_err(|error| damaged(error.to_string()))? {
            FsmResult::Continue((_, step)) if count + step.bytes_read + step.bytes_written == 0 => {
                return Err(damaged("it is cut short".into()));
            }
            FsmResult::Continue((next, _)) => parser = next,
            FsmResult::Done(_) => return Ok(()),
        }
    }
}
