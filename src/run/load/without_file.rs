//! The end of a loading step, for the stale datasets that no file has replaced: it brings their fixes up to date from
//! their stored rows where it can, and names the others.

use std::sync::Arc;

use ndkeep_decode::failure::Failure;
use ndkeep_decode::warning::{Warning, WarningKind};

use super::loading::Loading;
use crate::curation::{SourceFacts, StoredFixer, describe_change};
use crate::error::Result;
use crate::log::Phase;
use crate::report::{FileReport, Outcome, StepReport};
use crate::run::listing::whereabouts::Whereabouts;
use crate::run::session::Session;
use crate::runtime::stage;
use crate::table::{Address, Attempt, CopiedRow, Entry, Fixed, Ledger, Snapshot, Source, Writer};

/// Each is named in a warning of its own, and any more are counted.
const NAMED_DATASETS: usize = 1000;

/// A dataset whose rows are to be written again.
struct Rewrite {
    key: Box<str>,
    source: Source,
    /// The positions of the fixes to apply. There is none if only a name or a `why` changes.
    missing: Vec<usize>,
    fixed: Option<Arc<Fixed>>,
    warnings: Vec<Warning>,
    is_dropped: bool,
}

/// What is to become of those datasets.
pub struct WithoutFile<'a> {
    fixer: StoredFixer<'a>,
    rewrites: Vec<Rewrite>,
    /// Each path, and why its dataset keeps its old fixes.
    left: Vec<(Box<str>, String)>,
    /// The paths of those that may be another recipe's.
    foreign: Vec<Box<str>>,
}

impl<'a> WithoutFile<'a> {
    /// Gives `None` unless this is the last step with these fixes, since a later one may still bring a file.
    pub fn plan(loading: &mut Loading<'a>, ledger: &Ledger) -> Result<Option<Self>> {
        let (context, read) = (loading.context, &loading.load.read);
        let mut later = context.recipe.steps_after(loading.step).iter().filter_map(|step| step.load());
        if loading.refixing.stale.is_empty() || later.any(|load| load.read.curation.has_same_fixes(&read.curation)) {
            return Ok(None);
        }
        let fixer = StoredFixer::new(&read.curation, &read.shaping)?;
        let mut plan = Self { fixer, rewrites: Vec::new(), left: Vec::new(), foreign: Vec::new() };
        let mut keys: Vec<Box<str>> = loading.refixing.stale.keys().cloned().collect();
        keys.sort_unstable();
        for key in keys {
            let entry = ledger.entries.get(&key).filter(|entry| !entry.rows.is_empty());
            let Some(stale) = entry.and_then(|entry| loading.refixing.stale(&key, entry.source.as_ref()?)) else {
                continue;
            };
            let (due, source) = (stale.due.clone(), stale.source.clone());
            if !stale.is_of_this_recipe {
                let has = |&fix: &usize| source.has_fix(&read.curation.fixes[fix].record);
                plan.foreign.extend((!due.matched.iter().all(has)).then_some(source.path));
                continue;
            }
            let is_there = || context.sources.whereabouts(&key, &source, |_| true) == Whereabouts::ThereOrUnwatched;
            let missing = match due.is_only_reworded {
                true => Ok(Vec::new()),
                false if is_there() => Err("its file has not been read again".into()),
                false => plan.fixer.missing_fixes(source.applied_fixes(), &due).map_err(file_is_gone),
            };
            match missing {
                Ok(missing) => {
                    let fixed = loading.refixing.record(&key, &due.matched);
                    plan.rewrites.push(Rewrite {
                        key,
                        source,
                        missing,
                        fixed,
                        warnings: Vec::new(),
                        is_dropped: false,
                    });
                }
                Err(cause) => plan.left.push((source.path, cause)),
            }
        }
        Ok(Some(plan))
    }

    /// Writes the rows again, and commits them in batches.
    pub fn execute(mut self, loading: &Loading, session: &mut Session, report: &mut StepReport) -> Result<()> {
        let _phase = Phase::start("fixing stored rows");
        let mut rewrites = std::mem::take(&mut self.rewrites);
        for batch in rewrites.chunks_mut(loading.load.commit_every) {
            self.commit(batch, loading, session)?;
            batch.iter().filter(|rewrite| !rewrite.is_dropped).for_each(|rewrite| rewrite.record(report));
        }
        self.warn(report);
        Ok(())
    }

    /// Changes the ledger alone, and takes each fix to succeed.
    pub fn preview(self, ledger: &mut Ledger, report: &mut StepReport) {
        for rewrite in &self.rewrites {
            rewrite.record(report);
            let source = Some(Source { fixed: rewrite.fixed.clone(), ..rewrite.source.clone() });
            ledger.entries.insert(rewrite.key.clone(), Entry { source, rows: Vec::new() });
        }
        self.warn(report);
    }

