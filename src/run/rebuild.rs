//! `--rebuild`: runs the recipe into a scratch table, and swaps that in if nothing would be lost.

use ndkeep_decode::warning::{Warning, WarningKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::fix_counts::count_fixes;
use super::listing::whereabouts::{TakenFile, Whereabouts};
use super::options::PlanDepth;
use super::session::{Context, Session};
use crate::error::{Error, Result};
use crate::log::Phase;
use crate::recipe::{Step, StepKind};
use crate::report::{FileReport, Outcome, Report, StepReport};
use crate::runtime::stage;
use crate::sources::Digest;
use crate::table::{Entry, Ledger, Salvage, Source, Table, Writer};

const NAMED_KEYS: usize = 10;

/// Executes every step of the recipe. Those that concern the real table wait for the swap.
pub fn rebuild(session: &mut Session, report: &mut Report) -> Result<()> {
    let (after_swap, before_swap): (Vec<&Step>, Vec<&Step>) =
        session.context.recipe.steps.iter().partition(|step| waits_for_swap(step.kind()));
    // The table may be damaged, which is one reason to rebuild it.
    let old = Salvage::of(session.table.current.as_ref())?;

    let mut scratch = session.table.scratch()?;
    let mut building = Session::new(session.context, &mut scratch, session.pool, session.progress);
    let outcome = keep_held_rows(&mut building, session.table, &old)
        .and_then(|()| building.execute_steps(&before_swap, report))
        .and_then(|()| swap_if_safe(&mut building, session.table, &old, report));
    session.digests = building.digests;
    scratch.discard();

    if outcome.is_err() {
        report.steps.iter_mut().for_each(StepReport::forget_commits);
    }
    outcome?;
    session.execute_steps(&after_swap, report)
}

/// Says what [`rebuild`] would do.
pub fn preview(session: &mut Session, depth: PlanDepth, report: &mut Report) -> Result<()> {
    let Context { recipe, options, .. } = session.context;
    let (after_swap, before_swap): (Vec<&Step>, Vec<&Step>) =
        recipe.steps.iter().partition(|step| waits_for_swap(step.kind()));
    let old = Salvage::of(session.table.current.as_ref())?;

    let mut scratch = session.table.unwritten_scratch()?;
    let mut building = Session::new(session.context, &mut scratch, session.pool, session.progress);
    building.ledger.holds = old.ledger.holds_in_force();
    for (_, key, entry) in held_datasets(&old.ledger) {
        building.ledger.entries.insert(key.into(), Entry { rows: Vec::new(), ..entry.clone() });
    }
    let mut trial = building.start_trial(depth);
    building.preview_steps(&before_swap, &mut trial, report)?;
    let lost = losses_if_allowed(&mut building, &old, report)?;
    count_fixes(&mut building, &before_swap, super::knows_all_fixes(options, depth, report), report)?;
    report_removals(lost, report);
    session.preview_steps(&after_swap, &mut None, report)
}

/// Those that `undo` has put back, each with a ticket and its key.
fn held_datasets(ledger: &Ledger) -> Vec<(usize, &str, &Entry)> {
    let keys = ledger.holds.keys().filter(|key| ledger.hold_on(key).is_some());
    keys.enumerate().filter_map(|(ticket, key)| Some((ticket, &**key, ledger.entries.get(key)?))).collect()
}

/// Starts the scratch table with the holds, and with the rows that they keep. No file would give those.
fn keep_held_rows(building: &mut Session, real: &Table, old: &Salvage) -> Result<()> {
    let holds = old.ledger.holds_in_force();
    if holds.is_empty() {
        return Ok(());
    }
    let note = building.context.note("rebuild");
    let mut writer = Writer::afresh(building.table, &building.context.recipe.table.options.for_stored_rows());
    writer.copy_unchanged(&real.snapshot()?, &held_datasets(&old.ledger)).map_err(|error| {
        error.context("the rows on hold cannot be kept").hint("`ndkeep undo --release` lifts a hold")
    })?;
    // Nobody else writes to this table.
    let _ = writer.overwrite(building.table, &note)?;
    building.table.set_holds(&holds, &note).map(drop)
}

fn waits_for_swap(kind: StepKind) -> bool {
    match kind {
        StepKind::Tag | StepKind::Cleanup | StepKind::Export => true,
        StepKind::Ingest | StepKind::Correct | StepKind::Sync | StepKind::Compact | StepKind::Check => false,
    }
}

fn refusal(reason: String) -> Error {
    Error::stopped(format!("the rebuilt table was not swapped in, because {reason}"))
}

/// The datasets that the swap would lose. It fails if there is to be no swap.
fn losses_if_allowed(building: &mut Session, old: &Salvage, report: &mut Report) -> Result<Vec<FileReport>> {
    let context = building.context;
    refuse_unfinished_steps(report)?;
    building.update_ledger()?;
    let lost = find_losses(building, old, report);
    if !lost.is_empty() && !context.options.force {
        let names: Vec<&str> =
            lost.iter().take(NAMED_KEYS).map(|file| file.key.as_deref().unwrap_or(&file.path)).collect();
        let reason = format!(
            "it would lose or revert {} dataset(s) that no file of this recipe gives back, such as {}",
            lost.len(),
            names.join(", ")
        );
        return Err(refusal(reason).hint("put their files back and into the recipe, or run with --force"));
    }
    Ok(lost)
}

fn swap_if_safe(building: &mut Session, real: &mut Table, old: &Salvage, report: &mut Report) -> Result<()> {
    let _phase = Phase::start("swapping in the rebuilt table");
    let context = building.context;
    let lost = losses_if_allowed(building, old, report)?;
    let note = context.note("rebuild").with_counts([("removed", lost.len())]);
    if building.table.current.is_none() {
        // No file was stored, so there is no table to swap in yet. Nobody else writes to this one.
        let mut writer = Writer::afresh(building.table, &context.recipe.table.options);
        let _ = writer.overwrite(building.table, &note)?;
    }
    stage("before-swap");
    real.swap_in(building.table, &note)?;
    report_removals(lost, report);
    Ok(())
}

fn refuse_unfinished_steps(report: &Report) -> Result<()> {
    if let Some(step) = report.steps.iter().find(|step| step.has_too_many_failures()) {
        return Err(refusal(format!("{} file(s) failed in step {}", step.counts.failed, step.name))
            .hint("mend or exclude them, or raise `allowed_failures`"));
    }
    if let Some(step) = report.steps.iter().find(|step| step.counts.waiting > 0) {
        return Err(refusal(format!("{} file(s) are waiting in step {}", step.counts.waiting, step.name))
            .hint("run it again when they have arrived"));
    }
    Ok(())
}

/// The old datasets that the new table neither has nor has a successor of. Warns of those whose file has changed.
fn find_losses(building: &Session, old: &Salvage, report: &mut Report) -> Vec<FileReport> {
    let sources = &building.context.sources;
    sources.learn_moves(&old.ledger, &building.digests);
    let reported_files = report.steps.iter().flat_map(|step| &step.files);
    let failed_paths: FxHashSet<&str> =
        reported_files.filter(|file| file.outcome == Outcome::Failed).map(|file| &*file.path).collect();
    let mut new_files = count_new_files(&old.ledger, &building.ledger);

    let mut lost = Vec::new();
    let mut changed_keys = Vec::new();
    for (key, entry) in &old.ledger.entries {
        if old.ledger.hold_on(key).is_some() {
            continue;
        }
        let Some(source) = &entry.source else {
            // No file gives back what Python has written.
            lost.extend(entry.rows.iter().map(|_| FileReport::of_removal(key.clone(), Some(key.clone()))));
            continue;
        };
        let successor = building.ledger.source_of(key);
        if successor.is_some_and(|successor| successor.digest == source.digest || successor.rank > source.rank) {
            continue;
        }
        if has_read_own_file(building, source, &failed_paths)
            && (successor.is_some() || !sources.is_overwritten(key, source))
        {
            if successor.is_some() {
                changed_keys.push(&**key);
            }
            continue;
        }
        // A file that has left its place, and whose content is new at another, has been renamed.
        if let Some(count @ 1..) = new_files.get_mut(&source.digest)
            && sources.whereabouts(key, source, |_| true) != Whereabouts::ThereOrUnwatched
        {
            *count -= 1;
            continue;
        }
        lost.push(FileReport::of_removal(source.path.clone(), Some(key.clone())));
    }
    for row in old.ledger.keyless().chain(old.unnamed.iter().copied()) {
        lost.push(FileReport::of_removal(row.to_string().into(), None));
    }
    lost.sort_unstable_by(|left, right| left.path.cmp(&right.path));

    if let Some(example) = changed_keys.iter().min() {
        let count = changed_keys.len();
        let message = format!("the files of {count} dataset(s), such as {example}, have other content than was stored");
        report.warnings.push(Warning::new(WarningKind::Changed, message));
    }
    lost
}

/// Whether an old row's own file has had its turn, under the same key or a new one.
fn has_read_own_file(building: &Session, old: &Source, failed_paths: &FxHashSet<&str>) -> bool {
    let Context { recipe, sources, .. } = building.context;
    let has_had_turn = |taken: &TakenFile| {
        let is_key_stored = taken.file.key().is_some_and(|key| building.ledger.entries.contains_key(key));
        is_key_stored && !failed_paths.contains(taken.file.path())
    };
    sources.is_of_this_archive(old) && sources.takers_of_own_file(recipe, old).iter().any(has_had_turn)
}

/// How many of the new table's files have each digest, of those whose key and path the old table did not have.
fn count_new_files(old: &Ledger, new: &Ledger) -> FxHashMap<Digest, usize> {
    let old_paths: FxHashSet<&str> = old.sources().map(|source| &*source.path).collect();
    let mut counts = FxHashMap::default();
    for (key, entry) in &new.entries {
        if let Some(source) = &entry.source
            && !old.entries.contains_key(key)
            && !old_paths.contains(&*source.path)
        {
            *counts.entry(source.digest).or_default() += 1;
        }
    }
    counts
}

/// Counts the removed datasets with the last step that read files, or with one made up for them.
fn report_removals(removed: Vec<FileReport>, report: &mut Report) {
    if removed.is_empty() {
        return;
    }
    if !report.steps.iter().any(|step| step.kind.reads_files()) {
        report.steps.push(StepReport::new("rebuild", StepKind::Sync));
    }
    let step = report.steps.iter_mut().rfind(|step| step.kind.reads_files()).expect("there is one by now");
    for file in removed {
        step.record(file);
    }
    step.sort_files();
}
