//! An answer as NetCDF-4: one dimension, and a variable for each column.
//!
//! A variable's length and fill value must be known before its first value, so the rows wait in a temporary file.

use std::ffi::CString;
use std::io::{BufReader, BufWriter, Seek, Write};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, StringArray};
use arrow::datatypes::{DataType, Field, Int64Type, TimeUnit, UInt64Type};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use ndkeep_decode::encoding::NetcdfFormat;
use ndkeep_encode::libnetcdf::{Data, File, Variable, type_code};
use ndkeep_plugin::Type;

use super::VERSION_KEY;
use super::cells::Cells;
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
    let (mut content, path) =
        tempfile::NamedTempFile::with_prefix("ndkeep-").map_err(in_temporary_folder)?.into_parts();
    let file = File::create(&std::path::absolute(&path)?, NetcdfFormat::Netcdf4).map_err(in_temporary_folder)?;
    // Without a name, nothing is left of it if the process dies.
    drop(path);
    let dimension = file.root().dimension(&dimension, rows as u64).map_err(in_temporary_folder)?;
    let version = Data::Fixed(&answer.version.to_ne_bytes());
    file.root().attributes().attribute(VERSION_KEY, type_code(Type::Int64), version).map_err(in_temporary_folder)?;
    let mut variables = Vec::new();
    for (column, (field, has_nulls)) in schema.fields().iter().zip(has_nulls).enumerate() {
        let mut encoding = Encoding::of(field, has_nulls)?;
        let mut labels = answer.labels_of(column);
        labels.retain(|(name, _)| encoding.attributes.iter().all(|(own, _)| own != name));
        encoding.attributes.extend(labels);
        variables.push((encoding.define(&file, field.name(), dimension)?, field, encoding));
    }
    let mut start = 0;
    for batch in StreamReader::try_new(BufReader::new(waiting), None)? {
        check_interrupt()?;
        let batch = batch?;
        for ((variable, field, encoding), column) in variables.iter().zip(batch.columns()) {
            put(*variable, start, &encoding.apply(field.name(), column)?)?;
        }
        start += batch.num_rows() as u64;
    }
    file.close().map_err(in_temporary_folder)?;
    std::io::copy(&mut content, out)?;
    Ok(())
}

fn in_temporary_folder(cause: impl std::fmt::Display) -> Error {
    Error::stopped(format!("the answer cannot be written as NetCDF in {}: {cause}", std::env::temp_dir().display()))
        .hint("free space there, or set TMPDIR to another folder")
}

fn bytes_of(numbers: &dyn Array) -> &[u8] {
    arrow::array::downcast_primitive_array!(numbers => numbers.values().inner(), _ => &[])
}

/// Writes values from the position `start` on. They have the variable's type, and no nulls.
fn put(variable: Variable, start: u64, values: &dyn Array) -> Result<()> {
    let put = |data| variable.put(&[start], &[values.len() as u64], data).map_err(in_temporary_folder);
    let Some(texts) = values.as_string_opt::<i32>() else { return put(Data::Fixed(bytes_of(values))) };
    let texts = texts.iter().map(|text| CString::new(text.unwrap_or_default())).collect::<Result<Vec<_>, _>>();
    put(Data::Strings(&texts.map_err(|_| {
        Error::stopped("the answer has text with a NUL character, which NetCDF cannot hold").hint("use Parquet")
    })?))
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

    fn define(&self, file: &File, name: &str, dimension: i32) -> Result<Variable> {
        let code = type_code(match &self.kind {
            DataType::Float32 => Type::Float32,
            DataType::Float64 => Type::Float64,
            other => other
                .primitive_width()
                .and_then(|bytes| Type::integer(bytes, other.is_signed_integer()))
                .unwrap_or(Type::Utf8),
        });
        let variable =
            file.root().variable(name, code, &[dimension]).map_err(|status| match status.is_about_name() {
                true => Error::usage(format!("NetCDF does not allow the name `{name}`"))
                    .hint("give the column a plain name with AS"),
                false => in_temporary_folder(status),
            })?;
        let fill = self.fill.iter().map(|fill| ("_FillValue", code, bytes_of(fill)));
        let texts = self.attributes.iter().map(|(name, text)| (*name, type_code(Type::Char), text.as_bytes()));
        for (name, code, bytes) in fill.chain(texts) {
            variable.attribute(name, code, Data::Fixed(bytes)).map_err(in_temporary_folder)?;
        }
        Ok(variable)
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
