//! The template filters that recipes add to minijinja's own, and bounds on those that can inflate text.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Write;

use chrono::{DateTime, Months, TimeDelta, Utc};
use minijinja::value::Kwargs;
use minijinja::{Environment, Error, ErrorKind, Value};
use regex::Regex;

use super::templates::MAX_TEXT_BYTES;

/// The filters that we add to minijinja's.
pub const NAMES: [&str; 4] = ["regex_replace", "regex_extract", "shift", "strftime"];

/// Makes our filters known to templates.
pub fn add_to(environment: &mut Environment) {
    environment.add_filter("regex_replace", regex_replace);
    environment.add_filter("regex_extract", regex_extract);
    environment.add_filter("shift", shift);
    environment.add_filter("strftime", strftime);
    environment.add_filter("replace", replace);
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidOperation, message)
}

fn within_bounds(bytes: usize) -> Result<(), Error> {
    if bytes > MAX_TEXT_BYTES { Err(invalid("the text would be longer than 64 KiB".into())) } else { Ok(()) }
}

fn with_regex<T>(pattern: &str, work: impl FnOnce(&Regex) -> Result<T, Error>) -> Result<T, Error> {
    thread_local!(static COMPILED: RefCell<HashMap<String, Regex>> = RefCell::default());
    COMPILED.with_borrow_mut(|compiled| {
        if !compiled.contains_key(pattern) {
            // A syntax error is the recipe's fault, where other errors may be one file's.
            let regex = Regex::new(pattern).map_err(|error| {
                let reason = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
                Error::new(ErrorKind::SyntaxError, format!("`{pattern}` is not a regular expression: {reason}"))
            })?;
            if compiled.len() > 100 {
                compiled.clear();
            }
            compiled.insert(pattern.into(), regex);
        }
        work(&compiled[pattern])
    })
}

fn replace(text: String, from: String, to: String, count: Option<usize>) -> Result<String, Error> {
    within_bounds(text.matches(&from).count().saturating_mul(to.len()))?;
    Ok(text.replacen(&from, &to, count.unwrap_or(usize::MAX)))
}

fn regex_replace(text: String, pattern: &str, replacement: &str) -> Result<String, Error> {
    if replacement.as_bytes().windows(2).any(|pair| pair[0] == b'\\' && pair[1].is_ascii_digit())
        || replacement.contains(|c| ('\x01'..'\x08').contains(&c))
    {
        return Err(Error::new(ErrorKind::SyntaxError, "groups are written $1, not \\1"));
    }
    // The regex crate would read `$1_x` as a group named `1_x`, and put nothing there.
    let replacement = with_regex(r"\$\$|\$(\d+)", |numbered| {
        let braced =
            |found: &regex::Captures| found.get(1).map_or("$$".into(), |number| format!("${{{}}}", number.as_str()));
        Ok(numbered.replace_all(replacement, braced).into_owned())
    })?;
    with_regex(pattern, |regex| {
        within_bounds(text.len().saturating_mul(replacement.matches('$').count()))?;
        within_bounds(regex.find_iter(&text).count().saturating_mul(replacement.len()))?;
        Ok(regex.replace_all(&text, &replacement).into_owned())
    })
}

/// The given group, or else the first, or else the whole match.
fn regex_extract(text: String, pattern: &str, group: Option<Value>) -> Result<String, Error> {
    with_regex(pattern, |regex| {
        let found = regex.captures(&text).ok_or_else(|| invalid(format!("\"{text}\" does not match `{pattern}`")))?;
        let part = match group {
            None => found.get(usize::from(found.len() > 1)),
            Some(group) => match (group.as_str(), group.as_usize()) {
                (Some(name), _) if regex.capture_names().any(|known| known == Some(name)) => found.name(name),
                (_, Some(number)) if number < found.len() => found.get(number),
                _ => return Err(Error::new(ErrorKind::SyntaxError, format!("`{pattern}` has no group {group}"))),
            },
        };
        Ok(part.map_or("", |part| part.as_str()).into())
    })
}

/// Parses a date, with or without a time.
pub fn instant(text: &str) -> Result<DateTime<Utc>, Error> {
    // Only a year that comes first, with four digits, is beyond doubt.
    let nanos = ndkeep_decode::cf::parse_instant(&text.replace('/', "-"))
        .filter(|_| text.bytes().take_while(u8::is_ascii_digit).count() >= 4);
    let time = nanos.and_then(ndkeep_decode::dataset::time::to_micros).and_then(DateTime::from_timestamp_micros);
    time.ok_or_else(|| invalid(format!("\"{text}\" is not a date such as 2026-01-31")))
}

/// A date stays a date, unless it is shifted by less than a day.
fn shift(text: String, by: Kwargs) -> Result<String, Error> {
    let amount = |name| by.get::<Option<i32>>(name).map(|amount| i64::from(amount.unwrap_or(0)));
    let months = amount("years")? * 12 + amount("months")?;
    let days = amount("weeks")? * 7 + amount("days")?;
    let seconds = amount("hours")? * 3600 + amount("minutes")? * 60 + amount("seconds")?;
    by.assert_all_used()?;
    let start = instant(&text)?;
    let whole = Months::new(months.unsigned_abs().try_into().unwrap_or(u32::MAX));
    let time = if months < 0 { start.checked_sub_months(whole) } else { start.checked_add_months(whole) };
    let time = time.and_then(|time| time.checked_add_signed(TimeDelta::try_seconds(days * 86_400 + seconds)?));
    let time = time.ok_or_else(|| invalid("the date is out of range".into()))?;
    Ok(time.format(if seconds == 0 && !text.contains(':') { "%Y-%m-%d" } else { "%Y-%m-%dT%H:%M:%SZ" }).to_string())
}

fn strftime(text: String, format: &str) -> Result<String, Error> {
    let mut formatted = String::new();
    write!(formatted, "{}", instant(&text)?.format(format))
        .map_err(|_| Error::new(ErrorKind::SyntaxError, format!("`{format}` is not a date format such as %Y/%m/%d")))?;
    Ok(formatted)
}
