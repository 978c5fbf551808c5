//! Previews a round: changes the ledger as its commits would, so that later rounds and steps see its keys.

use ndkeep_decode::dataset::Dataset;
use ndkeep_decode::warning::Warning;

use super::digests::{DigestCache, find_digests};
use super::loading::Loading;
use super::policy::Verdict;
use super::reading::{PendingFile, Receiver, read_round};
use super::rounds::Round;
use crate::error::Result;
use crate::run::session::{Context, Session};
use crate::sources::Digest;
use crate::table::{Entry, FitResult, Ledger, Origin, Trial};
use crate::workers::{Ending, Event, Subject};

/// Stands for the digest of a file that nothing will be compared with.
const UNKNOWN_DIGEST: Digest = Digest([0; 32]);

/// Previews a round without decoding its files.
pub fn assume_sound(
    round: &Round,
    loading: &mut Loading,
    session: &mut Session,
    cache: &mut DigestCache,
) -> Result<()> {
    // A later step that lists one of these keys will compare contents, so it needs the real digest. So does a rebuild.
    let Context { recipe, sources, options, .. } = loading.context;
    let later_steps = recipe.steps_after(loading.step);
    let is_listed_later =
        |key| options.rebuild || later_steps.iter().any(|step| sources.inventory.of(step).has_key(key));
    let files = round.iter().map(|chosen| chosen.file);
    let compared =
        files.filter(|&file| loading.digests[file].is_none() && is_listed_later(loading.key(file))).collect();
    find_digests(compared, loading, session, cache)?;
    foresee_fixes(round, loading, session)?;

    for chosen in round {
        // It may have failed or changed while its digest was taken.
        if loading.outcome(chosen.file).is_none() {
            enter_in_ledger(chosen.file, Vec::new(), loading, &mut session.ledger);
        }
    }
    Ok(())
}

/// Finds the fixes of the files that are only read for those. A file is opened where its row cannot tell.
fn foresee_fixes(round: &Round, loading: &mut Loading, session: &mut Session) -> Result<()> {
    let mut in_doubt = Vec::new();
    for file in round.iter().map(|chosen| chosen.file) {
        if loading.outcome(file).is_none() && matches!(loading.judge(file, &session.ledger), Verdict::Refix(_)) {
            let due = loading.refixing.stale[loading.key(file)].due.clone();
            loading.note_fixes(file, &due.matched);
            in_doubt.extend(due.is_in_doubt.then_some(file));
        }
    }
    let subjects: Vec<Subject> = in_doubt.iter().map(|&file| loading.files[file].subject()).collect();
    let read = loading.load.read.with_tiling(loading.tiling);
    session.pool.read_files(&loading.context.sources.archive, &subjects, &read, |job, event| {
        match event {
            Event::Part(part) => loading.note_fixes(in_doubt[job], &part.fixes),
            Event::End { ending: Ending::Failed(failure), .. } => loading.fail(in_doubt[job], failure),
            Event::End { .. } => {}
        }
        Ok(())
    })
}

/// Previews a round by reading its files, and fitting them to the table's types without writing them.
pub fn read_on_trial(round: &Round, loading: &mut Loading, session: &mut Session, trial: &mut Trial) -> Result<()> {
    let mut receiver = TrialReceiver { trial, ledger: &mut session.ledger };
    let outcome = read_round(round, loading, session.pool, session.progress, &mut receiver);
    loading.report.schema_changes.extend(trial.take_schema_changes());
    outcome
}

struct TrialReceiver<'a> {
    trial: &'a mut Trial,
    ledger: &'a mut Ledger,
}

impl Receiver for TrialReceiver<'_> {
    fn add_row(&mut self, file: usize, dataset: Dataset, _: Origin) -> Result<FitResult> {
        self.trial.add(file, &dataset)
    }

    fn withdraw(&mut self, file: usize) {
        self.trial.withdraw(file);
    }

    fn finish_batch(&mut self, batch: Vec<PendingFile>, loading: &mut Loading) -> Result<()> {
        for pending in batch {
            enter_in_ledger(pending.chosen.file, pending.warnings, loading, self.ledger);
        }
        Ok(())
    }
}

/// Gives a file the outcome that its commit would, and its key an entry without rows.
fn enter_in_ledger(file: usize, warnings: Vec<Warning>, loading: &mut Loading, ledger: &mut Ledger) {
    let verdict = loading.judge_with_fixes(file, ledger);
    let source = Some(loading.source_details(file, loading.digests[file].unwrap_or(UNKNOWN_DIGEST), None));
    match (&verdict, ledger.entries.get_mut(loading.key(file))) {
        (Verdict::Refix(None), Some(entry)) => entry.source = source,
        (Verdict::Add | Verdict::Replace(_) | Verdict::Refix(_), _) => {
            ledger.entries.insert(loading.key(file).into(), Entry { source, rows: Vec::new() });
        }
        _ => {}
    }
    loading.settle_written(file, verdict, warnings);
}
