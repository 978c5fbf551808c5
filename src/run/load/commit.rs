//! Commits the files of a round, batch by batch.
//!
//! Another run may have stored a key while we were reading its file. So each file is judged again at its commit,
//! against the very version that the commit will follow. That is what keeps two runs from doubling a key.

use ndkeep_decode::dataset::Dataset;
use rustc_hash::FxHashMap;

use super::loading::Loading;
use super::policy::Verdict;
use super::reading::{PendingFile, Receiver, accept_fit, read_round};
use super::rounds::{ChosenFile, Round};
use crate::error::Result;
use crate::log::Phase;
use crate::run::session::Session;
use crate::runtime::stage;
use crate::table::{Address, Attempt, FitResult, Ledger, Origin, Refit, Table, Writer};

/// Executes a round.
pub fn read_and_commit(round: &Round, loading: &mut Loading, session: &mut Session) -> Result<()> {
    let writer = Writer::new(session.table, &loading.context.recipe.table.options);
    let mut committer = Committer { table: session.table, ledger: &mut session.ledger, writer };
    read_round(round, loading, session.pool, session.progress, &mut committer)
}

struct Committer<'a> {
    table: &'a mut Table,
    ledger: &'a mut Ledger,
    /// Has the rows of the current batch.
    writer: Writer,
}

impl Receiver for Committer<'_> {
    fn add_row(&mut self, file: usize, dataset: Dataset, origin: Origin) -> Result<FitResult> {
        self.writer.add(file, dataset, Some(origin))
    }

    fn withdraw(&mut self, file: usize) {
        self.writer.withdraw(file);
    }

    fn finish_batch(&mut self, files: Vec<PendingFile>, loading: &mut Loading) -> Result<()> {
        let _phase = Phase::start(format!("writing and committing {} file(s)", files.len()));
        self.writer.finish_files()?;
        stage("batch-read");
        let mut batch = Batch { loading, writer: &mut self.writer, files, verdicts: FxHashMap::default() };
        self.table.retrying(|table| batch.try_commit(table, self.ledger))?;
        batch.report_committed();
        self.writer = Writer::new(self.table, &loading.context.recipe.table.options);
        Ok(())
    }
}

/// Files whose rows are in data files, on their way into one version.
struct Batch<'a, 'b> {
    loading: &'b mut Loading<'a>,
    writer: &'b mut Writer,
    /// In the order of their paths. A file that drops out leaves this list, and gets its outcome at once.
    files: Vec<PendingFile>,
    /// Whether each of them adds or replaces, as of the latest attempt.
    verdicts: FxHashMap<usize, Verdict>,
}

impl Batch<'_, '_> {
    /// Makes one attempt to commit on top of the version that `table` is at.
    fn try_commit(&mut self, table: &mut Table, ledger: &mut Ledger) -> Result<Attempt> {
        // In an object store, an attempt whose reply was lost may have succeeded.
        if self.writer.is_committed_in(table) {
            return Ok(Attempt::Done(()));
        }
        table.update_ledger(ledger)?;
        self.loading.context.sources.look_afresh();
        self.drop_overtaken_files(ledger);
        self.drop_misfits(table)?;

        let mut replaced_rows: Vec<Address> = Vec::new();
        let mut replaced_files = 0;
        for pending in &self.files {
            if let Some(entry) = ledger.entries.get(self.loading.key(pending.chosen.file)) {
                replaced_rows.extend(&entry.rows);
                replaced_files += 1;
            }
        }
        let counts = [("added", self.files.len() - replaced_files), ("replaced", replaced_files)];
        let note = self.loading.context.note_for(self.loading.step).with_counts(counts);
        self.writer.commit(table, &replaced_rows, &note)
    }

    /// Takes out the files that another writer's commit has left nothing to add or replace.
    fn drop_overtaken_files(&mut self, ledger: &Ledger) {
        for pending in std::mem::take(&mut self.files) {
            let file = pending.chosen.file;
            match judge_again(self.loading, pending.chosen, ledger) {
                verdict @ (Verdict::Add | Verdict::Replace(_) | Verdict::Refix(_)) => {
                    self.verdicts.insert(file, verdict);
                    self.files.push(pending);
                }
                verdict => {
                    self.writer.withdraw(file);
                    self.loading.settle_by_verdict(file, verdict);
                }
            }
        }
    }

    /// Has the writer adapt its data files to the table, and fails the files that no longer fit its types.
    fn drop_misfits(&mut self, table: &Table) -> Result<()> {
        // Dropping a file means writing its data file again, so this repeats until none is written.
        loop {
            let refits = self.writer.adapt_to(table)?;
            if refits.is_empty() {
                return Ok(());
            }
            for Refit { ticket: file, fit } in refits {
                let Ok(position) = self.files.binary_search_by_key(&file, |pending| pending.chosen.file) else {
                    continue;
                };
                if let Err(failure) = accept_fit(fit, self.loading.load, &mut self.files[position].warnings) {
                    self.files.remove(position);
                    self.writer.withdraw(file);
                    self.loading.fail(file, failure);
                    self.loading.stop_if_asked()?;
                }
            }
        }
    }

    /// Only now are files `added` or `replaced`, so that in a report those words mean committed.
    fn report_committed(mut self) {
        for PendingFile { chosen, warnings } in self.files {
            let verdict = self.verdicts.remove(&chosen.file).expect("each attempt judges every file");
            self.loading.settle_written(chosen.file, verdict, warnings);
        }
    }
}

/// Judges a file that has been read. It never replaces a later state of itself that another run has just stored.
fn judge_again(loading: &Loading, chosen: ChosenFile, ledger: &Ledger) -> Verdict {
    let ours = loading.candidate(chosen.file);
    if let Some(stored) = ledger.source_of(loading.key(chosen.file)) {
        let is_from_another_run = Some(stored.digest) != chosen.stored_digest && Some(stored.digest) != ours.digest;
        let is_later_state = *stored.path == *ours.path && stored.fingerprint.modified > ours.fingerprint.modified;
        if is_from_another_run && is_later_state {
            return Verdict::Superseded(None);
        }
    }
    loading.judge_with_fixes(chosen.file, ledger)
}
