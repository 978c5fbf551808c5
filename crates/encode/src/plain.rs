//! Chooses how to store a variable that has no codec in an encoding record.

use std::ops::RangeInclusive;

use arrow::datatypes::{DataType, TimeUnit};
use ndkeep_decode::cf::default_fill;
use ndkeep_decode::dataset::numbers::Number;
use ndkeep_decode::dataset::stored::arrow_type;
use ndkeep_decode::dataset::{Attribute, Item, Variable, find, time};
use ndkeep_decode::encoding::{Codec, Epoch, NumberCodec, TextCodec, bits_of};
use ndkeep_decode::failure::{Failure, FailureKind};
use ndkeep_plugin::Type;

use crate::attributes::{FILL, StoredAttribute};
use crate::survey::Seen;

/// How many integers at each end of a type are tried as its fill. For a byte, that is all of them.
const SPARE: i128 = 128;

/// A type and a codec, with the attributes that let a reader undo it.
pub struct Plain {
    pub kind: Type,
    pub codec: Codec,
    pub attributes: Vec<StoredAttribute>,
}

/// The lowest and the highest values of an integer type.
pub fn spare_integers(kind: &DataType) -> Option<[RangeInclusive<i128>; 2]> {
    let span = 1i128 << (8 * kind.primitive_width().filter(|_| kind.is_integer())?);
    let least = if kind.is_signed_integer() { -span / 2 } else { 0 };
    Some([least..=least + SPARE - 1, least + span - SPARE..=least + span - 1])
}

fn text(name: &str, value: &str) -> StoredAttribute {
    StoredAttribute::new(name, None, Attribute::text(value))
}

fn unit_names(unit: TimeUnit) -> (&'static str, &'static str) {
    match unit {
        TimeUnit::Second => ("seconds", "timedelta64[s]"),
        TimeUnit::Millisecond => ("milliseconds", "timedelta64[ms]"),
        TimeUnit::Microsecond => ("microseconds", "timedelta64[us]"),
        TimeUnit::Nanosecond => ("nanoseconds", "timedelta64[ns]"),
    }
}

impl Plain {
    /// Times, durations and flags become numbers as xarray makes them.
    pub fn of(variable: &Variable, seen: &Seen) -> Result<Self, Failure> {
        let not_a_time = seen.has_gaps.then_some(Number::Whole(i64::MIN.into()));
        Ok(match variable.values.data_type() {
            DataType::Utf8 => Self::text(seen),
            DataType::Timestamp(unit, _) => {
                let units = text("units", &format!("{} since 1970-01-01", unit_names(*unit).0));
                let epoch = Some(Epoch { step: time::nanos_per(*unit), origin: 0 });
                Self::numbers(Type::Int64, not_a_time, epoch, vec![units, text("calendar", "proleptic_gregorian")])
            }
            DataType::Duration(unit) => {
                let (units, dtype) = unit_names(*unit);
                Self::numbers(Type::Int64, not_a_time, None, vec![text("units", units), text("dtype", dtype)])
            }
            // xarray would make a missing flag true.
            DataType::Boolean if seen.has_gaps => Self::numbers(Type::Int8, Some(Number::Whole(-127)), None, vec![]),
            DataType::Boolean => Self::numbers(Type::Int8, None, None, vec![text("dtype", "bool")]),
            DataType::Float32 => Self::floats(Type::Float32, variable, seen),
            DataType::Float64 => Self::floats(Type::Float64, variable, seen),
            integer => {
                let bytes = integer.primitive_width().unwrap_or(8);
                Self::integers(
                    Type::integer(bytes, integer.is_signed_integer()).unwrap_or(Type::Int64),
                    variable,
                    seen,
                )?
            }
        })
    }

    fn text(seen: &Seen) -> Self {
        let gap = if seen.has_empty_text { "(missing)" } else { "" };
        let attributes = Vec::from_iter(seen.has_gaps.then(|| text(FILL, gap)));
        let codec = TextCodec { encoding: "UTF-8".into(), gap: gap.into(), is_blank_padded: false };
        Self { kind: Type::Utf8, codec: Codec::Text(codec), attributes }
    }

    /// Without `mask_and_scale`, a variable still has its fill among its attributes.
    fn own_fill(variable: &Variable, kind: Type) -> Option<Number> {
        let own = find(&variable.header.attributes, FILL)?.items().first()?.number();
        own.filter(|own| own.fits(&arrow_type(kind)))
    }

    fn floats(kind: Type, variable: &Variable, seen: &Seen) -> Self {
        let fill = Self::own_fill(variable, kind).or(seen.has_gaps.then_some(Number::Real(f64::NAN)));
        Self::numbers(kind, fill, None, Vec::new())
    }

    fn integers(kind: Type, variable: &Variable, seen: &Seen) -> Result<Self, Failure> {
        let default = default_fill(kind);
        // Without another fill, readers would take NetCDF's default one for a gap.
        let needs_fill = seen.has_gaps || default.is_some_and(|default| seen.taken.contains(&default));
        let own = Self::own_fill(variable, kind);
        if own.is_some() || !needs_fill {
            return Ok(Self::numbers(kind, own, None, Vec::new()));
        }
        let [low, high] = spare_integers(&arrow_type(kind)).expect("an integer");
        let candidates: Vec<i128> = match *low.start() {
            0 => default.into_iter().chain(high.rev()).chain(low).collect(),
            _ => default.into_iter().chain(low).chain(high).collect(),
        };
        let fill = candidates.into_iter().find(|fill| !seen.taken.contains(fill)).ok_or_else(|| {
            let message = format!("{} has no number to spare for its missing values", variable.name());
            Failure::new(FailureKind::Unwritable, message).hint("export without it; `ndkeep sql` gives its values")
        })?;
        Ok(Self::numbers(kind, Some(Number::Whole(fill)), None, Vec::new()))
    }

    fn numbers(kind: Type, fill: Option<Number>, epoch: Option<Epoch>, mut attributes: Vec<StoredAttribute>) -> Self {
        let item = |fill| match fill {
            Number::Whole(whole) => u64::try_from(whole).map_or(Item::Int(whole as i64), Item::unsigned),
            Number::Real(real) => Item::Float(real),
        };
        attributes.extend(fill.map(|fill| StoredAttribute::new(FILL, Some(kind), Attribute::One(item(fill)))));
        let gap = fill.or(default_fill(kind).map(Number::Whole)).unwrap_or(Number::Real(f64::NAN));
        let gap = bits_of(gap, &arrow_type(kind)).unwrap_or(0x81);
        Self { kind, codec: Codec::Numbers(NumberCodec { gap, epoch, ..NumberCodec::default() }), attributes }
    }
}
