//! Deletes the datasets that match a filter.

use ndkeep_decode::failure::Warning;
use rustc_hash::FxHashSet;

use crate::error::{Error, Result};
use crate::table::read::filter::Filter;
use crate::table::read::ledger::Ledger;
use crate::table::read::snapshot::{Address, Snapshot};
use crate::table::write::commit::Note;
use crate::table::write::handle::Table;

impl Table {
    /// Takes the other rows of a split file too. Returns the labels of the deleted rows.
    pub fn delete(&mut self, filter: &str) -> Result<(Vec<String>, Vec<Warning>)> {
        self.retrying(|table| {
            let current = table.snapshot()?;
            let mut warnings = Vec::new();
            let filter = Filter::new(&current, filter, &mut warnings).map_err(|error| error.context("filter"))?;
            let matched = surely_matching(&current, &filter)?;
            let ledger = Ledger::of(&current)?;
            let files = ledger
                .entries
                .values()
                .filter(|entry| entry.source.is_some() && entry.rows.iter().any(|row| matched.contains(row)));
            let mut rows: Vec<_> = files.flat_map(|entry| &entry.rows).chain(&matched).copied().collect();
            rows.sort_unstable();
            rows.dedup();
            let labels = current.labels(&rows)?;
            let note = Note::of("delete").counting([("removed", rows.len())]);
            Ok((rows.is_empty() || table.remove_rows(&rows, &note)?).then_some((labels, warnings)))
        })
    }
}

/// Refuses a filter that matches a row only by taking its value in a sibling for null.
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
