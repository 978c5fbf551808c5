//! Datasets and points as Arrow IPC streams.

use std::io::Write;

use arrow::ipc::writer::StreamWriter;

use crate::error::Result;
use crate::query::points::Points;
use crate::table::Scan;

/// Writes the datasets of a scan in the nd layout.
pub fn write_datasets(scan: &Scan, out: &mut impl Write) -> Result<()> {
    let mut stream = StreamWriter::try_new(out, &scan.arrow_schema())?;
    scan.for_each_batch(|batch| Ok(stream.write(&batch)?))?;
    Ok(stream.finish()?)
}

/// Writes points, with a column for each variable.
pub fn write_points(points: &Points, out: &mut impl Write) -> Result<()> {
    let mut stream = StreamWriter::try_new(out, &points.schema)?;
    points.for_each_batch(|batch| Ok(stream.write(&batch)?))?;
    Ok(stream.finish()?)
}
