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

/// Whether a type can store each of these values without changing it.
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

/// Gives values another type. Ask [`holds`] first, since a value that does not fit becomes null.
pub fn cast(values: &ArrayRef, kind: &DataType) -> Result<ArrayRef> {
    if values.data_type() == kind {
        return Ok(values.clone());
    }
    match convert_times(values, kind) {
        Some(ticks) => Ok(arrow::compute::cast(&ticks, kind)?),
        None => Ok(arrow::compute::cast(values, kind)?),
    }
}

/// The ticks of times in another unit, or `None` if one of them has no such tick.
///
/// A timestamp counts microseconds by definition, so finer ones are rounded to that. Nothing else is.
fn convert_times(values: &dyn Array, kind: &DataType) -> Option<Int64Array> {
    let nanos_per_old_tick = time::nanos_per(time::unit_of(values.data_type())?);
    let nanos_per_new_tick = time::nanos_per(time::unit_of(kind)?);
    let may_round = matches!(kind, Timestamp(TimeUnit::Microsecond, _));
    let convert = |tick: i64| {
        let nanos = i128::from(tick) * nanos_per_old_tick;
        if may_round {
            time::to_micros(nanos)
        } else if nanos % nanos_per_new_tick == 0 {
            i64::try_from(nanos / nanos_per_new_tick).ok()
        } else {
            None
        }
    };
    let convert_nullable = |tick: Option<i64>| match tick {
        Some(tick) => convert(tick).map(Some),
        None => Some(None),
    };
    time::ticks(values).iter().map(convert_nullable).collect()
}

/// The type of a new column for such values.
pub fn column_type(values: &DataType) -> DataType {
    match values {
        Timestamp(..) => ndkeep_decode::dataset::TIMESTAMP,
        other => other.clone(),
    }
}

/// The values of an integer type.
fn type_span(kind: &DataType) -> Option<Span> {
    let bits = 8 * kind.primitive_width().filter(|_| kind.is_integer())?;
    Some(if kind.is_signed_integer() { (-(1 << (bits - 1)), (1 << (bits - 1)) - 1) } else { (0, (1 << bits) - 1) })
}

/// Whether a type holds every whole number in a span exactly.
fn covers(kind: &DataType, (least, greatest): Span) -> bool {
    let all = match kind {
        Float32 => Some((-(1 << 24), 1 << 24)),
        Float64 => Some((-(1 << 53), 1 << 53)),
        _ => type_span(kind),
    };
    all.is_some_and(|(low, high)| low <= least && greatest <= high)
}

/// Whether one type holds every value of another.
pub fn contains(wide: &DataType, narrow: &DataType) -> bool {
    wide == narrow || (wide, narrow) == (&Float64, &Float32) || type_span(narrow).is_some_and(|span| covers(wide, span))
}

/// Whether no other type contains this one, so that its column can widen only if its stored values allow.
pub fn is_widest_integer(kind: &DataType) -> bool {
    matches!(kind, Int64 | UInt64)
}

