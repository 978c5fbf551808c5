//! The array that a selection fills, as NumPy takes it: of one width, and with a pattern for what is missing.

use arrow::array::{ArrayRef, AsArray};
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;
use indexmap::IndexSet;

use crate::error::{Error, Result};

/// Values that lie in a row on one axis, both in a block and in a table's row.
#[derive(Clone, Copy)]
pub struct Run {
    pub to: usize,
    pub from: usize,
    pub length: usize,
}

/// What one row gives along one axis of a block. Strides count values.
pub struct Axis {
    pub runs: Vec<Run>,
    pub block_stride: usize,
    /// 0 repeats the row's values along an axis that it lacks.
    pub row_stride: usize,
}

pub struct Block {
    kind: DataType,
    /// NaN, NaT, or -1 for a text. Its length is that of a value.
    missing: Vec<u8>,
    pub bytes: Vec<u8>,
    /// A text's value is its position in here, as an int32.
    pub texts: IndexSet<String>,
}

impl Block {
    /// One in which every value is missing.
    pub fn new(kind: &DataType, length: usize) -> Self {
        let missing: Vec<u8> = match kind {
            DataType::Float32 => f32::NAN.to_ne_bytes().into(),
            DataType::Float64 => f64::NAN.to_ne_bytes().into(),
            DataType::Timestamp(..) | DataType::Duration(_) => i64::MIN.to_ne_bytes().into(),
            DataType::Utf8 => (-1i32).to_ne_bytes().into(),
            integer => vec![0; integer.primitive_width().unwrap_or(1)],
        };
        Self { kind: kind.clone(), bytes: missing.repeat(length), missing, texts: IndexSet::new() }
    }

    /// Copies from values of one row.
    pub fn fill(&mut self, values: ArrayRef, axes: &[Axis]) -> Result<()> {
        let source = self.convert(values)?;
        copy(&mut self.bytes, 0, &source, 0, axes, self.missing.len());
        Ok(())
    }

    fn convert(&mut self, given: ArrayRef) -> Result<Buffer> {
        let kind = if self.kind == DataType::Boolean { &DataType::UInt8 } else { &self.kind };
        let values = arrow::compute::cast(&given, kind)?;
        drop(given);
        if let Some(texts) = values.as_string_opt::<i32>() {
            let mut position = |text: &str| match self.texts.get_index_of(text) {
                Some(known) => known,
                None => self.texts.insert_full(text.into()).0,
            };
            return Ok(texts.iter().map(|text| text.map_or(-1, |text| position(text) as i32)).collect());
        }
        let array = values.as_ref();
        let bytes = arrow::array::downcast_primitive_array!(array => array.values().inner().clone(), _ => {
            return Err(Error::stopped(format!("a cube cannot hold {kind}")));
        });
        let Some(nulls) = values.nulls().filter(|nulls| nulls.null_count() > 0).cloned() else { return Ok(bytes) };
        if kind.is_integer() {
            return Err(Error::stopped("it has missing integers that its encoding record does not tell of")
                .hint("`ndkeep run --rebuild` writes the records again"));
        }
        // Values that nothing else holds are changed in place.
        drop(values);
        let mut bytes = bytes.into_mutable().unwrap_or_else(|shared| shared.to_vec().into());
        let width = self.missing.len();
        let many_missing = self.missing.repeat(256);
        for (start, end) in (!nulls.inner()).set_slices() {
            let gaps = bytes[start * width..end * width].chunks_mut(many_missing.len());
            gaps.for_each(|gap| gap.copy_from_slice(&many_missing[..gap.len()]));
        }
        Ok(bytes.into())
    }
}

fn copy(block: &mut [u8], to: usize, source: &[u8], from: usize, axes: &[Axis], width: usize) {
    let mut put = |to: usize, from: usize, length: usize| {
        block[to * width..][..length * width].copy_from_slice(&source[from * width..][..length * width]);
    };
    match axes {
        [] => put(to, from, 1),
        [last] if last.row_stride == 1 => {
            last.runs.iter().for_each(|run| put(to + run.to, from + run.from, run.length));
        }
        [axis, inner @ ..] => {
            for (run, step) in axis.runs.iter().flat_map(|run| (0..run.length).map(move |step| (run, step))) {
                let from = from + (run.from + step) * axis.row_stride;
                copy(block, to + (run.to + step) * axis.block_stride, source, from, inner, width);
            }
        }
    }
}
