//! An answer as Parquet.

use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;

use crate::error::{Error, Result};
use crate::query::Answer;

/// A group of rows is held in memory until it is whole.
const GROUP_BYTES: usize = 128 << 20;

pub fn write(answer: &mut Answer, out: &mut dyn Write) -> Result<()> {
    // Parquet has no type for months, days and nanoseconds together.
    let storable = |field: &Arc<Field>| match field.data_type() {
        DataType::Interval(_) => Field::new(field.name(), DataType::Utf8, true),
        _ => field.as_ref().clone(),
    };
    let schema = Arc::new(Schema::new(answer.schema.fields().iter().map(storable).collect::<Vec<_>>()));
    let properties = WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default())).build();
    // The writer wants an output that other threads may use, which standard output's lock is not.
    let mut writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties)).map_err(failed)?;
    while let Some(batch) = answer.next_batch()? {
        let columns = batch.columns().iter().zip(schema.fields());
        let columns = columns.map(|(column, field)| arrow::compute::cast(column, field.data_type()));
        writer.write(&RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)?).map_err(failed)?;
        if writer.memory_size() > GROUP_BYTES {
            writer.flush().map_err(failed)?;
        }
        out.write_all(&std::mem::take(writer.inner_mut()))?;
    }
    Ok(out.write_all(&writer.into_inner().map_err(failed)?)?)
}

fn failed(error: ParquetError) -> Error {
    Error::stopped(format!("the answer cannot be written as Parquet: {error}")).hint("CAST the column, or use arrow")
}
