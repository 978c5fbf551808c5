//! Stores datasets that come from Python, and not from files, as one version.

use std::sync::Arc;

use ndkeep_decode::dataset::Dataset;

use crate::error::{Error, Result};
use crate::table::layout::note::Note;
use crate::table::layout::options::TableOptions;
use crate::table::store::Store;
use crate::table::write::fit::FitResult;
use crate::table::write::handle::{Attempt, Table};
use crate::table::write::writer::Writer;

/// What becomes of a table that is there already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ImportMode {
    /// It is an error.
    Create,
    Overwrite,
    /// It keeps its rows, and must be there.
    Append,
}

/// Datasets on their way into a table. Dropping this commits nothing.
pub struct Import {
    table: Table,
    mode: ImportMode,
    writer: Writer,
    added: usize,
}

impl Import {
    /// Opens the table, and fails at once if the mode does not suit it.
    pub fn begin(store: Arc<Store>, mode: ImportMode, options: &TableOptions) -> Result<Self> {
        let table = Table::open(store)?;
        check_mode(mode, &table)?;
        let writer = match mode {
            ImportMode::Append => Writer::new(&table, options),
            ImportMode::Create | ImportMode::Overwrite => Writer::afresh(&table, options),
        };
        Ok(Self { table, mode, writer, added: 0 })
    }

    /// Takes a dataset, unless it does not fit the table's types.
    pub fn add(&mut self, dataset: Dataset) -> Result<FitResult> {
        let fit = self.writer.add(self.added, dataset, None)?;
        if fit.is_ok() {
            self.added += 1;
        }
        Ok(fit)
    }

    /// Commits all datasets or none, and gives the table's version.
    pub fn commit(self) -> Result<u64> {
        let Self { mut table, mode, mut writer, added } = self;
        let note = Note::of("python").with_counts([("added", added)]);
        table.retrying(|table| {
            if writer.is_committed_in(table) {
                return Ok(Attempt::Done(()));
            }
            check_mode(mode, table)?;
            match mode {
                ImportMode::Append => append(&mut writer, table, &note),
                ImportMode::Create | ImportMode::Overwrite => writer.overwrite(table, &note),
            }
        })?;
        Ok(table.snapshot()?.version())
    }
}

fn check_mode(mode: ImportMode, table: &Table) -> Result<()> {
    match (mode, &table.current) {
        (ImportMode::Create, Some(_)) => {
            Err(Error::stopped(format!("there is a table at {} already", table.store.uri))
                .hint("append to it, or pass mode=\"overwrite\""))
        }
        (ImportMode::Append, None) => Err(table.store.no_table()),
        _ => Ok(()),
    }
}

fn append(writer: &mut Writer, table: &mut Table, note: &Note) -> Result<Attempt> {
    if let Some(failure) = writer.adapt_to(table)?.into_iter().find_map(|refit| refit.fit.err()) {
        let message = format!("another writer changed the table, and nothing was committed: {}", failure.message);
        return Err(Error::stopped(message));
    }
    writer.commit(table, &[], note)
}
