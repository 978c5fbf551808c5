//! Makes one array of a column and its siblings.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray, StringArray, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Float32Type, Float64Type, TimeUnit};
use ndkeep_decode::dataset::{json, type_name};

use crate::error::{Error, Result};
use crate::table::{cast, holds};

/// The type for values of all these types, unless only text can show them all.
pub fn common_type(kinds: &[DataType]) -> Option<DataType> {
    let first = kinds.first()?;
    if kinds.iter().all(|kind| kind == first) {
        Some(first.clone())
    } else if kinds.iter().all(DataType::is_integer) {
        Some(DataType::Int64)
    } else if kinds.iter().all(DataType::is_numeric) {
        Some(DataType::Float64)
    } else if kinds.iter().all(|kind| matches!(kind, DataType::Duration(_))) {
        Some(DataType::Duration(TimeUnit::Nanosecond))
    } else {
        None
    }
}

/// For each of `length` rows, the value of whichever sibling has one. Fails rather than change a value.
pub fn fold(name: &str, siblings: Vec<ArrayRef>, kind: &DataType, length: usize) -> Result<ArrayRef> {
    let mut folded: Option<ArrayRef> = None;
    for sibling in siblings {
        let sibling = convert(name, sibling, kind)?;
        folded = Some(match folded {
            None => sibling,
            Some(earlier) => {
                arrow::compute::kernels::zip::zip(&arrow::compute::is_null(&earlier)?, &sibling, &earlier)?
            }
        });
    }
    Ok(folded.unwrap_or_else(|| new_null_array(kind, length)))
}

fn convert(name: &str, values: ArrayRef, kind: &DataType) -> Result<ArrayRef> {
    match (values.data_type(), kind) {
        (from, to) if from == to => Ok(values),
        (DataType::Dictionary(..), DataType::Utf8) => cast(&values, kind),
        (_, DataType::Utf8) => {
            let text = |at| values.is_valid(at).then(|| json::plain(&json::value(&values, at)));
            Ok(Arc::new((0..values.len()).map(text).collect::<StringArray>()))
        }
        _ if holds(kind, &values) => cast(&values, kind),
        (from, _) => {
            let [from, to] = [from, kind].map(type_name);
            Err(Error::usage(format!("{name} has siblings, and some of its {from} values do not fit in {to}"))
                .hint(format!("name one type of a variable, as in \"{name}%:{from}\"")))
        }
    }
}

/// Makes NaN null and -0.0 zero. DataFusion takes NaN for the greatest number, and -0.0 for less than zero.
pub fn for_sql(values: ArrayRef) -> ArrayRef {
    match values.data_type() {
        DataType::Float32 => tidy::<Float32Type>(values, |value| value.to_bits() == 1 << 31, f32::is_nan),
        DataType::Float64 => tidy::<Float64Type>(values, |value| value.to_bits() == 1 << 63, f64::is_nan),
        _ => values,
    }
}

fn tidy<T: ArrowPrimitiveType>(
    values: ArrayRef,
    is_negative_zero: impl Fn(T::Native) -> bool,
    is_nan: impl Fn(T::Native) -> bool,
) -> ArrayRef {
    let floats = values.as_primitive::<T>();
    // Without an early exit, the compiler tests many values at once.
    let (has_zero, has_nan) = floats.values().iter().fold((false, false), |(has_zero, has_nan), &value| {
        (has_zero | is_negative_zero(value), has_nan | is_nan(value))
    });
    if !has_zero && !has_nan {
        return values;
    }
    let numbers = has_nan.then(|| BooleanBuffer::collect_bool(floats.len(), |at| !is_nan(floats.value(at))));
    let nulls = NullBuffer::union(floats.nulls(), numbers.map(NullBuffer::new).as_ref());
    let unsigned =
        floats.values().iter().map(|&value| if is_negative_zero(value) { Default::default() } else { value });
    Arc::new(PrimitiveArray::<T>::new(unsigned.collect(), nulls))
}
