//! A page of Lance's "mini-block" kind: which of its chunks hold which rows, and the reading of those chunks.

use std::ops::Range;
use std::sync::OnceLock;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType;
use lance_encoding::buffer::LanceBuffer;
use lance_encoding::compression::{DecompressionStrategy, DefaultDecompressionStrategy};
use lance_encoding::format::metadata::MiniBlockLayout;

use super::chunk::{ALIGNMENT, Decoded, Decoder};
use super::file::OpenFile;
use super::page::look_up;
use crate::table::read::values::Piece;

pub struct ChunkedPage {
    layout: MiniBlockLayout,
    decoder: Decoder,
    kind: DataType,
    /// The table of chunks, the chunks, the dictionary if there is one, and the index of rows.
    buffers: Vec<Range<u64>>,
    contents: OnceLock<Option<Contents>>,
}

struct Contents {
    chunks: Vec<Chunk>,
    dictionary: Option<ArrayRef>,
}

struct Chunk {
    bytes: Range<u64>,
    values: usize,
    /// The first row that starts in it or after it.
    first_row: usize,
    /// How many rows have ended by its end.
    rows_ended: usize,
}

impl ChunkedPage {
    /// `None` for a variant that we do not know.
    pub fn of(layout: &MiniBlockLayout, buffers: Vec<Range<u64>>, kind: &DataType) -> Option<Self> {
        let has_dictionary = layout.dictionary.is_some();
        let is_known = layout.has_large_chunk
            && layout.repetition_index_depth == 1
            && buffers.len() == 3 + usize::from(has_dictionary);
        let decoder =
            Decoder::new(layout, if has_dictionary { &DataType::Int32 } else { kind }).filter(|_| is_known)?;
        Some(Self { layout: layout.clone(), decoder, kind: kind.clone(), buffers, contents: OnceLock::new() })
    }

    /// The values of these rows of the page, with those that share a chunk with them.
    pub fn read(&self, file: &OpenFile, rows: &[usize]) -> Option<Piece> {
        let Contents { chunks, dictionary } = self.contents.get_or_init(|| self.read_contents(file)).as_ref()?;
        let stretches = stretches_with(chunks, rows);
        let byte_ranges = stretches
            .iter()
            .map(|(stretch, _)| Some(chunks.get(stretch.start)?.bytes.start..chunks.get(stretch.end - 1)?.bytes.end));
        let fetched = file.fetch(byte_ranges.collect::<Option<_>>()?)?;

        let all_chunks = stretches.iter().flat_map(|(stretch, _)| &chunks[stretch.clone()]);
        let mut decoded = Decoded::new(&self.decoder, all_chunks.map(|chunk| chunk.values).sum());
        let mut ranges = Vec::with_capacity(rows.len());
        for ((stretch, own_rows), bytes) in stretches.into_iter().zip(fetched) {
            let first = &chunks[stretch.start];
            let bytes = LanceBuffer::from_bytes(bytes, ALIGNMENT as u64);
            let mut row_starts = Vec::new();
            for chunk in &chunks[stretch] {
                let start = (chunk.bytes.start - first.bytes.start) as usize;
                let own = bytes.slice_with_length(start, (chunk.bytes.end - chunk.bytes.start) as usize);
                self.decoder.decode(&own, chunk.values, &mut decoded, &mut row_starts)?;
            }
            row_starts.push(decoded.len());
            for row in &rows[own_rows] {
                let position = row.checked_sub(first.first_row)?;
                ranges.push(*row_starts.get(position)?..*row_starts.get(position + 1)?);
            }
        }
        let flat = decoded.finish()?;
        let flat = match dictionary {
            None => flat,
            Some(dictionary) => look_up(flat.as_primitive().clone(), dictionary)?,
        };
        Some(Piece { flat, ranges })
    }

    fn read_contents(&self, file: &OpenFile) -> Option<Contents> {
        let wanted = [&self.buffers[..1], &self.buffers[2..]].concat();
        let fetched = file.fetch(wanted)?;
        let dictionary = match &self.layout.dictionary {
            None => None,
            Some(encoding) => {
                let decompressor = DefaultDecompressionStrategy::default().create_block_decompressor(encoding).ok()?;
                let bytes = LanceBuffer::from_bytes(fetched[1].clone(), 64);
                let block = decompressor.decompress(Some(bytes), self.layout.num_dictionary_items).ok()?;
                Some(arrow::array::make_array(block.into_arrow(self.kind.clone(), true).ok()?))
            }
        };
        Some(Contents { chunks: self.chunks(fetched.first()?, fetched.last()?)?, dictionary })
    }

    fn chunks(&self, table: &[u8], row_index: &[u8]) -> Option<Vec<Chunk>> {
        // A word has the chunk's size above its last four bits, and in those the logarithm of its number of values.
        let words: Vec<u32> = table.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect();
        // A pair has the number of rows that end in the chunk, and how much of a further row it has.
        let pairs: Vec<u64> = row_index.as_chunks().0.iter().map(|number| u64::from_le_bytes(*number)).collect();
        if pairs.len() != 2 * words.len() {
            return None;
        }
        let mut chunks = Vec::with_capacity(words.len());
        let mut start = self.buffers[1].start;
        let mut values_left = self.layout.num_items as usize;
        let mut rows_ended = 0;
        let mut is_row_open = false;
        for (word, pair) in words.iter().zip(pairs.chunks(2)) {
            let end = start + (u64::from(word >> 4) + 1) * ALIGNMENT as u64;
            let is_last = chunks.len() + 1 == words.len();
            let values = if is_last { values_left } else { 1 << (word & 0xF) };
            let first_row = rows_ended + usize::from(is_row_open);
            values_left = values_left.checked_sub(values)?;
            rows_ended += pair[0] as usize;
            is_row_open = pair[1] > 0;
            chunks.push(Chunk { bytes: start..end, values, first_row, rows_ended });
            start = end;
        }
        // No chunk holds more, so a damaged count cannot ask for all memory.
        let is_sound = start <= self.buffers[1].end && chunks.last()?.values <= 1 << 15;
        is_sound.then_some(chunks)
    }
}

/// The stretches of neighbouring chunks that hold these rows, each with the positions of its rows among them.
fn stretches_with(chunks: &[Chunk], rows: &[usize]) -> Vec<(Range<usize>, Range<usize>)> {
    let mut stretches: Vec<(Range<usize>, Range<usize>)> = Vec::new();
    for (position, &row) in rows.iter().enumerate() {
        let first = chunks.partition_point(|chunk| chunk.first_row <= row) - 1;
        let last = chunks.partition_point(|chunk| chunk.rows_ended <= row);
        match stretches.last_mut() {
            Some((stretch, own_rows)) if first <= stretch.end => {
                stretch.end = last + 1;
                own_rows.end = position + 1;
            }
            _ => stretches.push((first..last + 1, position..position + 1)),
        }
    }
    stretches
}
