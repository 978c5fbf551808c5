//! Numbers with time units become timestamps.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, Int64Type, TimeUnit};
use ndkeep_plugin::Type;

use super::{dates, ranges, time_units};
use crate::dataset::numbers::{Native, Number, with_number_type};
use crate::dataset::stored::StoredVariable;
use crate::dataset::{Attribute, Attributes, TIMESTAMP, find, time};
use crate::encoding::Epoch;
use crate::warning::{Warning, WarningKind};

/// The column type of what a format itself stores as a time.
pub fn native_type(kind: Type) -> Option<DataType> {
    match kind {
        Type::TimestampMicros => Some(TIMESTAMP),
        Type::DurationMicros => Some(DataType::Duration(TimeUnit::Microsecond)),
        Type::DurationNanos => Some(DataType::Duration(TimeUnit::Nanosecond)),
        _ => None,
    }
}

/// Gives a format's own times their type, with NaT as null.
pub fn from_ticks(ticks: &dyn Array, kind: &DataType) -> ArrayRef {
    let ticks: Int64Array = ticks.as_primitive::<Int64Type>().unary_opt(|tick| (tick != i64::MIN).then_some(tick));
    arrow::compute::cast(&ticks, kind).expect("times are 64-bit integers")
}

/// 1582-10-15, the first day of the Gregorian calendar, in microseconds.
const GREGORIAN_START: i64 = -141_427 * 86_400_000_000;

/// How the numbers of one variable become timestamps.
pub struct Rule {
    /// In nanoseconds, as is `origin`.
    step: i128,
    origin: i128,
    /// Whether its dates before 1582-10-15 are Julian.
    is_mixed: bool,
}

impl Rule {
    /// Makes the rule from `units` and `calendar`, and removes those. Gives `None` when the variable stays numbers.
    pub fn new(
        variable: &mut StoredVariable,
        inherited: Option<&Attributes>,
        warnings: &mut Vec<Warning>,
    ) -> Option<Self> {
        let text =
            |name| find(&variable.attributes, name).or_else(|| find(inherited?, name)).and_then(Attribute::as_text);
        let units = text("units")?;
        let Some((unit, origin)) = time_units::split(units) else {
            if time_units::looks_like_time(units) {
                warnings.push(not_decoded(&variable.name, units, "they do not read as UNIT since DATE"));
            }
            return None;
        };
        let calendar = text("calendar").unwrap_or("standard").trim();
        let mixed = match calendar.to_ascii_lowercase().as_str() {
            "standard" | "gregorian" | "" => Ok(true),
            "proleptic_gregorian" => Ok(false),
            _ => Err(format!("timestamps do not cover the {calendar} calendar")),
        };
        let rule = mixed.and_then(|mixed| {
            let step = time_units::nanos_per(unit).ok_or_else(|| format!("\"{unit}\" is no fixed length of time"))?;
            let origin =
                dates::parse_origin(origin, mixed).ok_or_else(|| format!("\"{origin}\" is not clearly a date"))?;
            Ok(Self { step, origin, is_mixed: mixed })
        });
        match &rule {
            Ok(_) => {
                variable.attributes.retain(|(name, _)| name != "units" && name != "calendar");
                ranges::leave_out(&mut variable.attributes);
            }
            Err(reason) => warnings.push(not_decoded(&variable.name, units, reason)),
        }
        rule.ok()
    }

    /// What the numbers count, and from when.
    pub fn epoch(&self) -> Epoch {
        Epoch { step: self.step, origin: self.origin }
    }

    /// Turns masked and unpacked numbers into timestamps.
    pub fn apply(&self, name: &str, numbers: &dyn Array, warnings: &mut Vec<Warning>) -> ArrayRef {
        let times: TimestampMicrosecondArray = with_number_type!(numbers.data_type(), T => {
            numbers.as_primitive::<T>().unary_opt(|value| self.micros(value.number()))
        }, _ => unreachable!("only numbers get time units"));
        if times.null_count() > numbers.null_count() {
            let count = times.null_count() - numbers.null_count();
            warnings.push(Warning::new(
                WarningKind::TimeOutOfRange,
                format!("no timestamp holds {count} of {name}'s values; they are null"),
            ));
        }
        if self.is_mixed && arrow::compute::min(&times).is_some_and(|earliest| earliest < GREGORIAN_START) {
            let message = format!(
                "{name} has Julian dates, before 1582-10-15; timestamps are Gregorian, and show them some days off. \
                 `read.decode.times: false` keeps the numbers"
            );
            warnings.push(Warning::new(WarningKind::JulianDates, message));
        }
        Arc::new(times)
    }

    fn micros(&self, value: Number) -> Option<i64> {
        let nanos = match value {
            Number::Whole(steps) => steps.checked_mul(self.step)?,
            Number::Real(steps) if !steps.is_finite() => return None,
            // Multiplying the whole number at once would round to 53 bits.
            Number::Real(steps) => {
                let fraction = (steps.fract() * self.step as f64).round() as i64;
                (steps.trunc() as i128).checked_mul(self.step)?.checked_add(fraction.into())?
            }
        };
        time::to_micros(nanos.checked_add(self.origin)?)
    }
}

fn not_decoded(name: &str, units: &str, reason: &str) -> Warning {
    Warning::new(WarningKind::TimeNotDecoded, format!("{name} stays numbers in \"{units}\", because {reason}"))
}
