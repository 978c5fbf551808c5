//! Decodes chunks, one after the other, into one flat array.

use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, BooleanBufferBuilder, StringArray, make_array};
use arrow::buffer::{MutableBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;
use lance_encoding::buffer::LanceBuffer;
use lance_encoding::compression::{DecompressionStrategy, DefaultDecompressionStrategy, MiniBlockDecompressor};
use lance_encoding::data::DataBlock;
use lance_encoding::format::metadata::compressive_encoding::Compression;
use lance_encoding::format::metadata::{CompressiveEncoding, MiniBlockLayout};

use super::levels::{self, LevelDecoder, Run, may_have_nulls};

/// Every part of a chunk starts at a multiple of this.
pub const ALIGNMENT: usize = 8;

/// How the chunks of one page are decoded.
pub struct Decoder {
    kind: DataType,
    repetition: LevelDecoder,
    definition: Option<LevelDecoder>,
    values: Box<dyn MiniBlockDecompressor>,
    buffers: usize,
    may_have_nulls: bool,
    /// Whether `values` gives the first byte of each of its 4-byte values, then the second of each, and so on.
    is_split: bool,
}

/// The values of the chunks so far.
pub struct Decoded {
    kind: DataType,
    count: usize,
    bytes: MutableBuffer,
    /// For text.
    offsets: Vec<i32>,
    validity: Option<BooleanBufferBuilder>,
}

/// Takes the splitting into byte streams out of an encoding, since Lance undoes it slowly. Says whether there was any.
fn remove_split(encoding: &mut CompressiveEncoding) -> bool {
    match &mut encoding.compression {
        Some(Compression::General(general)) => general.values.as_deref_mut().is_some_and(remove_split),
        Some(Compression::ByteStreamSplit(split)) => match split.values.clone() {
            Some(inner) if matches!(&inner.compression, Some(Compression::Flat(flat)) if flat.bits_per_value == 32) => {
                *encoding = *inner;
                true
            }
            _ => false,
        },
        _ => false,
    }
}

impl Decoder {
    /// `None` if Lance does not know a compression.
    pub fn new(layout: &MiniBlockLayout, kind: &DataType) -> Option<Self> {
        let strategy = DefaultDecompressionStrategy::default();
        let mut encoding = layout.value_compression.clone()?;
        let is_split = remove_split(&mut encoding);
        Some(Self {
            kind: kind.clone(),
            repetition: LevelDecoder::new(layout.rep_compression.as_ref()?)?,
            definition: match &layout.def_compression {
                Some(encoding) => Some(LevelDecoder::new(encoding)?),
                None => None,
            },
            values: strategy.create_miniblock_decompressor(&encoding, &strategy).ok()?,
            buffers: layout.num_buffers as usize,
            may_have_nulls: may_have_nulls(&layout.layers)?,
            is_split,
        })
    }

    /// Adds a chunk's values to `decoded`, and the positions there at which its rows start to `row_starts`.
    pub fn decode(
        &self,
        chunk: &LanceBuffer,
        count: usize,
        decoded: &mut Decoded,
        row_starts: &mut Vec<usize>,
    ) -> Option<()> {
        let (level_count, parts) = self.parts(chunk)?;
        let mut parts = parts.into_iter();
        let repetition = self.repetition.decode(parts.next()?, level_count)?;
        let definition = match &self.definition {
            Some(decoder) => decoder.decode(parts.next()?, level_count)?,
            None => vec![Run { level: 0, length: level_count }],
        };
        let mut starts = levels::row_starts(&repetition).peekable();
        let (mut first_level, mut first_value) = (0, decoded.count);
        for Run { level, length } in definition {
            let has_values = level <= u16::from(self.may_have_nulls);
            while let Some(start) = starts.next_if(|&start| start < first_level + length) {
                row_starts.push(if has_values { first_value + start - first_level } else { first_value });
            }
            first_level += length;
            if has_values {
                first_value += length;
                decoded.validity.iter_mut().for_each(|validity| validity.append_n(length, level == 0));
            }
        }
        if first_value != decoded.count + count {
            return None;
        }
        decoded.add(self.values.decompress(parts.collect(), count as u64).ok()?, count, self.is_split)
    }

    /// The number of levels, and the buffers. The header has that number and the size of each buffer.
    fn parts(&self, chunk: &LanceBuffer) -> Option<(usize, Vec<LanceBuffer>)> {
        let (shorts, rest) = chunk.split_at_checked(2 * (2 + usize::from(self.definition.is_some())))?;
        let longs = rest.get(..4 * self.buffers)?;
        let mut short_numbers = shorts.as_chunks().0.iter().map(|bytes| usize::from(u16::from_le_bytes(*bytes)));
        let long_numbers = longs.as_chunks().0.iter().map(|bytes| u32::from_le_bytes(*bytes) as usize);
        let level_count = short_numbers.next()?;
        let mut end = shorts.len() + longs.len();
        let parts = short_numbers.chain(long_numbers).map(|size| {
            let start = end.next_multiple_of(ALIGNMENT);
            end = start + size;
            (end <= chunk.len()).then(|| chunk.slice_with_length(start, size))
        });
        Some((level_count, parts.collect::<Option<_>>()?))
    }
}

impl Decoded {
    /// Makes room for this many values.
    pub fn new(decoder: &Decoder, capacity: usize) -> Self {
        let mut offsets = Vec::with_capacity(if decoder.kind == DataType::Utf8 { capacity + 1 } else { 1 });
        offsets.push(0);
        Self {
            kind: decoder.kind.clone(),
            count: 0,
            bytes: MutableBuffer::new(capacity * decoder.kind.primitive_width().unwrap_or(1)),
            offsets,
            validity: decoder.may_have_nulls.then(|| BooleanBufferBuilder::new(capacity)),
        }
    }

    /// The number of values.
    pub fn len(&self) -> usize {
        self.count
    }

    fn add(&mut self, block: DataBlock, count: usize, is_split: bool) -> Option<()> {
        self.count += count;
        match (block, self.kind.primitive_width()) {
            (DataBlock::FixedWidth(block), Some(width)) if block.data.len() == count * width => {
                if is_split {
                    let start = self.bytes.len() / 4;
                    self.bytes.extend_zeros(block.data.len());
                    join_streams(&block.data, &mut self.bytes.typed_data_mut()[start..]);
                } else {
                    self.bytes.extend_from_slice(&block.data);
                }
            }
            (DataBlock::VariableWidth(block), None) if block.bits_per_offset == 32 => {
                let offsets = block.offsets.borrow_to_typed_slice::<i32>();
                let (first, ends) = offsets.get(..=count)?.split_first()?;
                let shift = self.bytes.len() as i32 - first;
                self.bytes.extend_from_slice(block.data.get(*first as usize..offsets[count] as usize)?);
                i32::try_from(self.bytes.len()).ok()?;
                self.offsets.extend(ends.iter().map(|end| end + shift));
            }
            _ => return None,
        }
        Some(())
    }

    /// `None` if the values are not what their type says, as with text that is not UTF-8.
    pub fn finish(self) -> Option<ArrayRef> {
        let nulls = self.validity.map(|mut validity| NullBuffer::new(validity.finish()));
        if self.kind == DataType::Utf8 {
            let offsets = self.offsets.is_sorted().then(|| OffsetBuffer::new(self.offsets.into()))?;
            return Some(Arc::new(StringArray::try_new(offsets, self.bytes.into(), nulls).ok()?));
        }
        let numbers = ArrayData::builder(self.kind).len(self.count).add_buffer(self.bytes.into()).nulls(nulls);
        Some(make_array(numbers.build().ok()?))
    }
}

fn join_streams(streams: &[u8], values: &mut [u32]) {
    let [first, second, third, fourth] = [0, 1, 2, 3].map(|stream| &streams[stream * values.len()..][..values.len()]);
    for (value, (((&first, &second), &third), &fourth)) in
        values.iter_mut().zip(first.iter().zip(second).zip(third).zip(fourth))
    {
        *value = u32::from(first) | u32::from(second) << 8 | u32::from(third) << 16 | u32::from(fourth) << 24;
    }
}