/// The narrowest type for a column's old values and these new ones, if there is one.
///
/// For a column of the widest integers, `old_span` says which of them it really has.
pub fn widened(old: &DataType, old_span: Option<Span>, values: &dyn Array) -> Option<DataType> {
    let new = values.data_type();
    let keeps_old = |kind: &&DataType| match old_span {
        Some(span) => kind.primitive_width() == Some(8) && covers(kind, span),
        None => contains(kind, old),
    };
    let mut candidates = NUMBER_TYPES.iter().filter(keeps_old).filter(|kind| new.is_integer() || kind.is_floating());
    // A type that takes every file like this one spares the table a second rewrite.
    let for_the_type = candidates.clone().find(|kind| contains(kind, new));
    for_the_type.or_else(|| candidates.find(|kind| holds(kind, values))).cloned()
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

/// Whether a field of this type can store an attribute without changing it.
pub fn holds_attribute(kind: &DataType, attribute: &Attribute) -> bool {
    match (attribute, kind) {
        (Attribute::One(item), kind) => holds_item(kind, item),
        (Attribute::Many(items), List(field)) => items.iter().all(|item| holds_item(field.data_type(), item)),
        (Attribute::Many(_), kind) => *kind == Utf8 && attribute_type(attribute) == Utf8,
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{DurationNanosecondArray, Float64Array, TimestampNanosecondArray, UInt64Array};

    use super::*;

    #[test]
    fn a_type_holds_values_only_if_none_would_change() {
        assert!(holds(&Int8, &Int64Array::from(vec![Some(-128), None, Some(127)])));
        assert!(!holds(&Int8, &Int64Array::from(vec![128])));
        assert!(!holds(&UInt64, &Int64Array::from(vec![-1])));
        assert!(holds(&Float32, &Int64Array::from(vec![1 << 24])));
        assert!(!holds(&Float32, &Int64Array::from(vec![(1 << 24) + 1])));
        assert!(holds(&Float32, &Float64Array::from(vec![0.5])));
        assert!(!holds(&Float32, &Float64Array::from(vec![0.1])));
        assert!(!holds(&Int64, &Float64Array::from(vec![2.5])));
        assert!(!holds(&Utf8, &Int64Array::from(vec![1])));
    }

    #[test]
    fn timestamps_are_rounded_to_microseconds_and_durations_never() {
        let times: ArrayRef = std::sync::Arc::new(TimestampNanosecondArray::from(vec![1499, 1500, -1501]));
        let micros = cast(&times, &ndkeep_decode::dataset::TIMESTAMP).unwrap();
        assert_eq!(time::ticks(&micros), Int64Array::from(vec![1, 2, -2]));
        assert!(holds(&Duration(TimeUnit::Microsecond), &DurationNanosecondArray::from(vec![2000])));
        assert!(!holds(&Duration(TimeUnit::Microsecond), &DurationNanosecondArray::from(vec![1500])));
    }

    #[test]
    fn a_widened_type_holds_every_old_value_and_the_new_ones() {
        let extremes_of = |kind: &DataType| {
            let (least, greatest) = type_span(kind).unwrap();
            let least = cast(&(std::sync::Arc::new(Int64Array::from(vec![least as i64])) as ArrayRef), kind);
            let greatest = cast(&(std::sync::Arc::new(UInt64Array::from(vec![greatest as u64])) as ArrayRef), kind);
            arrow::compute::concat(&[&least.unwrap(), &greatest.unwrap()]).unwrap()
        };
        // Some type holds any two of those up to 32 bits.
        for old in &NUMBER_TYPES[..6] {
            for new in &NUMBER_TYPES[..6] {
                let wider = widened(old, None, &extremes_of(new)).unwrap();
                assert!(wider.is_integer(), "{old} and {new} gave {wider}");
                assert!(holds(&wider, &extremes_of(old)) && holds(&wider, &extremes_of(new)), "{old} and {new}");
            }
        }
    }

    #[test]
    fn the_widest_integers_widen_by_the_values_that_they_have() {
        let fraction = Float64Array::from(vec![2.5]);
        assert_eq!(widened(&Int64, Some((0, 1 << 53)), &fraction), Some(Float64));
        assert_eq!(widened(&Int64, Some((0, (1 << 53) + 1)), &fraction), None);
        let huge = UInt64Array::from(vec![u64::MAX]);
        assert_eq!(widened(&Int64, Some((0, 5)), &huge), Some(UInt64));
        assert_eq!(widened(&Int64, Some((-5, 5)), &huge), None);
    }

    #[test]
    fn the_field_for_an_attribute_holds_it() {
        for (items, kind) in [
            (vec![Item::Int(-1), Item::Int(2)], DataType::new_list(Int64, true)),
            (vec![Item::Int(1), Item::UInt(u64::MAX)], DataType::new_list(UInt64, true)),
            (vec![Item::Int(-1), Item::Float(0.5)], DataType::new_list(Float64, true)),
            (vec![Item::Int(-1), Item::UInt(u64::MAX)], Utf8),
        ] {
            let attribute = Attribute::Many(items);
            assert_eq!(attribute_type(&attribute), kind);
            assert!(holds_attribute(&kind, &attribute));
        }
    }
}
