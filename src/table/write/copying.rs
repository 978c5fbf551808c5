//! Gives a writer rows that a table has stored, in this version or an earlier one.

use ndkeep_decode::dataset::Dataset;
use ndkeep_decode::failure::Failure;

use super::writer::Writer;
use crate::error::{Error, Result};
use crate::runtime::check_interrupt;
use crate::table::layout::options::{Casting, TableOptions};
use crate::table::layout::source::Origin;
use crate::table::read::ledger::Entry;
use crate::table::read::scan::{Detail, Query, Scan};
use crate::table::read::snapshot::{Address, Snapshot};

/// A stored row on its way to a writer.
pub struct CopiedRow {
    pub ticket: usize,
    /// How many rows of its dataset have come before it.
    pub position: usize,
    pub dataset: Dataset,
    pub origin: Option<Origin>,
}

impl TableOptions {
    /// These options for rows that a table has accepted once, and so must not refuse now.
    pub fn for_stored_rows(&self) -> Self {
        Self { casting: Casting::Rescue, max_fields: usize::MAX, ..self.clone() }
    }
}

impl Writer {
    /// Takes the rows of datasets, each with its ticket, after `edit` has had them.
    ///
    /// Returns the tickets of those that `edit` refuses or that do not fit. None of their rows is kept.
    pub fn copy(
        &mut self,
        from: &Snapshot,
        mut datasets: Vec<(usize, &Entry)>,
        mut edit: impl FnMut(&mut CopiedRow) -> Result<(), Failure>,
    ) -> Result<Vec<(usize, Failure)>> {
        // Neighbouring rows are read together.
        datasets.sort_by_key(|(_, entry)| entry.rows.first());
        let addresses: Vec<Address> = datasets.iter().flat_map(|(_, entry)| &entry.rows).copied().collect();
        let mut places = datasets.iter().flat_map(|(ticket, entry)| (0..entry.rows.len()).map(|at| (*ticket, at)));
        let mut refused: Vec<(usize, Failure)> = Vec::new();
        Scan::new(from, &Query::default())?.read_at(&addresses, Detail::WithOrigin, &mut |dataset, origin| {
            check_interrupt()?;
            let (ticket, position) = places.next().expect("a row for each address");
            if refused.last().is_some_and(|(last, _)| *last == ticket) {
                return Ok(());
            }
            let mut row = CopiedRow { ticket, position, dataset, origin };
            let fit = match edit(&mut row) {
                Ok(()) => self.add(ticket, row.dataset, row.origin)?,
                Err(failure) => Err(failure),
            };
            if let Err(failure) = fit {
                self.withdraw(ticket);
                refused.push((ticket, failure));
            }
            Ok(())
        })?;
        Ok(refused)
    }

    /// Takes the rows of datasets as they are, each with its ticket and its key. It fails if one does not fit.
    pub fn copy_unchanged(&mut self, from: &Snapshot, datasets: &[(usize, &str, &Entry)]) -> Result<()> {
        let entries = datasets.iter().map(|&(ticket, _, entry)| (ticket, entry)).collect();
        let Some((ticket, failure)) = self.copy(from, entries, |_| Ok(()))?.pop() else { return Ok(()) };
        let key = datasets.iter().find(|(own, ..)| *own == ticket).map_or("", |(_, key, _)| key);
        Err(Error::stopped(format!("{key} no longer fits the table: {}", failure.message)).hint(failure.hint))
    }
}
