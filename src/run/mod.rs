//! Runs a recipe, or says what running it would do. Both take the same path; a plan only leaves out the writing.

mod done_list;
mod listing;
mod load;
mod options;
mod rebuild;
mod steps;
mod survey;
mod verify;

use std::ffi::OsString;
use std::time::Instant;

use listing::whereabouts::Sources;
use ndkeep_decode::failure::Warning;
pub use options::{Mode, Options, Shard};
pub use survey::Survey;
pub use verify::compare::compare_with_sources;
pub use verify::repair::{Repaired, repair};

use crate::error::{Error, ErrorKind, Result};
use crate::recipe::{Action, Policy, Recipe, Step};
use crate::report::{Report, Status, StepReport};
use crate::runtime::{check_interrupt, despite_interrupt};
use crate::sources::Digest;
use crate::table::{Ledger, Note, Store, Table, Writer};
use crate::workers::Pool;

/// Follows work that is counted in files.
pub trait Progress {
    fn begin(&mut self, step: &str, activity: &str, total: usize);
    fn advance(&mut self);
    fn end(&mut self);
}

pub struct Finished {
    pub report: Report,
    /// The paths that can be deleted without loss, if they were asked for.
    pub done: Vec<OsString>,
}

/// What stays the same for a whole run.
struct Context<'a> {
    recipe: &'a Recipe,
    options: &'a Options,
    run_id: String,
    sources: Sources,
}

/// The table as the steps see it.
struct Target {
    table: Table,
    ledger: Ledger,
    /// A plan changes the ledger alone, and fits what it reads into this writer.
    rehearsal: Option<Writer>,
    ledger_version: Option<u64>,
}

struct Session<'a> {
    context: &'a Context<'a>,
    target: Target,
    pool: Pool,
    progress: &'a mut dyn Progress,
    /// For each step, the digests that are known of its files.
    digests: Vec<Vec<Option<Digest>>>,
}

/// An error means that the command was wrong, and nothing was touched. What stops a run is in its report.
pub fn run(recipe: &Recipe, options: &Options, progress: &mut dyn Progress) -> Result<Finished> {
    let selected = options.select(recipe)?;
    let mut pool = Pool::new(options.jobs, options.plugin_folders.clone());
    if !options.plugin_folders.is_empty() {
        pool.plugins()?;
    }
    check_formats(recipe, &mut pool)?;
    let clock = Instant::now();
    let mut finished = Finished { report: new_report(recipe, options), done: Vec::new() };
    let mut table = None;
    let outcome = execute(recipe, options, &selected, (pool, progress), &mut table, &mut finished);

    let report = &mut finished.report;
    let too_many_failed = report.steps.iter().any(|step| step.counts.failed > step.allowed_failures);
    report.status = match &outcome {
        Err(error) if error.kind == ErrorKind::Interrupted => Status::Interrupted,
        Err(_) => Status::Stopped,
        Ok(()) if too_many_failed => Status::FilesFailed,
        Ok(()) => Status::Ok,
    };
    report.error = outcome.err().map(|error| {
        if report.status == Status::Stopped { Error { kind: ErrorKind::Stopped, ..error } } else { error }
    });
    report.seconds = clock.elapsed().as_secs_f64();
    if let Some(table) = table {
        report.version_after = table.version();
        report.commit_retries = table.retries;
        let failed = report.steps.iter().any(|step| step.counts.failed > 0);
        let cleaned =
            report.steps.iter().any(|step| step.result.get("versions_removed").is_some_and(|count| *count != 0));
        let is_worth_keeping =
            table.commits > 0 || failed || cleaned || report.error.is_some() && table.current.is_some();
        if is_worth_keeping
            && !report.plan
            && let Err(error) = report.keep(&table.store)
        {
            report
                .warnings
                .push(Warning::new("report", format!("the report could not be kept beside the table: {error}")));
        }
    }
    Ok(finished)
}

fn new_report(recipe: &Recipe, options: &Options) -> Report {
    Report {
        report_version: 1,
        run_id: uuid::Uuid::new_v4().simple().to_string(),
        status: Status::Ok,
        plan: options.mode != Mode::Run,
        recipe: recipe.name.clone(),
        recipe_digest: recipe.digest.clone(),
        table: recipe.table.uri.clone(),
        started: chrono::Utc::now(),
        seconds: 0.0,
        version_before: None,
        version_after: None,
        commit_retries: 0,
        error: None,
        warnings: Vec::new(),
        steps: Vec::new(),
    }
}

