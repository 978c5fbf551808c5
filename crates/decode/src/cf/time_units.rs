//! Reads `<unit> since <date>` as UDUNITS and real files spell it.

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

/// Nanoseconds since 1970 of a date with an optional time and zone, in the proleptic Gregorian calendar.
pub fn parse_instant(text: &str) -> Option<i128> {
    parse_origin(text.trim(), false)
}

/// As [`parse_instant`]. With `mixed`, a date before 1582-10-15 is Julian, as in CF's standard calendar.
pub fn parse_origin(text: &str, mixed: bool) -> Option<i128> {
    let mut scanner = Scanner(text);
    let sign = scanner.sign().unwrap_or(1);
    let (year, digits) = scanner.digits()?;
    let (year, month, day) = if scanner.eat("-") {
        (year, scanner.digits()?.0, if scanner.eat("-") { scanner.digits()?.0 } else { 1 })
    } else if digits == 8 {
        (year / 10_000, year / 100 % 100, year % 100)
    } else {
        (digits == 4).then_some((year, 1, 1))?
    };
    let mut nanos = i128::from(days_since_1970(sign * year, month, day, mixed)?) * NANOS_PER_DAY;
    let _ = scanner.eat("T") || scanner.blanks();
    if scanner.0.starts_with(|first: char| first.is_ascii_digit()) {
        nanos += scanner.clock()?;
    }
    scanner.blanks();
    let _ = scanner.eat("UTC") || scanner.eat("GMT") || scanner.eat("Z");
    scanner.blanks();
    if !scanner.0.is_empty() {
        let sign = scanner.sign().unwrap_or(1);
        nanos -= i128::from(sign) * scanner.clock()?;
        scanner.blanks();
        scanner.eat("UTC");
    }
    scanner.0.is_empty().then_some(nanos)
}

fn days_since_1970(year: i64, month: i64, day: i64, mixed: bool) -> Option<i64> {
    let julian = mixed && (year, month, day) < (1582, 10, 15);
    // The mixed calendar has no year 0, and skips ten days.
    if julian && (year == 0 || (year, month, day) > (1582, 10, 4)) || !(1..=12).contains(&month) {
        return None;
    }
    let year = if julian && year < 0 { year + 1 } else { year };
    // Years count from March here, which puts the leap day last.
    let first_of = |month: i64| {
        let year = year + (month - 3).div_euclid(12);
        let month = (month - 3).rem_euclid(12);
        let centuries = if julian { -2 } else { year.div_euclid(400) - year.div_euclid(100) };
        365 * year + year.div_euclid(4) + centuries + (153 * month + 2) / 5 - 719_468
    };
    Some(first_of(month) + day - 1).filter(|days| (first_of(month)..first_of(month + 1)).contains(days))
}

struct Scanner<'a>(&'a str);

impl Scanner<'_> {
    fn eat(&mut self, word: &str) -> bool {
        let found = self.0.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
        self.0 = &self.0[if found { word.len() } else { 0 }..];
        found
    }

    fn blanks(&mut self) -> bool {
        self.0 = self.0.trim_start();
        true
    }

    fn sign(&mut self) -> Option<i64> {
        if self.eat("-") { Some(-1) } else { self.eat("+").then_some(1) }
    }

    /// A number of at most nine digits, and how many it has.
    fn digits(&mut self) -> Option<(i64, usize)> {
        let count = self.0.bytes().take(9).take_while(u8::is_ascii_digit).count();
        let (digits, rest) = self.0.split_at(count);
        self.0 = rest;
        Some((digits.parse().ok()?, count))
    }

    /// The nanoseconds in `6`, `6:00`, `0600`, `6:00:00.0` or `060000.0`.
    fn clock(&mut self) -> Option<i128> {
        let (number, digits) = self.digits()?;
        let mut part = || if self.eat(":") { self.digits().map(|(part, _)| Some(part)) } else { Some(None) };
        let (hour, minute, second) = match digits {
            1 | 2 => (number, part()?.unwrap_or(0), part()?),
            3 | 4 => (number / 100, number % 100, None),
            6 => (number / 10_000, number / 100 % 100, Some(number % 100)),
            _ => return None,
        };
        // Readers disagree about decimals of an hour or a minute.
        let fraction = Some(self.fraction()).filter(|&fraction| fraction == 0 || second.is_some())?;
        let second = second.unwrap_or(0);
        (hour <= 24 && minute < 60 && second <= 60)
            .then(|| i128::from(hour * 3600 + minute * 60 + second) * NANOS_PER_SECOND + fraction)
    }

    /// Decimals of a second, in nanoseconds.
    fn fraction(&mut self) -> i128 {
        let Some((number, digits)) = self.eat(".").then(|| self.digits()).flatten() else { return 0 };
        self.0 = self.0.trim_start_matches(|digit: char| digit.is_ascii_digit());
        i128::from(number) * 10i128.pow(9 - digits as u32)
    }
}
