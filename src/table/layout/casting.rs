//! Which types hold which values exactly.

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::TimeUnit;
use ndkeep_decode::dataset::numbers::{Native, Number, with_number_type};
use ndkeep_decode::dataset::{Attribute, Item, time};

use crate::error::Result;

/// Narrowest first, and integers before floats, so that a column keeps its nature where it can.
const NUMBER_TYPES: [DataType; 10] = [Int8, UInt8, Int16, UInt16, Int32, UInt32, Int64, UInt64, Float32, Float64];

/// The least and the greatest of some whole numbers.
pub type Span = (i128, i128);

pub fn holds(kind: &DataType, values: &dyn Array) -> bool {
    match (values.data_type(), kind) {
        (from, to) if from == to => true,
        (Utf8, LargeUtf8) => true,
        (Timestamp(..), Timestamp(..)) | (Duration(_), Duration(_)) => convert_times(values, kind).is_some(),
        (from, to) if to.is_numeric() => with_number_type!(from, T => {
            values.as_primitive::<T>().iter().flatten().all(|value| value.number().fits(to))
        }, _ => false),
        _ => false,
    }
}

/// Gives values a type that holds them.
pub fn cast(values: &ArrayRef, kind: &DataType) -> Result<ArrayRef> {
    if values.data_type() == kind {
        return Ok(values.clone());
    }
    match convert_times(values, kind) {
        Some(ticks) => Ok(arrow::compute::cast(&ticks, kind)?),
        None => Ok(arrow::compute::cast(values, kind)?),
    }
}

/// A timestamp counts microseconds by definition, so finer ones are rounded to that. Nothing else is.
fn convert_times(values: &dyn Array, kind: &DataType) -> Option<Int64Array> {
    let (from, to) = (time::nanos_per(time::unit_of(values.data_type())?), time::nanos_per(time::unit_of(kind)?));
    let rounds = matches!(kind, Timestamp(TimeUnit::Microsecond, _));
    let convert = |tick: i64| match i128::from(tick) * from {
        nanos if rounds => time::to_micros(nanos),
        nanos => i64::try_from(nanos / to).ok().filter(|_| nanos % to == 0),
    };
    time::ticks(values).iter().map(|tick| tick.map_or(Some(None), |tick| convert(tick).map(Some))).collect()
}

/// The type of a new column for such values.
pub fn column_type(values: &DataType) -> DataType {
    match values {
        Timestamp(..) => ndkeep_decode::dataset::TIMESTAMP,
        other => other.clone(),
    }
}

fn type_span(kind: &DataType) -> Option<Span> {
    let bits = 8 * kind.primitive_width().filter(|_| kind.is_integer())?;
    Some(if kind.is_signed_integer() { (-(1 << (bits - 1)), (1 << (bits - 1)) - 1) } else { (0, (1 << bits) - 1) })
}

fn covers(kind: &DataType, (least, greatest): Span) -> bool {
    let all = match kind {
        Float32 => Some((-(1 << 24), 1 << 24)),
        Float64 => Some((-(1 << 53), 1 << 53)),
        _ => type_span(kind),
    };
    all.is_some_and(|(low, high)| low <= least && greatest <= high)
}

fn contains(wide: &DataType, narrow: &DataType) -> bool {
    wide == narrow || (wide, narrow) == (&Float64, &Float32) || type_span(narrow).is_some_and(|span| covers(wide, span))
}

/// No type contains these, so whether a column of them can widen depends on its values.
pub fn is_widest_integer(kind: &DataType) -> bool {
    matches!(kind, Int64 | UInt64)
}

/// A type for a column's old values and these new ones. `old_span` is given for the widest integers.
pub fn widened(old: &DataType, old_span: Option<Span>, values: &dyn Array) -> Option<DataType> {
    let new = values.data_type();
    let keeps_old = |kind: &&DataType| match old_span {
        Some(span) => kind.primitive_width() == Some(8) && covers(kind, span),
        None => contains(kind, old),
    };
    let mut candidates = NUMBER_TYPES.iter().filter(keeps_old).filter(|kind| new.is_integer() || kind.is_floating());
    // A type that takes every file like this one spares the table a second rewrite.
    candidates.clone().find(|kind| contains(kind, new)).or_else(|| candidates.find(|kind| holds(kind, values))).cloned()
}

fn item_type(item: &Item) -> DataType {
    match item {
        Item::Int(_) => Int64,
        Item::UInt(_) => UInt64,
        Item::Float(_) => Float64,
        Item::Bool(_) => Boolean,
        Item::Text(_) => Utf8,
    }
}

/// The type of a new field for an attribute. A list that no one type holds is stored as its JSON text.
pub fn attribute_type(attribute: &Attribute) -> DataType {
    match attribute {
        Attribute::One(item) => item_type(item),
        Attribute::Many(items) => {
            let natural = items.first().map_or(Utf8, item_type);
            let fitting =
                [natural, UInt64, Float64].into_iter().find(|kind| items.iter().all(|item| holds_item(kind, item)));
            fitting.map_or(Utf8, |kind| DataType::new_list(kind, true))
        }
    }
}

fn holds_item(kind: &DataType, item: &Item) -> bool {
    match item {
        Item::Text(_) => matches!(kind, Utf8 | LargeUtf8),
        Item::Bool(_) => *kind == Boolean,
        _ => item.number().is_some_and(|number| Number::fits(number, kind)),
    }
}

pub fn holds_attribute(kind: &DataType, attribute: &Attribute) -> bool {
    match (attribute, kind) {
        (Attribute::One(item), kind) => holds_item(kind, item),
        (Attribute::Many(items), List(field)) => items.iter().all(|item| holds_item(field.data_type(), item)),
        (Attribute::Many(_), kind) => *kind == Utf8 && attribute_type(attribute) == Utf8,
    }
}
