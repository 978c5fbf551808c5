//! Gathers datasets, and commits them as one version.
//!
//! Rows are written to data files as they come, long before it is known which version they will follow. So each
//! attempt to commit has two steps: [`Writer::adapt_to`] writes a file again if a type has changed under it or one of
//! its rows has been withdrawn, and [`Writer::commit`] then makes the version.

use arrow::datatypes::Schema;
use lance::dataset::transaction::Operation;
use lance_core::datatypes::Schema as LanceSchema;
use lance_table::format::Fragment;
use ndkeep_decode::dataset::Dataset;
use ndkeep_decode::tiles::Tiling;
use rustc_hash::FxHashSet;

use super::data_file::{NewFile, commit_files, file_format};
use super::encode::Row;
use super::fit::{FitResult, Fitter};
use super::format::arrange;
use super::handle::{Attempt, Table};
use super::staging::{Destination, Staged, Staging};
use crate::error::Result;
use crate::table::layout::holds::Holds;
use crate::table::layout::note::Note;
use crate::table::layout::options::{TableFormat, TableOptions};
use crate::table::layout::source::Origin;
use crate::table::layout::{Column, Layout, schema, source};
use crate::table::read::snapshot::Address;
use crate::table::read::{decode, tiles};

/// Decoded bytes. A fragment costs time and space for each field, so it should not be much smaller.
const FRAGMENT_BYTES: usize = 32 << 20;
/// Tiles are compressed already, and are only copied. So they may fill a fragment as a compaction would.
const FRAGMENT_SHARD_BYTES: usize = 128 << 20;

/// The size of some rows.
#[derive(Clone, Copy, Default)]
struct Size {
    decoded: usize,
    shards: usize,
}

impl Size {
    fn of(dataset: &Dataset) -> Self {
        let tiled = dataset.variables.iter().filter_map(|variable| variable.values.tiles());
        let shards: usize = tiled.map(|tiles| tiles.shard.size as usize).sum();
        Self { decoded: dataset.bytes() - shards, shards }
    }

    fn plus(self, other: Self) -> Self {
        Self { decoded: self.decoded + other.decoded, shards: self.shards + other.shards }
    }

    fn overfills_fragment(self) -> bool {
        self.decoded > FRAGMENT_BYTES || self.shards > FRAGMENT_SHARD_BYTES
    }
}

/// What came of fitting a row again, after the table had changed under it.
pub struct Refit {
    pub ticket: usize,
    pub fit: FitResult,
}

/// The rows of one commit.
///
/// Each row comes with a ticket: a number of the caller's choice that the rows of one source file share, and by which
/// they can be withdrawn.
pub struct Writer {
    destination: Destination,
    options: TableOptions,
    fitter: Fitter,
    /// The rows that are in no data file yet, with their tickets.
    buffered: Vec<(usize, Row)>,
    buffered_size: Size,
    staging: Staging,
    withdrawn: FxHashSet<usize>,
    /// Those that the caller has not been given yet. They outlast an error, after which it may try again.
    refits: Vec<Refit>,
}

impl Writer {
    /// A writer that adds to a table, or makes it.
    pub fn new(table: &Table, options: &TableOptions) -> Self {
        let current = table.current.as_ref();
        Self {
            destination: Destination {
                store: table.store.clone(),
                file_format: file_format(current),
                compression: options.compression,
            },
            options: options.clone(),
            fitter: Fitter::new(current, options),
            buffered: Vec::new(),
            buffered_size: Size::default(),
            staging: Staging::default(),
            withdrawn: FxHashSet::default(),
            refits: Vec::new(),
        }
    }

    /// A writer that ignores the table's schema, because it will [`overwrite`](Self::overwrite) the table.
    pub fn afresh(table: &Table, options: &TableOptions) -> Self {
        Self::new(&Table::unopened(table.store.clone()), options)
    }

