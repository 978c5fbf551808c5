//! An answer in columns that line up, for people.

use std::io::Write;

use arrow::array::RecordBatch;

use super::cells::Cells;
use crate::error::Result;
use crate::query::Answer;
use crate::report::text::printable;

/// The widths are those of the first rows, so that a long answer need not be held.
const ROWS_MEASURED: usize = 1000;
/// A longer cell is shown whole, and shifts the rest of its line.
const WIDEST: usize = 60;

pub fn write(answer: &mut Answer, out: &mut dyn Write) -> Result<()> {
    let schema = answer.schema.clone();
    let mut first: Vec<Vec<String>> =
        vec![schema.fields().iter().map(|field| printable(field.name()).into()).collect()];
    while first.len() <= ROWS_MEASURED
        && let Some(batch) = answer.next_batch()?
    {
        first.extend(lines(&batch)?);
    }
    let layout = schema.fields().iter().enumerate().map(|(column, field)| {
        let widest = first.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
        (widest.min(WIDEST), field.data_type().is_numeric())
    });
    let layout: Vec<(usize, bool)> = layout.collect();
    let mut write_line = |line: &Vec<String>| {
        let cells = line.iter().zip(&layout).map(|(cell, &(width, is_number))| match is_number {
            true => format!("{cell:>width$}"),
            false => format!("{cell:width$}"),
        });
        writeln!(out, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    first.iter().try_for_each(&mut write_line)?;
    while let Some(batch) = answer.next_batch()? {
        lines(&batch)?.iter().try_for_each(&mut write_line)?;
    }
    Ok(())
}

fn lines(batch: &RecordBatch) -> Result<Vec<Vec<String>>> {
    let mut lines = vec![Vec::new(); batch.num_rows()];
    let mut cell = String::new();
    for column in batch.columns() {
        let cells = Cells::of(column)?;
        for (row, line) in lines.iter_mut().enumerate() {
            cells.put(row, &mut cell)?;
            line.push(printable(&cell).into());
        }
    }
    Ok(lines)
}
