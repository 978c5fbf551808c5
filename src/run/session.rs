//! What the steps of a run share, and the loop that goes through them.

use std::time::Instant;

use super::listing::Sources;
use super::listing::inventory::KnownDigests;
use super::options::{Options, PlanDepth};
use super::progress::Progress;
use super::steps::plan_step;
use crate::error::Result;
use crate::log::Phase;
use crate::recipe::{Recipe, Step, StepKind};
use crate::report::{Report, StepReport};
use crate::runtime::check_interrupt;
use crate::table::{Ledger, Note, Table, Trial};
use crate::workers::Pool;

/// What stays the same for a whole run.
pub struct Context<'a> {
    pub recipe: &'a Recipe,
    pub options: &'a Options,
    pub sources: Sources,
    run_id: String,
}

/// What changes as the steps go on.
pub struct Session<'a, 'b> {
    pub context: &'a Context<'a>,
    pub table: &'b mut Table,
    /// What the table holds, by key. A preview changes this alone, so that later steps see what it would have done.
    pub ledger: Ledger,
    pub digests: KnownDigests,
    pub pool: &'b mut Pool,
    pub progress: &'b mut dyn Progress,
}

impl<'a> Context<'a> {
    /// Lists the files that matter to these steps.
    pub fn new(
        recipe: &'a Recipe,
        options: &'a Options,
        steps: &[&'a Step],
        table: &Table,
        report: &Report,
        pool: &mut Pool,
        progress: &mut dyn Progress,
    ) -> Result<Self> {
        let mut listed_steps = steps.to_vec();
        if options.wants_done_list {
            // What the next run would do without a file depends on every correction.
            listed_steps.extend(recipe.steps.iter().filter(|step| step.kind() == StepKind::Correct));
        }
        let sources = Sources::list(recipe, &listed_steps, &table.store, pool, progress)?;
        Ok(Self { recipe, options, sources, run_id: report.run_id.clone() })
    }

    /// What `history` will say about a version that this run makes outside any step.
    pub fn note(&self, action: &str) -> Note {
        Note { run_id: Some(self.run_id.clone()), recipe: Some(self.recipe.name.clone()), ..Note::of(action) }
    }

    /// What `history` will say about a version that this step makes.
    pub fn note_for(&self, step: &Step) -> Note {
        Note { step: Some(step.name.clone()), ..self.note(step.kind().name()) }
    }
}

impl<'a, 'b> Session<'a, 'b> {
    /// Starts with an empty ledger, which is read only when a step needs it.
    pub fn new(
        context: &'a Context<'a>,
        table: &'b mut Table,
        pool: &'b mut Pool,
        progress: &'b mut dyn Progress,
    ) -> Self {
        Self { context, table, ledger: Ledger::default(), digests: KnownDigests::default(), pool, progress }
    }

    /// Plans and executes each step, until one fails.
    pub fn execute_steps(&mut self, steps: &[&'a Step], report: &mut Report) -> Result<()> {
        self.for_each_step(steps, report, |session, step, report| {
            if starts_at_newest_version(step.kind()) {
                session.table.refresh()?;
            }
            plan_step(session, step)?.execute(session, report)
        })
    }

    /// Plans and previews each step, until one would fail.
    pub fn preview_steps(&mut self, steps: &[&'a Step], trial: &mut Option<Trial>, report: &mut Report) -> Result<()> {
        self.for_each_step(steps, report, |session, step, report| {
            plan_step(session, step)?.preview(session, trial.as_mut(), report)
        })
    }

    /// The trial for a plan that reads its files.
    pub fn start_trial(&self, depth: PlanDepth) -> Option<Trial> {
        (depth == PlanDepth::ReadFiles).then(|| Trial::new(self.table, &self.context.recipe.table.options))
    }

    /// Brings the ledger to the version that `table` is at.
    pub fn update_ledger(&mut self) -> Result<()> {
        self.table.read_current(|table| table.update_ledger(&mut self.ledger))
    }

    /// Adds a report for each step that begins, also for the one that fails.
    fn for_each_step(
        &mut self,
        steps: &[&'a Step],
        report: &mut Report,
        mut carry_out: impl FnMut(&mut Self, &'a Step, &mut StepReport) -> Result<()>,
    ) -> Result<()> {
        self.guard_against_doubles(steps, report)?;
        for step in steps {
            check_interrupt()?;
            let _span = tracing::info_span!("step", name = %step.name).entered();
            let started = Instant::now();
            let mut step_report = StepReport::new(&step.name, step.kind());
            let outcome = carry_out(self, step, &mut step_report);
            step_report.conclude(started.elapsed());
            tracing::info!("the step took {:.3} s: {}", step_report.seconds, step_report.summary());
            report.steps.push(step_report);
            outcome.map_err(|error| error.context(format_args!("step {}", step.name)))?;
        }
        Ok(())
    }

    /// Stops, or warns, before any step stores a file again under a new key.
    fn guard_against_doubles(&mut self, steps: &[&Step], report: &mut Report) -> Result<()> {
        if !steps.iter().any(|step| step.kind().reads_files()) {
            return Ok(());
        }
        let _phase = Phase::start("reading the table's keys");
        self.table.refresh()?;
        self.update_ledger()?;
        let sources = &self.context.sources;
        sources.refuse_changed_keys(steps, &self.ledger)?;
        report.warnings.extend(sources.warn_of_likely_double(steps, &self.ledger));
        Ok(())
    }
}

/// Whether a step takes in what other writers have committed since the step before it.
fn starts_at_newest_version(kind: StepKind) -> bool {
    match kind {
        StepKind::Ingest | StepKind::Correct | StepKind::Sync => true,
        StepKind::Compact | StepKind::Cleanup | StepKind::Check => true,
        // These take the version that the steps before them have made and checked, and no later one.
        StepKind::Tag | StepKind::Export => false,
    }
}
