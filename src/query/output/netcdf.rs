//! An answer as NetCDF-4: one dimension, and a variable for each column.
//!
//! A variable's length and fill value must be known before its first value, so the rows wait in a temporary file.

use std::io::{BufReader, BufWriter, Seek, Write};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, StringArray};
use arrow::datatypes::{DataType, Field, Int64Type, TimeUnit, UInt64Type};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;

use super::cells::Cells;
use super::netcdf_file::{NetcdfFile, in_temporary_folder};
use crate::error::{Error, Result};
use crate::query::Answer;
use crate::runtime::check_interrupt;

/// How one column is stored.
struct Encoding {
    kind: DataType,
    /// One value of that type, which stands for null.
    fill: Option<ArrayRef>,
    attributes: Vec<(&'static str, String)>,
}

pub fn write(answer: &mut Answer, out: &mut dyn Write) -> Result<()> {
    let schema = answer.schema.clone();
    let mut waiting = tempfile::tempfile().map_err(in_temporary_folder)?;
    let mut rows = 0;
    let mut has_nulls = vec![false; schema.fields().len()];
    let mut stream = StreamWriter::try_new(BufWriter::new(&waiting), &schema).map_err(in_temporary_folder)?;
    while let Some(batch) = answer.next_batch()? {
        rows += batch.num_rows();
        for (column, has_nulls) in batch.columns().iter().zip(&mut has_nulls) {
            *has_nulls |= column.logical_null_count() > 0;
        }
        stream.write(&batch).map_err(in_temporary_folder)?;
    }
    stream.finish().map_err(in_temporary_folder)?;
    drop(stream);
    waiting.rewind()?;

    let mut dimension = String::from("row");
    while schema.column_with_name(&dimension).is_some() {
        dimension.push('_');
    }
    let file = NetcdfFile::create(&dimension, rows)?;
    let mut variables = Vec::new();
    for (field, has_nulls) in schema.fields().iter().zip(has_nulls) {
        let encoding = Encoding::of(field, has_nulls)?;
        let id = file.define(field.name(), &encoding.kind, encoding.fill.as_deref(), &encoding.attributes)?;
        variables.push((id, field, encoding));
    }
    let mut start = 0;
    for batch in StreamReader::try_new(BufReader::new(waiting), None)? {
        check_interrupt()?;
        let batch = batch?;
        for ((id, field, encoding), column) in variables.iter().zip(batch.columns()) {
            file.put(*id, start, &encoding.apply(field.name(), column)?)?;
        }
        start += batch.num_rows();
    }
    std::io::copy(&mut file.finish()?, out)?;
    Ok(())
}

fn unit_name(unit: TimeUnit) -> &'static str {
    match unit {
        TimeUnit::Second => "seconds",
        TimeUnit::Millisecond => "milliseconds",
        TimeUnit::Microsecond => "microseconds",
        TimeUnit::Nanosecond => "nanoseconds",
    }
}

impl Encoding {
    fn of(field: &Field, has_nulls: bool) -> Result<Self> {
        use DataType::*;
        let since_1970 =
            |unit| vec![("units", format!("{unit} since 1970-01-01")), ("calendar", "proleptic_gregorian".into())];
        let (kind, attributes) = match field.data_type() {
            Timestamp(unit, _) => (Int64, since_1970(unit_name(*unit))),
            Date32 => (Int64, since_1970("days")),
            // xarray gives a variable the type in `dtype`.
            Duration(unit) => (Int64, vec![("units", unit_name(*unit).into()), ("dtype", "timedelta64[us]".into())]),
            Boolean if !has_nulls => (Int8, vec![("dtype", "bool".into())]),
            // A wider type has a value to spare for null.
            Boolean | Int8 | UInt8 if has_nulls => (Int16, vec![]),
            Int16 | UInt16 if has_nulls => (Int32, vec![]),
            Int32 | UInt32 if has_nulls => (Int64, vec![]),
            kind if kind.is_integer() || *kind == Float32 => (kind.clone(), vec![]),
            kind if kind.is_numeric() || *kind == Null => (Float64, vec![]),
            _ => (Utf8, vec![]),
        };
        let fill: Option<ArrayRef> = match kind {
            Float32 | Float64 => Some(Arc::new(Float64Array::from(vec![f64::NAN]))),
            _ if !has_nulls => None,
            UInt64 => Some(Arc::new(arrow::array::UInt64Array::from(vec![u64::MAX]))),
            Int16 => Some(Arc::new(Int64Array::from(vec![i64::from(i16::MIN)]))),
            Int32 => Some(Arc::new(Int64Array::from(vec![i64::from(i32::MIN)]))),
            Int64 => Some(Arc::new(Int64Array::from(vec![i64::MIN]))),
            _ => None,
        };
        let fill = fill.map(|fill| arrow::compute::cast(&fill, &kind)).transpose()?;
        Ok(Self { kind, fill, attributes })
    }

    /// The values as they are stored, without nulls.
    fn apply(&self, name: &str, column: &ArrayRef) -> Result<ArrayRef> {
        if self.kind == DataType::Utf8 {
            let cells = Cells::of(column)?;
            let mut texts = vec![String::new(); column.len()];
            texts.iter_mut().enumerate().try_for_each(|(row, text)| cells.put(row, text))?;
            return Ok(Arc::new(StringArray::from(texts)));
        }
        let values = arrow::compute::cast(column, &self.kind)?;
        let Some(fill) = &self.fill else { return Ok(values) };
        let has_fill =
            values.as_primitive_opt::<Int64Type>().is_some_and(|all| all.iter().any(|at| at == Some(i64::MIN)))
                || values.as_primitive_opt::<UInt64Type>().is_some_and(|all| all.iter().any(|at| at == Some(u64::MAX)));
        if has_fill {
            return Err(Error::stopped(format!("{name} has both nulls and the number that stands for null in NetCDF"))
                .hint("replace the nulls with coalesce, or use Parquet"));
        }
        let fill = arrow::array::Scalar::new(fill.clone());
        Ok(arrow::compute::kernels::zip::zip(&arrow::compute::is_null(&values)?, &fill, &values)?)
    }
}
