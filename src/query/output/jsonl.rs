//! An answer as JSON lines.

use std::io::Write;

use arrow::array::StructArray;

use super::cells;
use crate::error::Result;
use crate::query::Answer;

/// Writes each row as one object on a line of its own.
pub fn write(answer: &mut Answer, out: &mut dyn Write) -> Result<()> {
    while let Some(batch) = answer.next_batch()? {
        let count = batch.num_rows();
        let rows = StructArray::from(batch);
        for row in 0..count {
            serde_json::to_writer(&mut *out, &cells::as_json(&rows, row))?;
            out.write_all(b"\n")?;
        }
    }
    Ok(())
}
