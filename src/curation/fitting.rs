//! Gives the result of a `set` the type of its variable.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, TimestampMicrosecondArray, new_null_array};
use arrow::datatypes::{DataType, Float32Type, Float64Type, TimeUnit};
use ndkeep_decode::dataset::numbers::Number;
use ndkeep_decode::dataset::{TIMESTAMP, json, time, type_name};

use crate::error::{Error, Result};
use crate::table::{cast, holds, sql};

/// The type of a new variable with such values.
pub fn type_for(result: &DataType) -> Result<DataType> {
    Ok(match result {
        DataType::Timestamp(..) | DataType::Date32 | DataType::Date64 => TIMESTAMP,
        DataType::Interval(_) => DataType::Duration(TimeUnit::Microsecond),
        DataType::Duration(_) | DataType::Boolean | DataType::Float32 => result.clone(),
        _ if result.is_integer() => result.clone(),
        _ if result.is_numeric() => DataType::Float64,
        _ if result.is_string() => DataType::Utf8,
        _ => return Err(Error::usage(format!("it gives {}, which no variable can hold", type_name(result)))),
    })
}

/// Floats are rounded to the nearest. Any other change of a value is an error.
pub fn fit(result: &ArrayRef, kind: &DataType) -> Result<ArrayRef> {
    if result.data_type() == kind {
        return Ok(result.clone());
    }
    if result.logical_null_count() == result.len() {
        return Ok(new_null_array(kind, result.len()));
    }
    let values = cast(result, &type_for(result.data_type())?)?;
    let fitted = match values.data_type() {
        from if from == kind => values,
        DataType::Utf8 if *kind == TIMESTAMP => times_in(&values),
        DataType::Utf8 if kind.is_numeric() => numbers_in(&cast(&values, kind)?, kind)?,
        from if from.is_numeric() && kind.is_numeric() => numbers_in(&values, kind)?,
        DataType::Boolean if kind.is_numeric() => cast(&values, kind)?,
        // Quality flags are digits in text.
        from if from.is_integer() && *kind == DataType::Utf8 => cast(&values, kind)?,
        DataType::Duration(_) if holds(kind, &values) => cast(&values, kind)?,
        _ => new_null_array(kind, values.len()),
    };
    if fitted.null_count() == result.null_count() {
        return Ok(fitted);
    }
    let lost = (0..result.len()).find(|&at| result.is_valid(at) && fitted.is_null(at)).unwrap_or_default();
    let message = format!("the value {} does not fit its type {}", json::value(result, lost), type_name(kind));
    Err(Error::usage(message).hint("use round() or CAST, keep such points out with `where`, or set a new variable"))
}

/// Each number in another type, or null where it has no place there.
fn numbers_in(numbers: &ArrayRef, kind: &DataType) -> Result<ArrayRef> {
    if (numbers.data_type(), kind) == (&DataType::Float64, &DataType::Float32) {
        let narrow = |wide: f64| Some(wide as f32).filter(|narrow| narrow.is_finite() == wide.is_finite());
        return Ok(Arc::new(numbers.as_primitive::<Float64Type>().unary_opt::<_, Float32Type>(narrow)));
    }
    if kind.is_floating() || holds(kind, numbers) {
        return cast(numbers, kind);
    }
    let is_misfit = |at| Some(Number::at(numbers, at).is_some_and(|number| !number.fits(kind)));
    Ok(arrow::compute::nullif(&cast(numbers, kind)?, &(0..numbers.len()).map(is_misfit).collect())?)
}

fn times_in(texts: &ArrayRef) -> ArrayRef {
    let micros = |text: Option<&str>| time::to_micros(sql::instant(text?)?);
    Arc::new(texts.as_string::<i32>().iter().map(micros).collect::<TimestampMicrosecondArray>())
}
