//! Runs a recipe, or says what running it would do.
//!
//! Both go the same way: open the table, list the files, and then make a plan for one step after the other.
//! [`run`] executes each plan, and [`plan`] only previews it.
//!
//! | Module | Its job |
//! |---|---|
//! | `session` | What the steps share, and the loop over them |
//! | `listing` | The files of every step, and what has become of the files that were stored earlier |
//! | `steps` | The `StepPlan` trait, and a file for each step that reads no files |
//! | `load` | The steps that do: `ingest`, `correct` and `sync` |
//! | `rebuild`, `done_list` | `--rebuild` and `--done-list` |
//! | `fix_counts` | How many datasets have each fix in the end |
//! | [`verify`], [`survey`], [`inspect`], [`undo`] | The other commands that read source files |

mod done_list;
mod fix_counts;
pub mod inspect;
mod listing;
mod load;
mod options;
mod progress;
mod rebuild;
mod session;
mod steps;
pub mod survey;
pub mod undo;
pub mod verify;

use std::ffi::OsString;
use std::time::Instant;

use fix_counts::count_fixes;
use ndkeep_decode::formats::check_format;
use ndkeep_decode::warning::{Warning, WarningKind};
pub use options::{Options, PlanDepth, Shard};
pub(crate) use progress::with_progress;
pub use progress::{Activity, Progress};
use session::{Context, Session};

use crate::error::Result;
use crate::log::Phase;
use crate::recipe::{Recipe, Step, StepKind};
use crate::report::{FileReport, Outcome, Report, StepResult};
use crate::runtime::despite_interrupt;
use crate::table::{Store, Table};
use crate::workers::Pool;

/// What a run gives back, however it has ended.
pub struct Finished {
    pub report: Report,
    /// The paths that can be deleted without loss, if they were asked for.
    pub done_list: Vec<OsString>,
}

/// Runs a recipe.
///
/// An error means that the command was wrong, and that nothing was touched. What stops a run is in its report.
pub fn run(recipe: &Recipe, options: &Options, progress: &mut dyn Progress) -> Result<Finished> {
    let steps = options.select_steps(recipe)?;
    let mut pool = start_pool(recipe, options)?;
    let started = Instant::now();
    let mut finished = Finished { report: Report::of_run(recipe), done_list: Vec::new() };
    let mut table = match open_table(recipe, options, &mut finished.report) {
        Ok(table) => table,
        Err(error) => {
            finished.report.conclude(Err(error), started.elapsed());
            return Ok(finished);
        }
    };

    let outcome =
        Context::new(recipe, options, &steps, &table, &finished.report, &mut pool, progress).and_then(|context| {
            let mut session = Session::new(&context, &mut table, &mut pool, progress);
            execute(&mut session, &steps, &mut finished)
        });

    let report = &mut finished.report;
    report.conclude(outcome, started.elapsed());
    report.version_after = table.version();
    report.commit_retries = table.retries;
    keep_report(report, &table);
    Ok(finished)
}

/// Says what [`run`] would do, and writes nothing. Errors are as there.
pub fn plan(recipe: &Recipe, options: &Options, depth: PlanDepth, progress: &mut dyn Progress) -> Result<Report> {
    let steps = options.select_steps(recipe)?;
    let mut pool = start_pool(recipe, options)?;
    let started = Instant::now();
    let mut report = Report::of_plan(recipe);

    let outcome = open_table(recipe, options, &mut report).and_then(|mut table| {
        let outcome = Context::new(recipe, options, &steps, &table, &report, &mut pool, progress).and_then(|context| {
            preview(&mut Session::new(&context, &mut table, &mut pool, progress), &steps, depth, &mut report)
        });
        report.version_after = table.version();
        outcome
    });

    report.conclude(outcome, started.elapsed());
    Ok(report)
}

/// Refuses a recipe whose `read.format` names no plugin.
pub fn check_formats(recipe: &Recipe, pool: &mut Pool) -> Result<()> {
    for (_, load) in recipe.loading_steps() {
        if let Some(format) = &load.read.shaping.format {
            check_format(format, &pool.plugins()?)?;
        }
    }
    Ok(())
}

