//! Reads the unit in `<unit> since <date>`.

use std::sync::LazyLock;

use regex::Regex;

use crate::dataset::time::{NANOS_PER_DAY, NANOS_PER_SECOND};

/// The part before "since" and the part after it, if the units have that form.
pub fn split(units: &str) -> Option<(&str, &str)> {
    let (unit, rest) = units.trim().split_once(char::is_whitespace)?;
    let (since, origin) = rest.trim_start().split_once(char::is_whitespace)?;
    since.eq_ignore_ascii_case("since").then_some((unit, origin.trim()))
}

/// The length of a unit such as `days`. Months and years have none.
pub fn nanos_per(unit: &str) -> Option<i128> {
    Some(match unit.to_ascii_lowercase().as_str() {
        "weeks" | "week" => 7 * NANOS_PER_DAY,
        "days" | "day" | "d" => NANOS_PER_DAY,
        "hours" | "hour" | "hrs" | "hr" | "h" => 3600 * NANOS_PER_SECOND,
        "minutes" | "minute" | "mins" | "min" => 60 * NANOS_PER_SECOND,
        "seconds" | "second" | "secs" | "sec" | "s" => NANOS_PER_SECOND,
        "milliseconds" | "millisecond" | "millisecs" | "millisec" | "msecs" | "msec" | "ms" => 1_000_000,
        "microseconds" | "microsecond" | "microsecs" | "microsec" | "usecs" | "usec" | "us" => 1_000,
        "nanoseconds" | "nanosecond" | "ns" => 1,
        _ => return None,
    })
}

/// Whether these units can make a difference to decoding.
pub fn may_count_time(units: &str) -> bool {
    split(units).is_some() || nanos_per(units.trim()).is_some()
}

/// Whether units that [`split`] does not take still count time from a date, or spell dates as numbers.
pub fn looks_like_time(units: &str) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let unit = "(?:sec|second|min|minute|hr|hour|day|week|month|yr|year)s?";
        let start = "(?:^|[^a-z])";
        let date = "[0-9]{1,4}[-/][0-9]{1,2}[-/][0-9]";
        let forms = [
            format!("{unit}[^a-z]*since"),
            format!("{unit}[^a-z]*(?:after|from|ref|past|@).*[0-9]"),
            format!("{start}(?:since|after|from|ref)[^a-z]*{date}|@ *{date}"),
            format!("{unit} as %|yyyy|yymmdd"),
        ];
        Regex::new(&format!("(?i){}", forms.join("|"))).expect("valid")
    });
    PATTERN.is_match(units)
}
