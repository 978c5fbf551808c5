//! Finds out who the rows of a damaged table are.

use lance_table::format::Fragment;

use super::keys::{KeyReader, RowKey};
use super::ledger::Ledger;
use super::snapshot::{Address, Snapshot};
use crate::error::{ErrorKind, Result};
use crate::table::store::guard::guarded_work;

/// As much of a ledger as a damaged table gives.
#[derive(Default)]
pub struct Salvage {
    pub ledger: Ledger,
    /// Rows that nothing names. They include the deleted ones of a fragment whose deletion file is damaged.
    pub unnamed: Vec<Address>,
}

impl Salvage {
    /// Reads what can be read, with the help of spares. Without a table, it is empty.
    pub fn of(snapshot: Option<&Snapshot>) -> Result<Self> {
        let mut salvage = Self::default();
        let Some(snapshot) = snapshot else { return Ok(salvage) };
        salvage.ledger.holds = snapshot.holds()?;
        let reader = KeyReader::new(snapshot);
        for fragment in snapshot.fragments() {
            let address = |row| Address { fragment: fragment.id as u32, row };
            let Some(rows) = unless_damaged(snapshot.live_rows(fragment))? else {
                salvage.unnamed.extend((0..fragment.physical_rows.unwrap_or(0) as u32).map(address));
                continue;
            };
            match recover_keys(snapshot, &reader, fragment, &rows)? {
                Some(keys) => salvage.ledger.add_fragment(fragment, &rows, keys),
                None => salvage.unnamed.extend(rows.into_iter().map(address)),
            }
        }
        Ok(salvage)
    }
}

/// The keys of these rows, or `None` if neither the fragment nor its spare tells.
fn recover_keys(
    snapshot: &Snapshot,
    reader: &KeyReader,
    fragment: &Fragment,
    rows: &[u32],
) -> Result<Option<Vec<Option<RowKey>>>> {
    // The spare comes first: it has a checksum of its own, and is quicker to check than the data file.
    if let Some(mut all) = snapshot.store.spare_keys(fragment) {
        return Ok(Some(rows.iter().map(|&row| all[row as usize].take()).collect()));
    }
    unless_damaged(snapshot.ensure_intact(fragment).and_then(|()| guarded_work(|| reader.read(fragment, rows))))
}

fn unless_damaged<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(error) if error.kind == ErrorKind::Stopped => Ok(None),
        read => read.map(Some),
    }
}
