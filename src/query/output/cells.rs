//! Single values of an answer, as JSON and as text.

use std::fmt::Write;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use ndkeep_decode::dataset::json;
use serde_json::Value;

use crate::error::{Error, Result};

/// One value as JSON, with lists and structs as arrays and objects.
pub fn as_json(array: &dyn Array, row: usize) -> Value {
    match array.data_type() {
        DataType::Null => Value::Null,
        _ if array.is_null(row) => Value::Null,
        DataType::List(_) => {
            let items = array.as_list::<i32>().value(row);
            (0..items.len()).map(|at| as_json(&items, at)).collect()
        }
        DataType::Struct(fields) => {
            let parts = fields.iter().zip(array.as_struct().columns());
            Value::Object(parts.map(|(field, part)| (field.name().clone(), as_json(part, row))).collect())
        }
        kind if kind.is_decimal() => {
            let digits = json::plain(&json::value(array, row));
            digits.parse().map_or(Value::String(digits), Value::Number)
        }
        _ => json::value(array, row),
    }
}

/// The values of one column as text.
pub struct Cells<'a> {
    array: &'a ArrayRef,
    formatter: ArrayFormatter<'a>,
}

impl<'a> Cells<'a> {
    pub fn of(array: &'a ArrayRef) -> Result<Self> {
        const OPTIONS: FormatOptions = FormatOptions::new();
        Ok(Self { array, formatter: ArrayFormatter::try_new(array, &OPTIONS)? })
    }

    /// Replaces `cell` with the text of a row's value. Null is empty, and a list or a struct is JSON.
    pub fn put(&self, row: usize, cell: &mut String) -> Result<()> {
        cell.clear();
        match self.array.data_type() {
            _ if self.array.is_null(row) => {}
            kind if kind.is_temporal() || kind.is_nested() => *cell += &json::plain(&as_json(self.array, row)),
            _ => write!(cell, "{}", self.formatter.value(row)).map_err(Error::stopped)?,
        }
        Ok(())
    }
}
