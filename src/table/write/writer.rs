//! Gathers datasets, and commits them as one version.
//!
//! Rows are written as they come. Before a commit, each file is checked against the newest schema and
//! written again if a type has changed under it or one of its rows has been withdrawn.

use arrow::datatypes::Schema;
use lance::dataset::transaction::Operation;
use lance_core::datatypes::Schema as LanceSchema;
use ndkeep_decode::dataset::Dataset;
use ndkeep_decode::failure::{Failure, Warning};
use rustc_hash::FxHashSet;

use super::commit::Note;
use super::data_file::{file_version, offering};
use super::encode::Row;
use super::fit::Fitter;
use super::handle::Table;
use super::staging::{Destination, Staged, Staging};
use crate::error::Result;
use crate::table::layout::schema::SchemaChange;
use crate::table::layout::source::{Origin, Source};
use crate::table::layout::{Column, Layout, names, schema, source};
use crate::table::read::decode;
use crate::table::read::snapshot::Address;
use crate::table::{TableOptions, layout};

/// Decoded bytes. A fragment costs time and space for each field, so it should not be much smaller.
const FRAGMENT_BYTES: usize = 32 << 20;

/// What happened to a dataset when it had to be fitted again.
pub type Refit = (usize, Result<Vec<Warning>, Failure>);

pub struct Writer {
    destination: Destination,
    options: TableOptions,
    fitter: Fitter,
    /// Only fits, and writes nothing.
    rehearsing: bool,
    open: Vec<(usize, Row)>,
    open_bytes: usize,
    staging: Staging,
    withdrawn: FxHashSet<usize>,
    /// The latest ticket, and the layout's state before its first row.
    latest: Option<(usize, usize)>,
}

impl Writer {
    pub fn new(table: &Table, options: TableOptions, rehearsing: bool) -> Self {
        let current = table.current.as_ref();
        let destination = Destination {
            store: table.store.clone(),
            version: file_version(current),
            compression: options.compression,
        };
        let (open, staging, withdrawn) = Default::default();
        Self {
            destination,
            options,
            fitter: Fitter::new(current, options),
            rehearsing,
            open,
            open_bytes: 0,
            staging,
            withdrawn,
            latest: None,
        }
    }

    /// A writer for a table that will replace this one.
    pub fn afresh(table: &Table, options: TableOptions) -> Self {
        Self::new(&Table::unopened(table.store.clone()), options, false)
    }

    /// The rows of one file share a ticket, and come together.
    pub fn add(
        &mut self,
        ticket: usize,
        dataset: Dataset,
        origin: Option<(&str, Source, u32)>,
    ) -> Result<Result<Vec<Warning>, Failure>> {
        if self.latest.is_none_or(|(latest, _)| latest != ticket) {
            self.latest = Some((ticket, self.fitter.mark()));
        }
        let bytes = dataset.bytes();
        if self.open_bytes + bytes > FRAGMENT_BYTES {
            self.flush()?;
        }
        let (placement, warnings) = match self.fitter.fit(&dataset)? {
            Ok(fitted) => fitted,
            Err(failure) => return Ok(Err(failure)),
        };
        if !self.rehearsing {
            let origin = origin.map(|(key, source, part)| Origin { key: key.into(), source, part });
            self.open.push((ticket, Row { dataset, placement, origin }));
            self.open_bytes += bytes;
        }
        if self.open_bytes >= FRAGMENT_BYTES {
            self.flush()?;
        }
        Ok(Ok(warnings))
    }

    /// Takes back the rows of a ticket and, if it is the latest, the fields that they brought.
    pub fn withdraw(&mut self, ticket: usize) {
        self.withdrawn.insert(ticket);
        if let Some((_, mark)) = self.latest.take_if(|(latest, _)| *latest == ticket) {
            self.open.retain(|(owner, _)| *owner != ticket);
            self.fitter.undo(mark);
        }
    }

    /// How the rows since `earlier` change the schema.
    pub fn schema_changes(&self, earlier: &SchemaMark) -> Vec<SchemaChange> {
        schema::changes(&earlier.0, &self.fitter.layout)
    }

    pub fn schema_mark(&self) -> SchemaMark {
        SchemaMark(self.fitter.layout.clone())
    }

    fn flush(&mut self) -> Result<()> {
        let (mut rows, bytes) = (std::mem::take(&mut self.open), std::mem::take(&mut self.open_bytes));
        rows.retain(|(ticket, _)| !self.withdrawn.contains(ticket));
        if rows.is_empty() {
            Ok(())
        } else {
            self.staging.start(self.destination.clone(), rows, self.fitter.layout.clone(), bytes)
        }
    }

    /// Waits until all rows are in files.
    pub fn finish_files(&mut self) -> Result<()> {
        self.latest = None;
        self.flush()?;
        self.staging.wait()
    }

    /// Makes the files agree with the table as it is now. A dataset that no longer fits is withdrawn.
    pub fn settle(&mut self, table: &Table) -> Result<Vec<Refit>> {
        if self.fitter.base_version() != table.version() {
            self.finish_files()?;
            self.fitter = Fitter::new(table.current.as_ref(), self.options);
            self.destination.version = file_version(table.current.as_ref());
        }
        self.settle_files()
    }

