//! An answer as Parquet.

use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ArrowWriter, encode_arrow_schema};
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;

use super::VERSION_KEY;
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
    let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options).map_err(failed)?;
    while let Some(batch) = answer.next_batch()? {
        let columns = batch.columns().iter().zip(schema.fields());
        let columns = columns.map(|(column, field)| arrow::compute::cast(column, field.data_type()));
        writer.write(&RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)?).map_err(failed)?;
        if writer.memory_size() > GROUP_BYTES {
            writer.flush().map_err(failed)?;
        }
        out.write_all(&std::mem::take(writer.inner_mut()))?;
    }
    // Only now is it known on which units the datasets agree.
    let labelled = schema.fields().iter().enumerate().map(|(column, field)| {
        let labels = answer.labels_of(column).into_iter().map(|(name, value)| (name.into(), value));
        field.as_ref().clone().with_metadata(labels.collect())
    });
    let version = answer.version.to_string();
    let schema =
        Schema::new_with_metadata(labelled.collect::<Vec<_>>(), [(VERSION_KEY.into(), version.clone())].into());
    writer.append_key_value_metadata(KeyValue::new(ARROW_SCHEMA_META_KEY.into(), encode_arrow_schema(&schema)));
    writer.append_key_value_metadata(KeyValue::new(VERSION_KEY.into(), version));
    Ok(out.write_all(&writer.into_inner().map_err(failed)?)?)
}

fn failed(error: ParquetError) -> Error {
    Error::stopped(format!("the answer cannot be written as Parquet: {error}")).hint("CAST the column, or use arrow")
}
