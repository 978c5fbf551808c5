//! The steps that read files: `ingest`, `correct` and `sync`.
//!
//! Several files may have one key, and a lower rank is read only if the higher ones have failed or are waiting. So
//! such a step cannot be planned all at once. Its plan comes in rounds, each made when the one before is done. Mostly,
//! only the first round has anything to read.
//!
//! 1. `loading` keeps each file's outcome. It starts by settling those that need no look at the table.
//! 2. `rounds` chooses at most one file for each key that is still open, by the rules in `policy`. Where only the
//!    content can tell, it gets digests first, which `digests` and `fetched_digests` remember from run to run.
//! 3. `reading` has the workers read the chosen files, and gathers them into batches.
//! 4. `commit` judges each batch again against the newest version, and commits it. `preview` only notes it in the
//!    ledger.
//! 5. After the last round of a `sync`, `removal` takes out the datasets whose files are gone.
//!
//! `refixing` finds the stored datasets whose fixes are out of date, so that their files are chosen too, and
//! `without_file` sees to those that have none. `holds` keeps out what `undo` has taken out.

mod commit;
mod digests;
mod fetched_digests;
mod grids;
mod holds;
mod loading;
mod policy;
mod preview;
mod reading;
mod refixing;
mod removal;
mod rounds;
mod splits;
mod units;
mod without_file;

pub use grids::is_large_grid;
use loading::Loading;
use removal::Removal;
use rounds::{Round, Rounds};
use without_file::WithoutFile;

use super::session::Session;
use super::steps::StepPlan;
use crate::error::Result;
use crate::recipe::{Load, Policy, Step, StepKind};
use crate::report::StepReport;
use crate::table::Trial;

/// The plan of a loading step, which grows round by round. Executing and previewing it plan each round with the same
/// code, and differ in what they do with the chosen files.
pub struct LoadPlan<'a> {
    loading: Loading<'a>,
    rounds: Rounds,
    /// Only a `sync` removes.
    removal: Option<Removal<'a>>,
}

impl<'a> LoadPlan<'a> {
    /// Sorts the step's listed files into those that are settled already and those for the rounds.
    pub fn new(session: &mut Session<'a, '_>, step: &'a Step, load: &'a Load) -> Result<Self> {
        let context = session.context;
        session.update_ledger()?;
        // Only a `sync` makes it matter whether a row's file is gone, or has moved with its root.
        if context.recipe.steps.iter().any(|step| step.kind() == StepKind::Sync) {
            context.sources.learn_moves(&session.ledger, &session.digests);
        }
        let removal = (load.policy == Policy::Sync).then(|| Removal::new(context, step, load, &session.ledger));
        let mut loading = Loading::new(session, step, load)?;
        let open_files = loading.admit_files(&session.ledger);
        let rounds = Rounds::new(&loading, open_files);
        Ok(Self { loading, rounds, removal })
    }

    /// The loading loop: plans a round, has `carry_out` give its files their outcomes, and starts again.
    fn for_each_round(
        &mut self,
        session: &mut Session,
        mut carry_out: impl FnMut(&mut Self, &mut Session, &Round) -> Result<()>,
    ) -> Result<()> {
        while let Some(round) = self.rounds.plan_next(&mut self.loading, session)? {
            if !round.is_empty() {
                carry_out(self, session, &round)?;
            }
            self.loading.stop_if_asked()?;
        }
        self.loading.stop_if_asked()
    }
}

impl StepPlan for LoadPlan<'_> {
    fn execute(mut self: Box<Self>, session: &mut Session, report: &mut StepReport) -> Result<()> {
        let before = session.table.current.clone();
        let loaded = self
            .for_each_round(session, |plan, session, round| commit::read_and_commit(round, &mut plan.loading, session));

        if session.table.current.is_some() {
            self.rounds.digest_cache.save(&self.loading, session);
        }
        // What was committed before an error belongs in the report.
        *report = self.loading.finish(session);
        if let Some((before, after)) = before.as_ref().zip(session.table.current.as_ref()) {
            report.schema_changes = after.schema_changes_since(before);
        }
        loaded?;

        // A cleanup may have freed the earlier version by now, and a warning is not worth stopping for.
        let units = self.loading.units.warnings(before.as_ref(), session.table.current.as_ref());
        report.warnings.extend(units.unwrap_or_default());
        holds::lift_overtaken(&self.loading, session)?;
        if let Some(removal) = &self.removal {
            removal.execute(session, report)?;
        }
        if !self.loading.refixing.stale.is_empty() {
            session.update_ledger()?;
        }
        match WithoutFile::plan(&mut self.loading, &session.ledger)? {
            Some(rest) => rest.execute(&self.loading, session, report),
            None => Ok(()),
        }
    }

    fn preview(
        mut self: Box<Self>,
        session: &mut Session,
        mut trial: Option<&mut Trial>,
        report: &mut StepReport,
    ) -> Result<()> {
        let loaded = self.for_each_round(session, |plan, session, round| match &mut trial {
            Some(trial) => preview::read_on_trial(round, &mut plan.loading, session, trial),
            None => preview::assume_sound(round, &mut plan.loading, session, &mut plan.rounds.digest_cache),
        });

        *report = self.loading.finish(session);
        loaded?;

        let stored = session.table.current.as_ref();
        report.warnings.extend(self.loading.units.warnings(stored, stored).unwrap_or_default());
        if let Some(removal) = &self.removal {
            removal.preview(session, report)?;
        }
        if let Some(rest) = WithoutFile::plan(&mut self.loading, &session.ledger)? {
            rest.preview(&mut session.ledger, report);
        }
        Ok(())
    }
}