fn start_pool(recipe: &Recipe, options: &Options) -> Result<Pool> {
    let mut pool = Pool::new(options.jobs, options.plugin_folders.clone());
    // A plugin that cannot be loaded must show now, and not in the middle of a step.
    if !options.plugin_folders.is_empty() {
        pool.plugins()?;
    }
    check_formats(recipe, &mut pool)?;
    Ok(pool)
}

fn open_table(recipe: &Recipe, options: &Options, report: &mut Report) -> Result<Table> {
    let _phase = Phase::start("opening the table");
    let store = Store::connect(&recipe.table.uri, &recipe.table.storage_options)?;
    // Damage is one reason to rebuild, so it must not keep a rebuild from starting.
    let (table, mended) =
        if options.rebuild { Table::open_mended(store, options.force)? } else { (Table::open(store)?, Vec::new()) };
    for mended in &mended {
        report.warnings.push(Warning::new(WarningKind::Damaged, mended.to_string()));
    }
    (report.version_before, report.version_after) = (table.version(), table.version());
    if !options.rebuild {
        table.check_format(&recipe.table.options)?;
    }
    if !recipe.table.create && mended.is_empty() {
        table.snapshot().map_err(|error| error.hint("check the mount, or set `table.create: true`"))?;
    }
    Ok(table)
}

fn preview<'a>(session: &mut Session<'a, '_>, steps: &[&'a Step], depth: PlanDepth, report: &mut Report) -> Result<()> {
    let options = session.context.options;
    if options.rebuild {
        return rebuild::preview(session, depth, report);
    }
    session.preview_steps(steps, &mut session.start_trial(depth), report)?;
    count_fixes(session, steps, knows_all_fixes(options, depth, report), report)
}

/// Whether a plan has seen every file that could get a fix.
fn knows_all_fixes(options: &Options, depth: PlanDepth, report: &Report) -> bool {
    let mut files = report.steps.iter().flat_map(|step| &step.files);
    let is_unread =
        |file: &FileReport| matches!(file.outcome, Outcome::Added | Outcome::Replaced) && file.reason.is_none();
    options.shard.is_none() && (depth == PlanDepth::ReadFiles || !files.any(is_unread))
}

/// Executes the steps, and then does what is due even if one of them has failed.
fn execute<'a>(session: &mut Session<'a, '_>, steps: &[&'a Step], finished: &mut Finished) -> Result<()> {
    let context = session.context;
    let report = &mut finished.report;
    let mut outcome =
        if context.options.rebuild { rebuild::rebuild(session, report) } else { session.execute_steps(steps, report) };

    // A run that a check has stopped has fixed its datasets all the same.
    let is_final = outcome.is_ok() && context.options.shard.is_none();
    outcome = outcome.and(count_fixes(session, steps, is_final, report));
    if session.table.current.is_some() {
        context.sources.inventory.save_contents(&session.table.store);
    }
    if context.options.wants_done_list {
        match despite_interrupt(|| done_list::done_list(session, &mut report.warnings)) {
            Ok(paths) => finished.done_list = paths,
            Err(error) => outcome = outcome.and(Err(error)),
        }
    }
    if steps.iter().any(|step| step.kind() == StepKind::Sync) {
        context.sources.roots.save_moves();
    }
    outcome
}

/// Stores the report beside the table, unless the run has neither changed nor failed anything.
fn keep_report(report: &mut Report, table: &Table) {
    let has_failed_file = report.steps.iter().any(|step| step.counts.failed > 0);
    let has_freed_versions = report
        .steps
        .iter()
        .any(|step| matches!(&step.result, StepResult::Cleanup(freed) if freed.versions_removed > 0));
    let has_stopped = report.error.is_some() && table.current.is_some();
    let has_failed_check = report.failed_checks().next().is_some() && table.current.is_some();
    let is_worth_keeping =
        table.commits > 0 || has_failed_file || has_failed_check || has_freed_versions || has_stopped;
    if is_worth_keeping && let Err(error) = report.keep(&table.store) {
        let message = format!("the report could not be kept beside the table: {error}");
        report.warnings.push(Warning::new(WarningKind::Report, message));
    }
}