pub fn check_formats(recipe: &Recipe, pool: &mut Pool) -> Result<()> {
    let formats: Vec<&String> =
        recipe.steps.iter().filter_map(|step| step.load()?.read.shaping.format.as_ref()).collect();
    if formats.is_empty() {
        return Ok(());
    }
    let plugins = pool.plugins()?;
    formats.into_iter().try_for_each(|format| Ok(ndkeep_decode::formats::check_format(format, &plugins)?))
}

/// Leaves the table in `opened`, however the run ends.
fn execute(
    recipe: &Recipe,
    options: &Options,
    selected: &[usize],
    (pool, progress): (Pool, &mut dyn Progress),
    opened: &mut Option<Table>,
    Finished { report, done }: &mut Finished,
) -> Result<()> {
    let store = Store::connect(&recipe.table.uri, &recipe.table.storage_options)?;
    let (table, mended) =
        if options.rebuild { Table::open_mended(store, options.force)? } else { (Table::open(store)?, Vec::new()) };
    report.warnings.extend(mended.iter().map(|mended| Warning::new("damaged", mended.to_string())));
    let table = opened.insert(table);
    report.version_before = table.version();
    if !recipe.table.create && mended.is_empty() {
        table.snapshot().map_err(|error| error.hint("check the mount, or set `table.create: true`"))?;
    }
    let has_policy = |position: usize, policy| recipe.steps[position].load().is_some_and(|load| load.policy == policy);
    // What the next run would do without a file depends on every correction.
    let is_listed = |&position: &usize| {
        selected.contains(&position) || options.wants_done_list && has_policy(position, Policy::Correct)
    };
    let listed: Vec<usize> = (0..recipe.steps.len()).filter(is_listed).collect();
    let sources = Sources::list(recipe, &listed, &table.store)?;
    let context = Context { recipe, options, run_id: report.run_id.clone(), sources };
    let target = Target::new(opened.take().expect("just opened"), &context);
    let mut session =
        Session { context: &context, target, pool, progress, digests: vec![Vec::new(); recipe.steps.len()] };
    let mut outcome = if options.rebuild { session.rebuild(report) } else { session.run_steps(selected, report) };
    if options.wants_done_list {
        let listed = despite_interrupt(|| session.done_list(&mut report.warnings));
        outcome = outcome.and(listed.map(|paths| *done = paths));
    }
    if options.mode == Mode::Run && selected.iter().any(|&position| has_policy(position, Policy::Sync)) {
        context.sources.roots.remember();
    }
    *opened = Some(session.target.table);
    outcome
}

impl Target {
    fn new(table: Table, context: &Context) -> Self {
        let rehearsal =
            (context.options.mode != Mode::Run).then(|| Writer::new(&table, context.recipe.table.options, true));
        Self { table, ledger: Ledger::default(), rehearsal, ledger_version: None }
    }

    /// Brings the ledger to the table's newest version. A plan stays with the version that it started from.
    fn catch_up(&mut self) -> Result<()> {
        if self.rehearsal.is_some() && self.ledger_version == self.table.version() {
            return Ok(());
        }
        let ledger = &mut self.ledger;
        self.table.retrying(|table| table.current.iter().try_for_each(|current| ledger.catch_up(current)).map(Some))?;
        self.ledger_version = self.table.version();
        Ok(())
    }
}

impl Context<'_> {
    fn note(&self, step: &Step) -> Note {
        let (run_id, recipe) = (Some(self.run_id.clone()), Some(self.recipe.name.clone()));
        Note { run_id, recipe, step: Some(step.name.clone()), ..Note::of(step.kind) }
    }
}

impl Session<'_> {
    fn run_steps(&mut self, selected: &[usize], report: &mut Report) -> Result<()> {
        let context = self.context;
        if selected.iter().any(|&position| context.recipe.steps[position].load().is_some()) {
            self.target.catch_up()?;
            context.sources.check_keys(selected, &self.target.ledger)?;
            report.warnings.extend(context.sources.suspect_doubles(selected, &self.target.ledger));
        }
        for &position in selected {
            check_interrupt()?;
            let step = &context.recipe.steps[position];
            let mut step_report =
                StepReport { name: step.name.clone(), kind: step.kind.into(), ..StepReport::default() };
            let outcome = match &step.action {
                Action::Load(load) => self.load(position, load, &mut step_report),
                Action::Compact(options) => self.compact(step, *options, &mut step_report),
                Action::Cleanup(options) => self.cleanup(*options, &mut step_report),
                Action::Check(check) => self.check(check, &mut step_report),
                Action::Tag { tag, may_move } => self.tag(tag, *may_move, &mut step_report),
            };
            report.steps.push(step_report);
            outcome.map_err(|error| error.context(format_args!("step {}", step.name)))?;
        }
        Ok(())
    }
}
