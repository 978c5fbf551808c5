//! A page whose values are all the same or null, as quality flags often are. It has one value, and plain levels.

use std::ops::Range;
use std::sync::OnceLock;

use arrow::array::{ArrayRef, Int32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::DataType;
use bytes::Bytes;
use lance_arrow::scalar::{decode_scalar_from_inline_value, decode_scalar_from_value_buffer};
use lance_encoding::buffer::LanceBuffer;
use lance_encoding::format::metadata::ConstantLayout;

use super::file::OpenFile;
use super::levels::may_have_nulls;
use super::page::look_up;
use crate::table::read::values::Piece;

const LEVEL_BYTES: usize = 2;
/// Repetition levels are searched this many at a time, as few of them start a row.
const LEVELS_AT_ONCE: usize = 32;

pub struct ConstantPage {
    kind: DataType,
    rows: usize,
    value: StoredValue,
    repetition: Range<u64>,
    /// Empty if every row has values, and none is null.
    definition: Range<u64>,
    may_have_nulls: bool,
    contents: OnceLock<Option<Contents>>,
}

enum StoredValue {
    Inline(Bytes),
    InBuffer(Range<u64>),
}

struct Contents {
    value: ArrayRef,
    /// The first level of each row, and then the number of levels.
    row_starts: Vec<usize>,
}

fn as_levels(bytes: Bytes) -> ScalarBuffer<u16> {
    LanceBuffer::from_bytes(bytes, LEVEL_BYTES as u64).borrow_to_typed_slice()
}

/// Without an early exit, the compiler tests many levels at once.
fn is_all_zero(levels: &[u16]) -> bool {
    levels.iter().fold(0, |any, level| any | level) == 0
}

fn row_starts(repetition: &[u16]) -> Vec<usize> {
    let mut starts = Vec::new();
    for (levels, first) in repetition.chunks(LEVELS_AT_ONCE).zip((0..).step_by(LEVELS_AT_ONCE)) {
        if !is_all_zero(levels) {
            starts.extend(levels.iter().zip(first..).filter(|(level, _)| **level != 0).map(|(_, start)| start));
        }
    }
    starts
}

impl ConstantPage {
    /// `None` for a page of nothing but nulls, which has no value and other levels.
    pub fn of(layout: &ConstantLayout, buffers: &[Range<u64>], rows: usize, kind: &DataType) -> Option<Self> {
        let (value, repetition, definition) = match (&layout.inline_value, buffers) {
            (Some(value), [repetition, definition]) => (StoredValue::Inline(value.clone()), repetition, definition),
            (None, [value, repetition, definition]) => (StoredValue::InBuffer(value.clone()), repetition, definition),
            _ => return None,
        };
        let size = |buffer: &Range<u64>| buffer.end - buffer.start;
        let is_known = !repetition.is_empty() && (definition.is_empty() || size(definition) == size(repetition));
        is_known.then_some(Self {
            kind: kind.clone(),
            rows,
            value,
            repetition: repetition.clone(),
            definition: definition.clone(),
            may_have_nulls: may_have_nulls(&layout.layers)?,
            contents: OnceLock::new(),
        })
    }

    /// An item for each level from the first of these rows to the last. That of a row without values is in no range.
    pub fn read(&self, file: &OpenFile, rows: &[usize]) -> Option<Piece> {
        let Contents { value, row_starts } = self.contents.get_or_init(|| self.read_contents(file)).as_ref()?;
        let span = row_starts[*rows.first()?]..row_starts[rows.last()? + 1];
        let definition = if self.definition.is_empty() {
            None
        } else {
            let byte_of = |level| self.definition.start + (level * LEVEL_BYTES) as u64;
            let bytes = byte_of(span.start)..byte_of(span.end);
            Some(as_levels(file.fetch_one(bytes)?)).filter(|levels| !is_all_zero(levels))
        };
        let range_of = |&row: &usize| {
            let (start, end) = (row_starts[row] - span.start, row_starts[row + 1] - span.start);
            let is_empty = definition.as_ref().is_some_and(|levels| levels[start] > u16::from(self.may_have_nulls));
            start..if is_empty { start } else { end }
        };
        let ranges = rows.iter().map(range_of).collect();
        let validity = definition.map(|levels| BooleanBuffer::collect_bool(levels.len(), |at| levels[at] == 0));
        let keys = Int32Array::new(vec![0; span.len()].into(), validity.map(NullBuffer::new));
        Some(Piece { flat: look_up(keys, value)?, ranges })
    }

    fn read_contents(&self, file: &OpenFile) -> Option<Contents> {
        let value = match &self.value {
            StoredValue::Inline(bytes) => decode_scalar_from_inline_value(&self.kind, bytes),
            StoredValue::InBuffer(range) => {
                decode_scalar_from_value_buffer(&self.kind, &file.fetch_one(range.clone())?)
            }
        };
        let repetition = as_levels(file.fetch_one(self.repetition.clone())?);
        let mut row_starts = row_starts(&repetition);
        let is_sound = row_starts.len() == self.rows && row_starts.first() == Some(&0);
        row_starts.push(repetition.len());
        is_sound.then_some(Contents { value: value.ok()?, row_starts })
    }
}
