//! Calendar arithmetic over the whole range of a timestamp, which is wider than chrono's.

use arrow::array::{Array, AsArray, Int64Array};
use arrow::datatypes::{DataType, TimeUnit};

/// Times are reckoned in nanoseconds, as `i128`, which holds every timestamp.
pub const NANOS_PER_SECOND: i128 = 1_000_000_000;
/// There are no leap seconds.
pub const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;
/// The Gregorian calendar repeats after 400 years.
const DAYS_PER_CYCLE: i64 = 146_097;

/// The length of one tick.
pub fn nanos_per(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => NANOS_PER_SECOND,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

/// The tick of a timestamp or duration type.
pub fn unit_of(kind: &DataType) -> Option<TimeUnit> {
    match kind {
        DataType::Timestamp(unit, _) | DataType::Duration(unit) => Some(*unit),
        _ => None,
    }
}

/// The counts behind timestamps or durations.
pub fn ticks(times: &dyn Array) -> Int64Array {
    arrow::compute::cast(times, &DataType::Int64).expect("times are 64-bit integers").as_primitive().clone()
}

/// Rounds to the nearest microsecond. `None` when no timestamp holds it.
pub fn to_micros(nanos: i128) -> Option<i64> {
    i64::try_from(nanos.checked_add(500)?.div_euclid(1000)).ok().filter(|&micros| micros != i64::MIN)
}

/// ISO 8601 without a zone, with as many decimals as it takes.
pub fn format_timestamp(nanos: i128) -> String {
    use chrono::Datelike;
    let days = nanos.div_euclid(NANOS_PER_DAY) as i64;
    let within = nanos.rem_euclid(NANOS_PER_DAY);
    let date = chrono::NaiveDate::default() + chrono::Days::new(days.rem_euclid(DAYS_PER_CYCLE) as u64);
    let year = i64::from(date.year()) + 400 * days.div_euclid(DAYS_PER_CYCLE);
    let year = if (0..=9999).contains(&year) { format!("{year:04}") } else { format!("{year:+07}") };
    let seconds = within / NANOS_PER_SECOND;
    let fraction = decimals(within % NANOS_PER_SECOND);
    let clock = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    format!("{year}-{:02}-{:02}T{clock}{fraction}", date.month(), date.day())
}

/// An ISO 8601 duration in seconds.
pub fn format_duration(nanos: i128) -> String {
    let sign = if nanos < 0 { "-" } else { "" };
    format!("{sign}PT{}{}S", nanos.abs() / NANOS_PER_SECOND, decimals(nanos.abs() % NANOS_PER_SECOND))
}

fn decimals(nanos: i128) -> String {
    if nanos == 0 { String::new() } else { format!(".{nanos:09}").trim_end_matches('0').into() }
}
