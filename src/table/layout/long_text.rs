//! Measures the bytes of rows that their shapes do not show: long strings, long attributes and encoding records.
//!
//! Such text compresses so well that a small file can hold gigabytes. So it is measured when a file is written,
//! and kept in the file's record for those who size batches and fragments.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use super::names::{self, VALUES};

/// A string or an attribute up to this size counts as no more than its shape suggests.
pub const ORDINARY_BYTES: usize = 64;
const STRETCH_BYTES: usize = 1 << 20;

/// The rows from the end of the stretch before up to `end`, and their long text.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(from = "(u32, usize)", into = "(u32, usize)")]
pub struct Stretch {
    pub end: u32,
    pub bytes: usize,
}

impl From<(u32, usize)> for Stretch {
    fn from((end, bytes): (u32, usize)) -> Self {
        Self { end, bytes }
    }
}

impl From<Stretch> for (u32, usize) {
    fn from(stretch: Stretch) -> Self {
        (stretch.end, stretch.bytes)
    }
}

/// Measures the long text of one file's rows as they are written.
#[derive(Default)]
pub struct Meter {
    full: Vec<Stretch>,
    open: Stretch,
}

impl Meter {
    /// Takes the next rows.
    pub fn add(&mut self, batch: &RecordBatch) {
        for bytes in bytes_per_row(batch) {
            self.add_rows(1, bytes);
        }
    }

    /// Takes all rows of another file as the next ones, by that file's stretches.
    pub fn add_measured(&mut self, stretches: &[Stretch], rows: usize) {
        let mut start = 0;
        for stretch in stretches {
            self.add_rows(stretch.end - start, stretch.bytes);
            start = stretch.end;
        }
        self.add_rows(rows as u32 - start, 0);
    }

    fn add_rows(&mut self, rows: u32, bytes: usize) {
        self.open.end += rows;
        self.open.bytes += bytes;
        if self.open.bytes >= STRETCH_BYTES {
            self.full.push(self.open);
            self.open.bytes = 0;
        }
    }

    /// The stretches of the whole file. Rows after the last one have no long text.
    pub fn finish(mut self) -> Vec<Stretch> {
        if self.open.bytes > 0 {
            self.full.push(self.open);
        }
        self.full
    }
}

/// The bytes of long text in each row.
pub fn bytes_per_row(batch: &RecordBatch) -> Vec<usize> {
    let mut rows = vec![0; batch.num_rows()];
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let Some(parts) = column.as_struct_opt() else { continue };
        for (part, array) in parts.fields().iter().zip(parts.columns()) {
            if names::is_variable(field.name()) && part.name() == VALUES {
                add_values(array, &mut rows);
            } else {
                add_attribute(array, &mut rows);
            }
        }
    }
    rows
}

fn add_values(array: &dyn Array, rows: &mut [usize]) {
    let lists = array.as_list::<i32>();
    if lists.value_type().primitive_width().is_some() {
        return;
    }
    for (row, ends) in rows.iter_mut().zip(lists.value_offsets().windows(2)) {
        let start = ends[0] as usize;
        let end = ends[1] as usize;
        *row += bytes_between(lists.values(), start, end).saturating_sub(ORDINARY_BYTES * (end - start));
    }
}

fn add_attribute(array: &dyn Array, rows: &mut [usize]) {
    match array.data_type() {
        DataType::Struct(_) => array.as_struct().columns().iter().for_each(|child| add_attribute(child, rows)),
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            for (row, ends) in rows.iter_mut().zip(lists.value_offsets().windows(2)) {
                *row +=
                    bytes_between(lists.values(), ends[0] as usize, ends[1] as usize).saturating_sub(ORDINARY_BYTES);
            }
        }
        DataType::Utf8 => add_lengths(array.as_string::<i32>().offsets().lengths(), rows),
        DataType::LargeUtf8 => add_lengths(array.as_string::<i64>().offsets().lengths(), rows),
        DataType::LargeBinary => add_lengths(array.as_binary::<i64>().offsets().lengths(), rows),
        _ => {}
    }
}

fn add_lengths(lengths: impl Iterator<Item = usize>, rows: &mut [usize]) {
    for (row, length) in rows.iter_mut().zip(lengths) {
        *row += length.saturating_sub(ORDINARY_BYTES);
    }
}

fn bytes_between(items: &dyn Array, start: usize, end: usize) -> usize {
    if let Some(texts) = items.as_string_opt::<i32>() {
        (texts.value_offsets()[end] - texts.value_offsets()[start]) as usize + 4 * (end - start)
    } else if let Some(texts) = items.as_string_opt::<i64>() {
        (texts.value_offsets()[end] - texts.value_offsets()[start]) as usize + 8 * (end - start)
    } else {
        items.data_type().primitive_width().unwrap_or(1) * (end - start)
    }
}
