//! Deletes the datasets that match a filter.

use ndkeep_decode::warning::Warning;
use rustc_hash::FxHashSet;

use crate::error::{Error, Result};
use crate::table::layout::note::Note;
use crate::table::read::filter::Filter;
use crate::table::read::ledger::Ledger;
use crate::table::read::snapshot::{Address, Snapshot};
use crate::table::write::handle::Table;

/// What a deletion has taken out.
pub struct Deleted {
    /// For each row its key, or else its address.
    pub labels: Vec<String>,
    pub warnings: Vec<Warning>,
}

impl Table {
    /// Deletes the rows that match a filter, and with one row of a split file all its others.
    pub fn delete(&mut self, filter: &str) -> Result<Deleted> {
        self.retrying(|table| {
            let current = table.snapshot()?;
            let mut warnings = Vec::new();
            let filter = Filter::new(&current, filter, &mut warnings).map_err(|error| error.context("filter"))?;
            let rows = with_other_parts(&current, &surely_matching(&current, &filter)?)?;
            let labels = current.labels(&rows)?;
            let note = Note::of("delete").with_counts([("removed", rows.len())]);
            let attempt = table.remove_rows(&rows, &note)?;
            Ok(attempt.with_result(Deleted { labels, warnings }))
        })
    }
}

/// These rows and all others of the same files, in table order.
fn with_other_parts(snapshot: &Snapshot, matched: &FxHashSet<Address>) -> Result<Vec<Address>> {
    let mut rows: Vec<Address> = matched.iter().copied().collect();
    for entry in Ledger::of(snapshot)?.entries.values() {
        if entry.source.is_some() && entry.rows.iter().any(|row| matched.contains(row)) {
            rows.extend(&entry.rows);
        }
    }
    rows.sort_unstable();
    rows.dedup();
    Ok(rows)
}

/// The rows that match. It refuses a filter that matches a row only by taking its value in a sibling for null.
fn surely_matching(snapshot: &Snapshot, filter: &Filter) -> Result<FxHashSet<Address>> {
    let mut matched = FxHashSet::default();
    for fragment in snapshot.fragments() {
        let address = |row| Address { fragment: fragment.id as u32, row };
        let rows = filter.apply(snapshot, fragment, &snapshot.live_rows(fragment)?)?;
        if let Some((row, sibling)) = filter.first_unseen_value(snapshot, fragment, &rows)? {
            let label = snapshot.labels(&[address(row)])?.concat();
            let message = format!(
                "nothing was deleted: {label} matches, but has a value in {sibling} that the filter does not see"
            );
            let hint =
                format!("add AND {sibling} IS NULL to spare such datasets, or give {sibling} a condition of its own");
            return Err(Error::usage(message).hint(hint));
        }
        matched.extend(rows.into_iter().map(address));
    }
    Ok(matched)
}