    /// Takes a row, unless it does not fit the table's types. The rows of one ticket must come together.
    pub fn add(&mut self, ticket: usize, mut dataset: Dataset, origin: Option<Origin>) -> Result<FitResult> {
        arrange(&mut dataset, self.tiling())?;
        let size = Size::of(&dataset);
        if self.buffered_size.plus(size).overfills_fragment() {
            self.flush()?;
        }
        let (placement, warnings) = match self.fitter.fit_for(ticket, &dataset)? {
            Ok(fitted) => fitted,
            Err(failure) => return Ok(Err(failure)),
        };
        self.buffered.push((ticket, Row { dataset, placement, origin }));
        self.buffered_size = self.buffered_size.plus(size);
        if self.buffered_size.overfills_fragment() {
            self.flush()?;
        }
        Ok(Ok(warnings))
    }

    /// How it tiles large variables, if it does.
    pub fn tiling(&self) -> Option<&Tiling> {
        (self.fitter.layout.format == TableFormat::Tiles).then_some(&self.options.tiling)
    }

    /// Takes back the rows of a ticket and, if it is the latest, the fields that they brought.
    pub fn withdraw(&mut self, ticket: usize) {
        self.withdrawn.insert(ticket);
        if self.fitter.withdraw(ticket) {
            self.buffered.retain(|(owner, _)| *owner != ticket);
        }
    }

    fn flush(&mut self) -> Result<()> {
        let mut rows = std::mem::take(&mut self.buffered);
        let Size { decoded, shards } = std::mem::take(&mut self.buffered_size);
        rows.retain(|(ticket, _)| !self.withdrawn.contains(ticket));
        if rows.is_empty() {
            return Ok(());
        }
        self.staging.start(self.destination.clone(), rows, self.fitter.layout.clone(), decoded + shards)
    }

    /// Waits until all rows are in data files.
    pub fn finish_files(&mut self) -> Result<()> {
        self.fitter.keep_fields();
        self.flush()?;
        self.staging.wait()
    }

    /// Makes the data files agree with the table as it is now, and leaves the withdrawn rows out of them.
    ///
    /// Returns what became of each row that was written again. One that no longer fits withdraws its ticket.
    pub fn adapt_to(&mut self, table: &Table) -> Result<Vec<Refit>> {
        table.check_format(&self.options)?;
        self.finish_files()?;
        if self.fitter.base_version() != table.version() {
            self.fitter = Fitter::new(table.current.as_ref(), &self.options);
            self.destination.file_format = file_format(table.current.as_ref());
        }
        self.rewrite_outdated_files()?;
        Ok(std::mem::take(&mut self.refits))
    }

    /// A file leaves `staging.done` only when its successor has been written, so an error loses no row.
    fn rewrite_outdated_files(&mut self) -> Result<()> {
        // A later file may have widened a column of an earlier one, so the last pass must change nothing.
        let mut has_changed = true;
        while has_changed {
            has_changed = false;
            let mut position = 0;
            while position < self.staging.done.len() {
                if self.adopt(position)? {
                    position += 1;
                    continue;
                }
                has_changed = true;
                match self.write_again(position)? {
                    Some(rewritten) => self.staging.done[position] = rewritten,
                    None => drop(self.staging.done.remove(position)),
                }
            }
        }
        Ok(())
    }

    /// Adds a data file's fields to the layout, if the file can be committed as it is. Returns whether it can.
    fn adopt(&mut self, position: usize) -> Result<bool> {
        let staged = &self.staging.done[position];
        let has_withdrawn_row = staged.tickets.iter().any(|ticket| self.withdrawn.contains(ticket));
        if has_withdrawn_row || staged.file.format != self.destination.file_format {
            return Ok(false);
        }
        Ok(self.fitter.adopt(&Layout::of(&staged.file.schema)?))
    }

