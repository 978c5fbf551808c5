//! The column of the encoding records. It is apart from the source details, which every run reads.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray, StructArray};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, Field};
use ndkeep_decode::encoding::Record;

use super::options::Compression;
use super::{compressed, names};

/// The part of a record that the rows of like files share.
pub const STRUCTURE: &str = "structure";
const PATCHES: &str = "patches";

/// Builds the column, unless no row has a record.
pub fn encode(records: &[Option<&Record>], compression: Compression) -> Option<(Field, ArrayRef)> {
    records.iter().flatten().next()?;
    let child = |name, part: fn(&Record) -> &Buffer| {
        let parts: LargeBinaryArray =
            records.iter().map(|record| record.map(|record| part(record).as_slice())).collect();
        (Arc::new(compressed(Field::new(name, DataType::LargeBinary, true), compression)), Arc::new(parts) as ArrayRef)
    };
    let array =
        StructArray::from(vec![child(STRUCTURE, |record| &record.structure), child(PATCHES, |record| &record.patches)]);
    Some((Field::new(names::ENCODING, array.data_type().clone(), true), Arc::new(array)))
}

/// The record of one row of the column, if it has one.
pub fn of_row(column: &dyn Array, row: usize) -> Option<Record> {
    let column = column.as_struct_opt().filter(|column| column.is_valid(row))?;
    let part = |name| {
        let parts = column.column_by_name(name)?.as_binary_opt::<i64>().filter(|parts| parts.is_valid(row))?;
        Some(parts.values().slice_with_length(parts.value_offsets()[row] as usize, parts.value_length(row) as usize))
    };
    Some(Record { structure: part(STRUCTURE)?, patches: part(PATCHES).unwrap_or_default() })
}
