//! Points as CSV.

use std::fmt::Write as _;
use std::io::Write;

use arrow::array::{Array, AsArray};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use ndkeep_decode::dataset::json;

use crate::error::{Error, Result};
use crate::query::{Points, is_mixed};
use crate::report::text::printable;

/// Writes a header and a line for each point. `on_terminal` spells out control characters.
pub fn write(points: &Points, on_terminal: bool, out: &mut impl Write) -> Result<()> {
    let put_text = |text: &str, cell: &mut String| {
        // A spreadsheet would take these for a formula.
        if text.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r', '\n']) {
            cell.push('\'');
        }
        cell.push_str(&if on_terminal { printable(text) } else { text.into() });
    };
    let mut writer = csv::Writer::from_writer(out);
    let mut cell = String::new();
    for field in points.schema.fields() {
        put_text(field.name(), &mut cell);
        writer.write_field(std::mem::take(&mut cell)).map_err(failed)?;
    }
    writer.write_record(None::<&[u8]>).map_err(failed)?;
    let mixed: Vec<bool> = points.schema.fields().iter().map(|field| is_mixed(field)).collect();
    points.for_each_batch(|batch| {
        let options = FormatOptions::default();
        let formatters = batch
            .columns()
            .iter()
            .map(|column| ArrayFormatter::try_new(column, &options))
            .collect::<Result<Vec<_>, _>>()?;
        for row in 0..batch.num_rows() {
            for ((column, formatter), is_mixed) in batch.columns().iter().zip(&formatters).zip(&mixed) {
                cell.clear();
                match column.as_string_opt::<i32>() {
                    _ if column.is_null(row) => {}
                    Some(texts) if *is_mixed && texts.value(row).parse::<f64>().is_ok() => cell += texts.value(row),
                    Some(texts) => put_text(texts.value(row), &mut cell),
                    None if column.data_type().is_temporal() => cell += &json::plain(&json::value(column, row)),
                    None => write!(cell, "{}", formatter.value(row)).map_err(Error::stopped)?,
                }
                writer.write_field(&cell).map_err(failed)?;
            }
            writer.write_record(None::<&[u8]>).map_err(failed)?;
        }
        Ok(())
    })?;
    Ok(writer.flush()?)
}

fn failed(error: csv::Error) -> Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error.into(),
        other => Error::stopped(format!("{other:?}")),
    }
}