    fn commit(&mut self, batch: &mut [Rewrite], loading: &Loading, session: &mut Session) -> Result<()> {
        let options = loading.context.recipe.table.options.clone();
        let ledger = &mut session.ledger;
        let mut written: Option<Writer> = None;
        session.table.retrying(|table| {
            if written.as_ref().is_some_and(|writer| writer.is_committed_in(table)) {
                return Ok(Attempt::Done(()));
            }
            // A row that another run has fixed meanwhile must not get the fix a second time.
            table.update_ledger(ledger)?;
            for rewrite in batch.iter_mut() {
                let is_same =
                    |now: &Source| now.gives_same_rows_as(&rewrite.source) && now.fixed == rewrite.source.fixed;
                rewrite.is_dropped |= !ledger.source_of(&rewrite.key).is_some_and(is_same);
                rewrite.is_dropped |= ledger.hold_on(&rewrite.key).is_some();
            }
            let writer = match &mut written {
                Some(writer) => writer,
                None => {
                    let is_reworded = batch.iter().all(|rewrite| rewrite.missing.is_empty());
                    let options = if is_reworded { options.for_stored_rows() } else { options.clone() };
                    let mut writer = Writer::new(table, &options);
                    self.write(batch, &table.snapshot()?, ledger, &mut writer)?;
                    stage("rows-fixed");
                    written.insert(writer)
                }
            };
            (0..batch.len()).filter(|&ticket| batch[ticket].is_dropped).for_each(|ticket| writer.withdraw(ticket));
            for refit in writer.adapt_to(table)? {
                refit.fit.err().into_iter().for_each(|failure| self.drop(&mut batch[refit.ticket], failure));
            }

            let kept = || batch.iter().filter(|rewrite| !rewrite.is_dropped);
            let rows: Vec<Address> = kept().flat_map(|rewrite| &ledger.entries[&rewrite.key].rows).copied().collect();
            let reworded = kept().filter(|rewrite| rewrite.missing.is_empty()).count();
            let counts = [("replaced", kept().count() - reworded), ("reworded", reworded)];
            writer.commit(table, &rows, &loading.context.note_for(loading.step).with_counts(counts))
        })
    }

    fn write(&mut self, batch: &mut [Rewrite], from: &Snapshot, ledger: &Ledger, writer: &mut Writer) -> Result<()> {
        let open = batch.iter().enumerate().filter(|(_, rewrite)| !rewrite.is_dropped);
        let datasets = open.map(|(ticket, rewrite)| (ticket, &ledger.entries[&rewrite.key])).collect();
        let refused = writer.copy(from, datasets, |row| {
            let rewrite = &mut batch[row.ticket];
            rewrite.apply(row, ledger.entries[&rewrite.key].rows.len(), &mut self.fixer)
        })?;
        refused.into_iter().for_each(|(ticket, failure)| self.drop(&mut batch[ticket], failure));
        Ok(())
    }

    fn drop(&mut self, rewrite: &mut Rewrite, failure: Failure) {
        rewrite.is_dropped = true;
        let cause = if rewrite.missing.is_empty() { failure.message } else { file_is_gone(failure) };
        self.left.push((rewrite.source.path.clone(), cause));
    }

    fn warn(mut self, report: &mut StepReport) {
        let mut warn = |message: String| report.warnings.push(Warning::new(WarningKind::NotFixed, message));
        self.left.sort();
        for (path, cause) in self.left.iter().take(NAMED_DATASETS) {
            warn(format!("{path} keeps the fixes that it had: {cause}"));
        }
        if self.left.len() > NAMED_DATASETS {
            warn(format!("{} more dataset(s) keep the fixes that they had", self.left.len() - NAMED_DATASETS));
        }
        if let Some(example) = self.foreign.iter().min() {
            warn(format!(
                "{} dataset(s), such as {example}, meet a fix and do not get it, because no step takes their files; \
                 add those to `files`, or leave them out in `when`",
                self.foreign.len()
            ));
        }
    }
}

fn file_is_gone(failure: Failure) -> String {
    format!("its file is gone, and {}", failure.message)
}

impl Rewrite {
    /// Edits one of the dataset's `rows`.
    fn apply(&mut self, row: &mut CopiedRow, rows: usize, fixer: &mut StoredFixer) -> Result<(), Failure> {
        row.origin.iter_mut().for_each(|origin| origin.source.fixed.clone_from(&self.fixed));
        if self.missing.is_empty() {
            return Ok(());
        }
        let Source { path, rank, fingerprint, digest, .. } = &self.source;
        let source = SourceFacts { key: &self.key, path, rank: *rank, fingerprint, digest: *digest };
        if row.position == 0 {
            fixer.begin();
        }
        fixer.fix_row(&mut row.dataset, rows, &self.missing, source)?;
        if row.position + 1 == rows {
            self.warnings = fixer.finish(source)?;
        }
        Ok(())
    }

    /// A dataset with the same values gets no line: its file has its outcome already.
    fn record(&self, report: &mut StepReport) {
        if self.missing.is_empty() {
            return;
        }
        let message = "its file is gone, so its stored row was fixed; only `ndkeep undo` takes that back";
        let mut warnings = self.warnings.clone();
        warnings.push(Warning::new(WarningKind::FixedWithoutFile, message));
        let after = self.fixed.as_ref().map_or(&[][..], |fixed| &fixed.applied);
        report.matched += 1;
        report.record(FileReport {
            warnings,
            reason: describe_change(self.source.applied_fixes(), after),
            ..FileReport::new(self.source.path.clone(), Some(self.key.clone()), Outcome::Replaced)
        });
    }
}
