//! The queries behind a check's `fresh` and `gaps`. Each gives a row for what is wrong.

use arrow::datatypes::DataType;
use chrono::{DateTime, TimeDelta, Utc};
use ndkeep_decode::dataset::type_name;

use crate::error::{Error, Result};
use crate::query::quoted;
use crate::recipe::Series;
use crate::table::Snapshot;

/// Refuses a variable that is not one of times.
pub fn require_times(series: &Series, snapshot: &Snapshot) -> Result<()> {
    let name = &series.variable;
    match snapshot.columns_of(name).first().map(|column| column.kind()) {
        None => Err(snapshot.unknown_variable(name)),
        Some(DataType::Timestamp(..)) => Ok(()),
        Some(other) => Err(Error::usage(format!("{name} is {}, not times", type_name(other)))
            .hint("name a variable of timestamps, or say it with `sql`")),
    }
}

/// The groups whose newest time is too old. The table as a whole is one even if it has no time at all.
pub fn stale_groups(series: &Series, now: DateTime<Utc>) -> String {
    let oldest = TimeDelta::from_std(series.limit).ok().and_then(|limit| now.checked_sub_signed(limit));
    let oldest = oldest.unwrap_or(DateTime::<Utc>::MIN_UTC).timestamp_micros();
    let groups = groups(series);
    let group_by = if groups.is_empty() { String::new() } else { format!("GROUP BY {}", groups.join(", ")) };
    format!(
        "SELECT {} FROM (SELECT {} FROM ({}) {group_by}) \
         WHERE \"%newest\" IS NULL OR \"%newest\" < to_timestamp_micros({oldest}) ORDER BY 1",
        with_titles(series, &["\"%newest\" AS newest"]),
        listed(&groups, &["max(\"%time\") AS \"%newest\""]),
        times(series),
    )
}

/// The steps from one time to the next that are too long, the longest first.
pub fn gaps(series: &Series) -> String {
    let groups = groups(series);
    let partition = if groups.is_empty() { String::new() } else { format!("PARTITION BY {}", groups.join(", ")) };
    let previous = format!("lag(\"%time\") OVER ({partition} ORDER BY \"%time\") AS \"%previous\"");
    let length = "\"%time\" - \"%previous\"";
    format!(
        "SELECT {} FROM (SELECT {} FROM ({}) WHERE \"%time\" IS NOT NULL) \
         WHERE CAST({length} AS bigint) > {} ORDER BY length DESC, {}",
        with_titles(series, &["\"%previous\" AS gap_start", "\"%time\" AS gap_end", &format!("{length} AS length")]),
        listed(&groups, &["\"%time\"", &previous]),
        times(series),
        series.limit.as_micros().min(i64::MAX as u128),
        (1..=groups.len() + 1).map(|position| position.to_string()).collect::<Vec<_>>().join(", "),
    )
}

/// The names that the inner queries give the groups. No variable is likely to have one.
fn groups(series: &Series) -> Vec<String> {
    (0..series.by.len()).map(|position| format!("\"%group{position}\"")).collect()
}

fn listed(first: &[String], rest: &[&str]) -> String {
    first.iter().map(String::as_str).chain(rest.iter().copied()).collect::<Vec<_>>().join(", ")
}

/// Each time of each group, once.
fn times(series: &Series) -> String {
    // An expression may end in a comment.
    let named: Vec<String> =
        series.by.iter().zip(groups(series)).map(|(by, name)| format!("({by}\n) AS {name}")).collect();
    let time = format!("{} AS \"%time\"", quoted(&series.variable));
    format!("SELECT DISTINCT {} FROM points({})", listed(&named, &[&time]), quoted(&series.variable))
}

/// The groups under the names that the recipe has for them, and then other columns.
fn with_titles(series: &Series, rest: &[&str]) -> String {
    let titled = |(by, name): (&String, String)| format!("{name} AS {}", quoted(by.trim()));
    listed(&series.by.iter().zip(groups(series)).map(titled).collect::<Vec<_>>(), rest)
}
