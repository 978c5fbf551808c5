//! Whole datasets, as JSON lines or as an Arrow IPC stream.

use std::io::Write;

use arrow::ipc::writer::StreamWriter;
use ndkeep_decode::dataset::json;

use crate::error::Result;
use crate::table::{Detail, Scan};

/// Writes each dataset of a scan as one object on a line of its own.
pub fn write_jsonl(scan: &Scan, mut out: &mut dyn Write) -> Result<()> {
    scan.for_each_dataset(Detail::Everything, |dataset| Ok(json::write_line(&dataset, &mut out)?))
}

/// Writes the datasets of a scan in the nd layout.
pub fn write_arrow(scan: &Scan, out: &mut dyn Write) -> Result<()> {
    let mut stream = StreamWriter::try_new(out, &scan.arrow_schema())?;
    scan.for_each_batch(|batch| Ok(stream.write(&batch)?))?;
    Ok(stream.finish()?)
}
