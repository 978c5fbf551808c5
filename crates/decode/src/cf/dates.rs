//! Reads a date as UDUNITS, xarray and real files spell it. What could mean two dates is no date.

use crate::dataset::time::{NANOS_PER_DAY, NANOS_PER_SECOND};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// Nanoseconds since 1970 of a date with an optional time and zone, in the proleptic Gregorian calendar.
pub fn parse_instant(text: &str) -> Option<i128> {
    parse_origin(text.trim(), false)
}

/// As [`parse_instant`]. With `mixed`, a date before 1582-10-15 is Julian, as in CF's standard calendar.
pub fn parse_origin(text: &str, mixed: bool) -> Option<i128> {
    let mut scanner = Scanner(text);
    let (year, month, day) = scanner.attempt(Scanner::written_date).or_else(|| scanner.attempt(Scanner::iso_date))?;
    let mut nanos = i128::from(days_since_1970(year, month, day, mixed)?) * NANOS_PER_DAY;
    let _ = scanner.eat("T") || scanner.eat("_") || scanner.eat(",");
    scanner.blanks();
    let has_clock = scanner.0.starts_with(|first: char| first.is_ascii_digit());
    if has_clock {
        nanos += scanner.time_of_day()?;
    }
    scanner.blanks();
    scanner.universal_time();
    scanner.blanks();
    if !scanner.0.is_empty() {
        let sign = scanner.sign();
        // In `2000-01-01 UTC 12:00`, the number may be a zone or the time. Only for zero are those the same.
        let offset = scanner.clock().filter(|&offset| sign.is_some() || has_clock || offset == 0)?;
        nanos -= i128::from(sign.unwrap_or(1)) * offset;
        scanner.blanks();
        scanner.universal_time();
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

/// One of the three parts of a written date.
enum Part {
    Year(i64),
    Month(i64),
    /// A day or a month.
    Short(i64),
}

struct Scanner<'a>(&'a str);

impl Scanner<'_> {
    fn eat(&mut self, word: &str) -> bool {
        let found = self.0.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
        self.0 = &self.0[if found { word.len() } else { 0 }..];
        found
    }

    /// Goes on only if `read` succeeds.
    fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut trial = Self(self.0);
        read(&mut trial).inspect(|_| *self = trial)
    }

    fn blanks(&mut self) {
        self.0 = self.0.trim_start();
    }

    fn universal_time(&mut self) {
        ["UTC", "(UTC)", "GMT", "(GMT)", "UT", "Z"].iter().any(|name| self.eat(name));
    }

    /// `2000-1-31`, `2000-1`, `2000` or `20000131`, where a year may have a sign, and fewer or more digits.
    fn iso_date(&mut self) -> Option<(i64, i64, i64)> {
        let sign = self.sign().unwrap_or(1);
        if matches!(self.0.bytes().take_while(u8::is_ascii_digit).count(), 8 | 12 | 14) {
            let (date, clock) = self.0.split_at(8);
            self.0 = clock;
            let date: i64 = date.parse().ok()?;
            return Some((sign * (date / 10_000), date / 100 % 100, date % 100));
        }
        let (year, digits) = self.digits()?;
        if !self.eat("-") {
            return (digits == 4).then_some((sign * year, 1, 1));
        }
        // Three digits would be a day of the year.
        let (month, _) = self.digits().filter(|(_, digits)| *digits <= 2)?;
        Some((sign * year, month, if self.eat("-") { self.digits()?.0 } else { 1 }))
    }

    /// `2000/1/31`, `31-JAN-2000`, `January 31, 2000` and the like, where the year has four digits.
    fn written_date(&mut self) -> Option<(i64, i64, i64)> {
        use Part::*;
        let first = self.part()?;
        let second = self.separator().then(|| self.part())??;
        let third = self.separator().then(|| self.part())??;
        match (first, second, third) {
            (Year(year), Short(month) | Month(month), Short(day))
            | (Short(day), Month(month), Year(year))
            | (Month(month), Short(day), Year(year)) => Some((year, month, day)),
            // Either may be the day, unless one is too large for a month.
            (Short(one), Short(other), Year(year)) if one == other || one.max(other) > 12 => {
                Some((year, one.min(other), one.max(other)))
            }
            _ => None,
        }
    }

    fn separator(&mut self) -> bool {
        [", ", "-", "/", ".", ",", " "].iter().any(|separator| self.eat(separator))
    }

    fn part(&mut self) -> Option<Part> {
        if let Some(month) = MONTHS.iter().position(|name| self.eat(name) || self.eat(&name[..3])) {
            return Some(Part::Month(month as i64 + 1));
        }
        match self.digits()? {
            (year, 4) => Some(Part::Year(year)),
            (number, 1 | 2) => Some(Part::Short(number)),
            _ => None,
        }
    }

    /// A clock of 24 hours, or of 12 with AM or PM.
    fn time_of_day(&mut self) -> Option<i128> {
        let half_day = NANOS_PER_DAY / 2;
        let clock = self.clock()?;
        self.blanks();
        match ["AM", "PM"].iter().position(|name| self.eat(name)) {
            Some(half) => (clock < 13 * 3600 * NANOS_PER_SECOND).then(|| clock % half_day + half as i128 * half_day),
            None => Some(clock),
        }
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
