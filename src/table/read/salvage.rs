//! Finds out who the rows of a damaged table are.

use lance_table::format::Fragment;

use super::ledger::{Identity, Keys, Ledger};
use super::snapshot::{Address, Snapshot};
use crate::error::{ErrorKind, Result};
use crate::table::store::guard::guarded_work;

#[derive(Default)]
pub struct Salvage {
    pub ledger: Ledger,
    /// Rows that nothing names. They include the deleted ones of a fragment whose deletion file is damaged.
    pub unnamed: Vec<Address>,
}

impl Salvage {
    pub fn of(snapshot: &Snapshot) -> Result<Self> {
        let mut salvage = Self { ledger: Ledger::default(), unnamed: Vec::new() };
        let keys = Keys::new(snapshot);
        for fragment in snapshot.fragments() {
            let address = |row| Address { fragment: fragment.id as u32, row };
            let Some(rows) = unless_damaged(snapshot.live_rows(fragment))? else {
                salvage.unnamed.extend((0..fragment.physical_rows.unwrap_or(0) as u32).map(address));
                continue;
            };
            match identities(snapshot, &keys, fragment, &rows)? {
                Some(identities) => salvage.ledger.add_fragment(fragment, &rows, identities),
                None => salvage.unnamed.extend(rows.into_iter().map(address)),
            }
        }
        Ok(salvage)
    }
}

/// The spare comes first: it has a checksum of its own, and is quicker to check than the data file.
fn identities(snapshot: &Snapshot, keys: &Keys, fragment: &Fragment, rows: &[u32]) -> Result<Option<Vec<Identity>>> {
    if let Some(mut all) = snapshot.store.spare_keys(fragment) {
        return Ok(Some(rows.iter().map(|&row| all[row as usize].take()).collect()));
    }
    unless_damaged(snapshot.ensure_intact(fragment).and_then(|()| guarded_work(|| keys.read(fragment, rows))))
}

fn unless_damaged<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(error) if error.kind == ErrorKind::Stopped => Ok(None),
        read => read.map(Some),
    }
}
