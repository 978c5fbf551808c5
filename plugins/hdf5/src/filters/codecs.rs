//! How the filters for zstd, bzip2, Blosc and LZ4 lay out a chunk.

use std::ffi::{CStr, c_int, c_uint};
use std::io::Read;

use super::{Filter, MAX_CHUNK_BYTES};

fn read_chunk(stream: impl Read) -> Option<Vec<u8>> {
    let mut chunk = Vec::new();
    stream.take(MAX_CHUNK_BYTES as u64 + 1).read_to_end(&mut chunk).ok()?;
    (chunk.len() <= MAX_CHUNK_BYTES).then_some(chunk)
}

/// A plain zstd frame.
pub struct Zstd;

impl Filter for Zstd {
    const ID: c_int = 32015;
    const NAME: &CStr = c"zstd";

    fn decompress(stored: &[u8], _: &[c_uint]) -> Option<Vec<u8>> {
        read_chunk(zstd::Decoder::with_buffer(stored).ok()?)
    }
}

/// A plain bzip2 stream.
pub struct Bzip2;

impl Filter for Bzip2 {
    const ID: c_int = 307;
    const NAME: &CStr = c"bzip2";

    fn decompress(stored: &[u8], _: &[c_uint]) -> Option<Vec<u8>> {
        read_chunk(bzip2::bufread::BzDecoder::new(stored))
    }
}

/// A frame of Blosc 1, whose head names its compressor and its shuffle.
pub struct Blosc;

impl Filter for Blosc {
    const ID: c_int = 32001;
    const NAME: &CStr = c"blosc";

    fn decompress(stored: &[u8], _: &[c_uint]) -> Option<Vec<u8>> {
        let frame = stored.as_ptr().cast();
        let mut size = 0;
        // SAFETY: the frame has this length.
        if unsafe { blosc_src::blosc_cbuffer_validate(frame, stored.len(), &mut size) } != 0 {
            return None;
        }
        let mut chunk = vec![0; size];
        // SAFETY: the frame has been found safe to decompress, and the chunk has room for `size` bytes.
        let written = unsafe { blosc_src::blosc_decompress_ctx(frame, chunk.as_mut_ptr().cast(), size, 1) };
        (usize::try_from(written) == Ok(size)).then_some(chunk)
    }
}

/// The sizes of the chunk and of a block, and then each block after its stored size. All sizes are big-endian.
pub struct Lz4;

impl Filter for Lz4 {
    const ID: c_int = 32004;
    const NAME: &CStr = c"lz4";

    fn decompress(stored: &[u8], _: &[c_uint]) -> Option<Vec<u8>> {
        let (size, rest) = stored.split_first_chunk()?;
        let (block_size, mut rest) = rest.split_first_chunk()?;
        let size = usize::try_from(u64::from_be_bytes(*size)).ok().filter(|&size| size <= MAX_CHUNK_BYTES)?;
        let block_size = Some(u32::from_be_bytes(*block_size) as usize).filter(|&size| size > 0)?;
        let mut chunk = vec![0; size];
        for block in chunk.chunks_mut(block_size) {
            let (length, after) = rest.split_first_chunk()?;
            let (bytes, after) = after.split_at_checked(u32::from_be_bytes(*length) as usize)?;
            rest = after;
            // A block that would not shrink is stored as it is.
            if bytes.len() == block.len() {
                block.copy_from_slice(bytes);
            } else if lz4_flex::block::decompress_into(bytes, block).ok()? != block.len() {
                return None;
            }
        }
        rest.is_empty().then_some(chunk)
    }
}
