//! Recognises an HDF5 file, and one that was cut short, without libhdf5.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use ndkeep_plugin::{Error, ErrorKind, Result, Source};

pub const SIGNATURE: &[u8; 8] = b"\x89HDF\r\n\x1a\n";

/// The superblock stands at 0, or after a user block of 512 bytes times a power of two.
fn position(file: &File) -> Option<u64> {
    let mut signature = [0; 8];
    std::iter::once(0)
        .chain((9..48).map(|power| 1 << power))
        .map_while(|at| file.read_exact_at(&mut signature, at).ok().map(|()| (at, signature)))
        .find_map(|(at, found)| (&found == SIGNATURE).then_some(at))
}

pub fn is_hdf5(source: &Source) -> bool {
    source.head.starts_with(SIGNATURE)
        || source.head.len() > 512 && File::open(source.path).is_ok_and(|file| position(&file).is_some())
}

pub fn check_length(path: &Path) -> Result<()> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let at = position(&file).ok_or_else(|| Error::unsupported("it is not an HDF5 file"))?;
    let mut block = [0; 64];
    file.read_exact_at(&mut block, at)
        .map_err(|_| Error::new(ErrorKind::Truncated, format!("the file ends in its header, after {size} bytes")))?;
    // The base address, one other, and then the end of the file.
    let (width, addresses) = match block[8] {
        0 => (block[13], 24),
        1 => (block[13], 28),
        _ => (block[9], 12),
    };
    let width = usize::from(width);
    if width > 8 {
        return Ok(());
    }
    let address = |index: usize| {
        block[addresses + index * width..][..width].iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte))
    };
    let end = address(2).saturating_sub(address(0)).saturating_add(at);
    if size < end { Err(Error::truncated(size, end)) } else { Ok(()) }
}