    /// Reads a data file back, fits its rows again, and writes those that are left, if any are.
    fn write_again(&mut self, position: usize) -> Result<Option<Staged>> {
        let staged = &self.staging.done[position];
        if staged.tickets.iter().all(|ticket| self.withdrawn.contains(ticket)) {
            return Ok(None);
        }
        let mut rows = Vec::new();
        let mut tickets = staged.tickets.iter().copied();
        for batch in staged.file.read_back()? {
            let mut datasets = decode::datasets(&batch)?;
            tiles::attach(&batch, &mut datasets, &|column| staged.file.shards_of(column))?;
            for ((mut dataset, origin), ticket) in datasets.into_iter().zip(source::of_rows(&batch)?).zip(&mut tickets)
            {
                if self.withdrawn.contains(&ticket) {
                    continue;
                }
                arrange(&mut dataset, self.tiling())?;
                let fit = match self.fitter.fit(&dataset)? {
                    Ok((placement, warnings)) => {
                        rows.push((ticket, Row { dataset, placement, origin }));
                        Ok(warnings)
                    }
                    Err(failure) => {
                        self.withdrawn.insert(ticket);
                        Err(failure)
                    }
                };
                self.refits.push(Refit { ticket, fit });
            }
        }
        if rows.is_empty() {
            return Ok(None);
        }
        self.destination.write(rows, &self.fitter.layout).map(Some)
    }

    /// Whether the table has these rows already, from an attempt that only seemed to fail.
    pub fn is_committed_in(&self, table: &Table) -> bool {
        let Some(current) = &table.current else { return false };
        let Some(first) = self.staging.done.first() else { return false };
        current.fragments().iter().flat_map(|fragment| &fragment.files).any(|file| file.path == first.file.name)
    }

    /// Commits the rows, and takes `replaced` out in the same version. [`Self::adapt_to`] must come first.
    ///
    /// Wider columns and new fields each get a version before that one, which changes no row. So a lost race may
    /// leave those behind.
    pub fn commit(&mut self, table: &mut Table, replaced: &[Address], note: &Note) -> Result<Attempt> {
        self.commit_with_holds(table, replaced, None, note)
    }

    /// As [`Self::commit`]. With `holds`, the version that changes the rows gets those too.
    pub(in crate::table) fn commit_with_holds(
        &mut self,
        table: &mut Table,
        replaced: &[Address],
        holds: Option<&Holds>,
        note: &Note,
    ) -> Result<Attempt> {
        if self.staging.done.is_empty() && replaced.is_empty() {
            return Ok(Attempt::Done(()));
        }
        if table.current.is_none() {
            // This makes the first version. If another run makes that first, it is a lost race like any other.
            return self.overwrite(table, note);
        }
        if self.widen_columns(table, note)? == Attempt::LostRace {
            return Ok(Attempt::LostRace);
        }
        if self.add_fields(table, note)? == Attempt::LostRace {
            return Ok(Attempt::LostRace);
        }
        let fragments = self.fragments(table.snapshot()?.dataset.schema())?;
        commit_files(self.files_mut(), || table.replace_rows(replaced, fragments, holds, note))
    }

    /// Commits the rows as the whole of the table.
    pub fn overwrite(&mut self, table: &mut Table, note: &Note) -> Result<Attempt> {
        self.finish_files()?;
        self.rewrite_outdated_files()?;
        let mut schema = LanceSchema { fields: Vec::new(), metadata: self.fitter.layout.metadata() };
        for staged in &self.staging.done {
            schema::grow(&mut schema, &staged.file.schema)?;
        }
        // Even a table without rows needs a column.
        let (source_field, _) = source::encode(&[], self.options.compression);
        schema::grow(&mut schema, &Schema::new(vec![source_field]))?;
        schema.try_set_field_id(None)?;
        let fragments = self.fragments(&schema)?;
        let operation = Operation::Overwrite { fragments, schema, config_upsert_values: None, initial_bases: None };
        commit_files(self.files_mut(), || table.commit(operation, note))
    }

    fn fragments(&self, schema: &LanceSchema) -> Result<Vec<Fragment>> {
        self.staging.done.iter().map(|staged| staged.file.to_fragment(schema)).collect()
    }

