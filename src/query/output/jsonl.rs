//! Datasets as JSON lines.

use std::io::Write;

use ndkeep_decode::dataset::json;

use crate::error::Result;
use crate::table::{Detail, Scan};

/// Writes each dataset of a scan as one object on a line of its own.
pub fn write(scan: &Scan, out: &mut impl Write) -> Result<()> {
    scan.for_each_dataset(Detail::Everything, |dataset| Ok(json::write_line(&dataset, out)?))
}