    fn settle_files(&mut self) -> Result<Vec<Refit>> {
        self.finish_files()?;
        let mut refits = Vec::new();
        loop {
            let mut all_agree = true;
            let mut position = 0;
            while let Some(staged) = self.staging.done.get(position) {
                if staged.file.version == self.destination.version
                    && !staged.tickets.iter().any(|ticket| self.withdrawn.contains(ticket))
                    && self.fitter.adopt(&Layout::of(&staged.file.schema)?)
                {
                    position += 1;
                    continue;
                }
                all_agree = false;
                match self.write_again(position, &mut refits)? {
                    Some(staged) => self.staging.done[position] = staged,
                    None => drop(self.staging.done.remove(position)),
                }
            }
            // A later file may have widened a column of an earlier one, so the last pass must change nothing.
            if all_agree {
                return Ok(refits);
            }
        }
    }

    fn write_again(&mut self, position: usize, refits: &mut Vec<Refit>) -> Result<Option<Staged>> {
        let Staged { file, tickets } = &self.staging.done[position];
        if tickets.iter().all(|ticket| self.withdrawn.contains(ticket)) {
            return Ok(None);
        }
        let (mut rows, mut tickets) = (Vec::new(), tickets.iter().copied());
        for batch in file.read_back()? {
            let origins = source::decode(batch.column_by_name(names::SOURCE).expect("always written"))?;
            for ((dataset, origin), ticket) in decode::datasets(&batch)?.into_iter().zip(origins).zip(&mut tickets) {
                if self.withdrawn.contains(&ticket) {
                    continue;
                }
                let fitted = self.fitter.fit(&dataset)?.map(|(placement, warnings)| {
                    rows.push((ticket, Row { dataset, placement, origin }));
                    warnings
                });
                self.withdrawn.extend(fitted.is_err().then_some(ticket));
                refits.push((ticket, fitted));
            }
        }
        (!rows.is_empty()).then(|| self.destination.write(rows, &self.fitter.layout)).transpose()
    }

    /// Whether an attempt that seemed to fail did commit these rows.
    pub fn is_in(&self, table: &Table) -> bool {
        let mut stored =
            table.current.iter().flat_map(|current| current.fragments()).flat_map(|fragment| &fragment.files);
        self.staging.done.first().is_some_and(|first| stored.any(|file| file.path == first.file.name))
    }

    /// Commits the settled rows, and takes `replaced` out. Returns false when another writer came first.
    pub fn commit(&mut self, table: &mut Table, replaced: &[Address], note: &Note) -> Result<bool> {
        if self.staging.done.is_empty() && replaced.is_empty() {
            return Ok(true);
        }
        if table.current.is_none() {
            return self.overwrite(table, note);
        }
        if !self.widen_table(table, note)? || !self.grow_table(table, note)? {
            return Ok(false);
        }
        let current = table.snapshot()?;
        let fragments = self.staging.done.iter().map(|staged| staged.file.to_fragment(current.dataset.schema()));
        let fragments = fragments.collect::<Result<_>>()?;
        offering(self.staging.done.iter_mut().map(|staged| &mut staged.file), || {
            table.update(replaced, fragments, note)
        })
    }

    /// Commits the rows as the whole of the table.
    pub fn overwrite(&mut self, table: &mut Table, note: &Note) -> Result<bool> {
        self.settle_files()?;
        let mut schema =
            LanceSchema { fields: Vec::new(), metadata: layout::schema_metadata(self.fitter.layout.stats) };
        for staged in &self.staging.done {
            schema::grow(&mut schema, &staged.file.schema)?;
        }
        schema::grow(&mut schema, &Schema::new(vec![source::encode(&[], self.options.compression).0]))?;
        schema.try_set_field_id(None)?;
        let fragments =
            self.staging.done.iter().map(|staged| staged.file.to_fragment(&schema)).collect::<Result<_>>()?;
        let operation = Operation::Overwrite { fragments, schema, config_upsert_values: None, initial_bases: None };
        offering(self.staging.done.iter_mut().map(|staged| &mut staged.file), || table.commit(operation, note))
    }

    fn widen_table(&mut self, table: &mut Table, note: &Note) -> Result<bool> {
        let current = table.snapshot()?;
        let is_written = |column: &Column| {
            self.staging.done.iter().any(|staged| staged.file.schema.column_with_name(&column.field).is_some())
        };
        let pairs = current.layout.columns.all.iter().zip(&self.fitter.layout.columns.all);
        let changed = pairs.filter(|(old, new)| old.kind() != new.kind() && is_written(new));
        let wider: Vec<Column> = changed.map(|(old, new)| Column { item: new.item.clone(), ..old.clone() }).collect();
        Ok(wider.is_empty() || table.widen(&wider, note)?)
    }

    /// New fields get a version of their own: Lance's commit of both at once is quadratic in fields.
    fn grow_table(&mut self, table: &mut Table, note: &Note) -> Result<bool> {
        let current = table.snapshot()?;
        let (manifest, mut grown) = (&current.dataset.manifest, false);
        let mut schema = manifest.schema.clone();
        for staged in &self.staging.done {
            grown |= schema::grow(&mut schema, &staged.file.schema)?;
        }
        if !grown {
            return Ok(true);
        }
        schema.metadata.extend(layout::schema_metadata(current.layout.stats));
        schema.try_set_field_id(Some(manifest.max_field_id()))?;
        let operation = match manifest.uses_non_reusable_field_ids() {
            true => Operation::Merge { fragments: current.fragments().to_vec(), schema, preserves_nullability: true },
            false => Operation::Project { schema, preserves_nullability: true },
        };
        table.commit(operation, &Note { action: "add fields".into(), ..note.counting([]) })
    }
}

/// A writer's schema at some moment.
pub struct SchemaMark(std::sync::Arc<Layout>);
