//! An answer as CSV.

use std::io::Write;

use arrow::datatypes::DataType;

use super::cells::Cells;
use crate::error::{Error, Result};
use crate::query::answer::{Answer, is_mixed};
use crate::report::text::printable;

/// Writes a header and a line for each row. `on_terminal` spells out control characters.
pub fn write(answer: &mut Answer, on_terminal: bool, out: &mut dyn Write) -> Result<()> {
    let keep_as_text = |cell: &mut String| {
        // A spreadsheet would take these for a formula.
        if cell.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r', '\n']) {
            cell.insert(0, '\'');
        }
    };
    let mut writer = csv::Writer::from_writer(out);
    let put = |writer: &mut csv::Writer<_>, cell: &str| {
        writer.write_field(&*if on_terminal { printable(cell) } else { cell.into() }).map_err(failed)
    };
    let schema = answer.schema.clone();
    for field in schema.fields() {
        let mut name = field.name().clone();
        keep_as_text(&mut name);
        put(&mut writer, &name)?;
    }
    writer.write_record(None::<&[u8]>).map_err(failed)?;
    let mixed: Vec<bool> = schema.fields().iter().map(|field| is_mixed(field)).collect();
    let mut cell = String::new();
    while let Some(batch) = answer.next_batch()? {
        let columns = batch.columns().iter().map(Cells::of).collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            for ((cells, field), is_mixed) in columns.iter().zip(schema.fields()).zip(&mixed) {
                cells.put(row, &mut cell)?;
                if *field.data_type() == DataType::Utf8 && !(*is_mixed && cell.parse::<f64>().is_ok()) {
                    keep_as_text(&mut cell);
                }
                put(&mut writer, &cell)?;
            }
            writer.write_record(None::<&[u8]>).map_err(failed)?;
        }
    }
    Ok(writer.flush()?)
}

fn failed(error: csv::Error) -> Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error.into(),
        other => Error::stopped(format!("{other:?}")),
    }
}