    fn files_mut(&mut self) -> impl Iterator<Item = &mut NewFile> {
        self.staging.done.iter_mut().map(|staged| &mut staged.file)
    }

    /// Gives the table's columns the wider types that the new rows need.
    fn widen_columns(&self, table: &mut Table, note: &Note) -> Result<Attempt> {
        let current = table.snapshot()?;
        let mut wider = Vec::new();
        for (old, new) in current.layout.columns.all.iter().zip(&self.fitter.layout.columns.all) {
            let has_column = |staged: &Staged| staged.file.schema.column_with_name(&new.field).is_some();
            if old.kind() != new.kind() && self.staging.done.iter().any(has_column) {
                wider.push(Column { item: new.item.clone(), ..old.clone() });
            }
        }
        if wider.is_empty() { Ok(Attempt::Done(())) } else { table.widen(&wider, note) }
    }

    /// Gives the table the fields that the new rows bring. Lance's commit of both at once is quadratic in fields.
    fn add_fields(&self, table: &mut Table, note: &Note) -> Result<Attempt> {
        let current = table.snapshot()?;
        let manifest = &current.dataset.manifest;
        let mut schema = manifest.schema.clone();
        let mut has_grown = false;
        for staged in &self.staging.done {
            has_grown |= schema::grow(&mut schema, &staged.file.schema)?;
        }
        if !has_grown {
            return Ok(Attempt::Done(()));
        }
        schema.metadata.extend(current.layout.metadata());
        schema.try_set_field_id(Some(manifest.max_field_id()))?;
        let operation = if manifest.uses_non_reusable_field_ids() {
            Operation::Merge { fragments: current.fragments().to_vec(), schema, preserves_nullability: true }
        } else {
            Operation::Project { schema, preserves_nullability: true }
        };
        table.commit(operation, &Note { action: "add fields".into(), ..note.with_counts([]) })
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, Int32Array};
    use ndkeep_decode::dataset::{Header, Variable};

    use super::*;
    use crate::runtime::STACK_BYTES;
    use crate::table::store::Store;

    fn scalar(value: i32) -> Dataset {
        let header = Header { name: "x".into(), dimensions: Vec::new(), attributes: Vec::new() }.into();
        let values = (std::sync::Arc::new(Int32Array::from(vec![value])) as ArrayRef).into();
        Dataset { variables: vec![Variable { header, shape: Vec::new(), values }], ..Dataset::default() }
    }

    /// `Table::retrying` tries again after such an error, if a cleanup has freed its version meanwhile.
    #[test]
    fn an_error_while_files_are_written_again_loses_no_row() {
        let test = || {
            let folder = tempfile::tempdir().unwrap();
            let store = Store::connect(folder.path().to_str().unwrap(), &Default::default()).unwrap();
            let mut table = Table::unopened(store);
            let mut writer = Writer::new(&table, &TableOptions::default());
            for ticket in 0..6 {
                writer.add(ticket, scalar(ticket as i32), None).unwrap().unwrap();
                if ticket % 2 == 1 {
                    writer.finish_files().unwrap();
                }
            }
            // Of three data files, the first two must be written again, and the second cannot be read for a while.
            writer.withdraw(0);
            writer.withdraw(2);
            let second = folder.path().join("data").join(&writer.staging.done[1].file.name);
            let aside = folder.path().join("aside");
            std::fs::rename(&second, &aside).unwrap();
            assert!(writer.adapt_to(&table).is_err());
            std::fs::rename(&aside, &second).unwrap();

            let refitted: Vec<usize> = writer.adapt_to(&table).unwrap().iter().map(|refit| refit.ticket).collect();
            assert_eq!(refitted, [1, 3]);
            assert_eq!(writer.commit(&mut table, &[], &Note::default()).unwrap(), Attempt::Done(()));
            assert_eq!(table.snapshot().unwrap().count_rows().unwrap(), 4);
        };
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(test).unwrap().join().unwrap();
    }
}
