//! Beside its values, a page has two *levels* for each value and for each row that has none.
//!
//! The repetition level is not 0 where a row starts. The definition level is 0 for a value, and 1 for a null if the
//! page may have nulls. Anything higher stands for a row without values.

use lance_encoding::buffer::LanceBuffer;
use lance_encoding::compression::{BlockDecompressor, DecompressionStrategy, DefaultDecompressionStrategy};
use lance_encoding::format::metadata::compressive_encoding::Compression;
use lance_encoding::format::metadata::{CompressiveEncoding, RepDefLayer};

/// Whether a page with these layers has a definition level for nulls.
pub fn may_have_nulls(layers: &[i32]) -> Option<bool> {
    Some(*layers.first()? == RepDefLayer::RepdefNullableItem as i32)
}

/// Neighbouring levels that are the same.
#[derive(Clone, Copy)]
pub struct Run {
    pub level: u16,
    pub length: usize,
}

/// How one kind of level is stored in the chunks of a page.
pub enum LevelDecoder {
    /// The size of the runs' levels in 8 bytes, the levels in 2 bytes each, and the runs' lengths in 1 byte each.
    Runs,
    Other(Box<dyn BlockDecompressor>),
}

fn is_flat(encoding: Option<&CompressiveEncoding>, bits: u64) -> bool {
    let compression = encoding.and_then(|encoding| encoding.compression.as_ref());
    matches!(compression, Some(Compression::Flat(flat)) if flat.bits_per_value == bits && flat.data.is_none())
}

impl LevelDecoder {
    /// `None` if Lance does not know the compression.
    pub fn new(encoding: &CompressiveEncoding) -> Option<Self> {
        match &encoding.compression {
            Some(Compression::Rle(runs))
                if is_flat(runs.values.as_deref(), 16) && is_flat(runs.run_lengths.as_deref(), 8) =>
            {
                Some(Self::Runs)
            }
            _ => DefaultDecompressionStrategy::default().create_block_decompressor(encoding).ok().map(Self::Other),
        }
    }

    /// `None` unless there are `count` levels. A chunk's count overflows among very many empty rows.
    pub fn decode(&self, bytes: LanceBuffer, count: usize) -> Option<Vec<Run>> {
        let runs: Vec<Run> = match self {
            Self::Runs => {
                let (size, rest) = bytes.split_first_chunk()?;
                let (levels, lengths) = rest.split_at_checked(usize::try_from(u64::from_le_bytes(*size)).ok()?)?;
                let run = |(level, &length)| Run { level: u16::from_le_bytes(level), length: usize::from(length) };
                (levels.len() == 2 * lengths.len())
                    .then(|| levels.as_chunks().0.iter().copied().zip(lengths).map(run).collect())?
            }
            Self::Other(decompressor) => {
                let block = decompressor.decompress(Some(bytes), count as u64).ok()?.as_fixed_width()?;
                let levels = (block.data.len() == 2 * count).then(|| block.data.borrow_to_typed_slice::<u16>())?;
                levels.chunk_by(u16::eq).map(|same| Run { level: same[0], length: same.len() }).collect()
            }
        };
        (runs.iter().map(|run| run.length).sum::<usize>() == count).then_some(runs)
    }
}

/// The positions among the levels at which rows start.
pub fn row_starts(repetition: &[Run]) -> impl Iterator<Item = usize> {
    let mut end = 0;
    repetition.iter().flat_map(move |run| {
        let start = end;
        end += run.length;
        if run.level == 0 { end..end } else { start..end }
    })
}
