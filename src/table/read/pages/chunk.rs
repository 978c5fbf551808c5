//! Decodes chunks, one after the other, into one flat array.
//!
//! Beside its values, a chunk has two *levels* for each value and for each row that has none. The repetition level is
//! not 0 where a row starts. The definition level tells a value from a null, and both from a row without values.

use arrow::array::{ArrayData, ArrayRef, BooleanBufferBuilder, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::DataType;
use lance_encoding::buffer::LanceBuffer;
use lance_encoding::compression::{
    BlockDecompressor, DecompressionStrategy, DefaultDecompressionStrategy, MiniBlockDecompressor,
};
use lance_encoding::data::DataBlock;
use lance_encoding::format::metadata::compressive_encoding::Compression;
use lance_encoding::format::metadata::{CompressiveEncoding, MiniBlockLayout, RepDefLayer};

/// Every part of a chunk starts at a multiple of this.
pub const ALIGNMENT: usize = 8;
/// Repetition levels are searched this many at a time, as few of them start a row.
const LEVELS_AT_ONCE: usize = 32;

/// How the chunks of one page are decoded.
pub struct Decoder {
    kind: DataType,
    repetition: Box<dyn BlockDecompressor>,
    definition: Option<Box<dyn BlockDecompressor>>,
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
        let of_levels = |encoding| strategy.create_block_decompressor(encoding);
        let mut encoding = layout.value_compression.clone()?;
        let is_split = remove_split(&mut encoding);
        Some(Self {
            kind: kind.clone(),
            repetition: of_levels(layout.rep_compression.as_ref()?).ok()?,
            definition: layout.def_compression.as_ref().map(of_levels).transpose().ok()?,
            values: strategy.create_miniblock_decompressor(&encoding, &strategy).ok()?,
            buffers: layout.num_buffers as usize,
            may_have_nulls: *layout.layers.first()? == RepDefLayer::RepdefNullableItem as i32,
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
        let repetition = levels(&*self.repetition, parts.next()?, level_count)?;
        let definition = match &self.definition {
            Some(decompressor) => Some(levels(&**decompressor, parts.next()?, level_count)?),
            None => None,
        };
        if level_count == count {
            add_row_starts(&repetition, decoded.count, row_starts);
            if let Some(validity) = &mut decoded.validity {
                add_validity(&definition?, validity);
            }
        } else {
            let mut position = decoded.count;
            for (&repetition, &definition) in repetition.iter().zip(&definition?) {
                row_starts.extend((repetition != 0).then_some(position));
                if definition <= u16::from(self.may_have_nulls) {
                    position += 1;
                    decoded.validity.iter_mut().for_each(|validity| validity.append(definition == 0));
                }
            }
            if position != decoded.count + count {
                return None;
            }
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

fn levels(decompressor: &dyn BlockDecompressor, bytes: LanceBuffer, count: usize) -> Option<ScalarBuffer<u16>> {
    // The header's count overflows among very many empty rows.
    if decompressor.infer_num_values(&bytes).ok()?.is_some_and(|inferred| inferred != count as u64) {
        return None;
    }
    let block = decompressor.decompress(Some(bytes), count as u64).ok()?.as_fixed_width()?;
    (block.data.len() == 2 * count).then(|| block.data.borrow_to_typed_slice())
}

fn add_row_starts(repetition: &[u16], first: usize, row_starts: &mut Vec<usize>) {
    for (levels, first) in repetition.chunks(LEVELS_AT_ONCE).zip((first..).step_by(LEVELS_AT_ONCE)) {
        if levels.iter().fold(0, |any, level| any | level) != 0 {
            row_starts.extend(levels.iter().zip(first..).filter(|(level, _)| **level != 0).map(|(_, start)| start));
        }
    }
}

fn add_validity(definition: &[u16], validity: &mut BooleanBufferBuilder) {
    if definition.iter().fold(0, |any, level| any | level) == 0 {
        validity.append_n(definition.len(), true);
    } else {
        validity.append_buffer(&BooleanBuffer::collect_bool(definition.len(), |at| definition[at] == 0));
    }
}

impl Decoded {
    /// Makes room for this many values.
    pub fn new(decoder: &Decoder, capacity: usize) -> Self {
        Self {
            kind: decoder.kind.clone(),
            count: 0,
            bytes: MutableBuffer::new(capacity * decoder.kind.primitive_width().unwrap_or(1)),
            offsets: vec![0],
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
        let mut buffers = vec![self.bytes.into()];
        if self.kind == DataType::Utf8 {
            buffers.insert(0, Buffer::from_vec(self.offsets));
        }
        Some(make_array(ArrayData::builder(self.kind).len(self.count).buffers(buffers).nulls(nulls).build().ok()?))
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
