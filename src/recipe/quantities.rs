//! Numbers, sizes, durations and shares as people write them.

use std::time::Duration;

use crate::error::{Error, Result};

fn wrong(text: &str, what: &str, examples: &str) -> Error {
    Error::usage(format!("`{text}` is not {what}")).hint(format!("write it like {examples}"))
}

/// Parses `true` or `false`, in any letter case.
pub fn switch(text: &str) -> Result<bool> {
    text.trim().to_lowercase().parse().map_err(|_| wrong(text, "a switch", "true or false"))
}

/// Parses a whole number from 0 up.
pub fn count(text: &str) -> Result<u64> {
    text.trim().replace('_', "").parse().map_err(|_| wrong(text, "a whole number from 0 up", "5000"))
}

/// Parses a whole number from 1 up.
pub fn positive(text: &str) -> Result<u64> {
    count(text).ok().filter(|&count| count > 0).ok_or_else(|| wrong(text, "a whole number from 1 up", "5000"))
}

/// Parses a size such as `128MiB` into bytes.
pub fn size(text: &str) -> Result<u64> {
    let size = text.trim().parse::<bytesize::ByteSize>().ok().map(|size| size.0);
    size.filter(|&size| size > 0).ok_or_else(|| wrong(text, "a size above 0", "512MiB or 2GB"))
}

/// Parses a duration such as `7d`.
pub fn duration(text: &str) -> Result<Duration> {
    // humantime reads M as months, and someone who writes 10M for minutes would never notice.
    if text.split(|character: char| !character.is_alphabetic()).any(|unit| unit == "M") {
        return Err(Error::usage(format!("`{text}` could mean minutes or months")).hint("write min or months"));
    }
    humantime::parse_duration(&text.trim().to_lowercase()).map_err(|_| wrong(text, "a duration", "30s, 10m, 12h or 7d"))
}

/// Parses a share such as `0.1` or `10%`.
pub fn fraction(text: &str) -> Result<f64> {
    let number = |text: &str| text.trim().parse::<f64>().ok();
    let value = text.trim().strip_suffix('%').map_or_else(|| number(text), |percent| Some(number(percent)? / 100.0));
    value.filter(|value| (0.0..=1.0).contains(value)).ok_or_else(|| wrong(text, "a fraction from 0 to 1", "0.1 or 10%"))
}

/// A count, or a percentage of something.
#[derive(Clone, Copy, Debug, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Allowance {
    Count(u64),
    Share(f64),
}

impl Allowance {
    /// Parses a count, or a percentage.
    pub fn parse(text: &str) -> Result<Self> {
        let parsed =
            if text.trim().ends_with('%') { fraction(text).map(Self::Share) } else { count(text).map(Self::Count) };
        parsed.map_err(|_| wrong(text, "a count or a percentage", "10 or 2.5%"))
    }

    /// How many it allows of this total.
    pub fn of(self, total: u64) -> u64 {
        match self {
            Self::Count(count) => count,
            // 29% of 100 must be 29, though the product is a little less.
            Self::Share(share) => (share * total as f64 + 1e-9) as u64,
        }
    }
}
