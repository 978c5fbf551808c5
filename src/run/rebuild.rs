//! `--rebuild`: runs the recipe into a scratch table, and swaps that in if nothing would be lost.

use ndkeep_decode::failure::Warning;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Session, Target};
use crate::error::{Error, Result};
use crate::recipe::Action;
use crate::report::{FileReport, Outcome, Report, StepReport};
use crate::run::listing::inventory::Listed;
use crate::run::listing::whereabouts::Whereabouts;
use crate::runtime::stage;
use crate::table::{Ledger, Note, Salvage, Source, Writer};

const NAMED_KEYS: usize = 10;

impl Session<'_> {
    /// `tag` and `cleanup` concern the real table, so they wait for the swap.
    pub(super) fn rebuild(&mut self, report: &mut Report) -> Result<()> {
        let steps = &self.context.recipe.steps;
        let (after, before): (Vec<usize>, Vec<usize>) = (0..steps.len())
            .partition(|&position| matches!(steps[position].action, Action::Tag { .. } | Action::Cleanup(_)));
        // The table may be damaged, which is one reason to rebuild it.
        let old = self.target.table.current.as_ref().map(Salvage::of).transpose()?.unwrap_or_default();
        let scratch = Target::new(self.target.table.scratch()?, self.context);
        let mut real = std::mem::replace(&mut self.target, scratch);
        let outcome = self.run_steps(&before, report).and_then(|()| self.swap(&mut real, &old, report));
        std::mem::replace(&mut self.target, real).table.discard();
        if outcome.is_err() {
            for step in &mut report.steps {
                step.files.retain(|file| !matches!(file.outcome, Outcome::Added | Outcome::Replaced));
                step.not_reached += std::mem::take(&mut step.counts.added) + std::mem::take(&mut step.counts.replaced);
            }
        }
        outcome.and_then(|()| self.run_steps(&after, report))
    }

    fn swap(&mut self, real: &mut Target, old: &Salvage, report: &mut Report) -> Result<()> {
        let refusal =
            |reason: String| Error::stopped(format!("the rebuilt table was not swapped in, because {reason}"));
        if let Some(step) = report.steps.iter().find(|step| step.counts.failed > step.allowed_failures) {
            return Err(refusal(format!("{} file(s) failed in step {}", step.counts.failed, step.name))
                .hint("mend or exclude them, or raise `allowed_failures`"));
        }
        if let Some(step) = report.steps.iter().find(|step| step.counts.waiting > 0) {
            return Err(refusal(format!("{} file(s) are waiting in step {}", step.counts.waiting, step.name))
                .hint("run it again when they have arrived"));
        }
        self.target.catch_up()?;
        let lost = self.losses(old, report);
        if !lost.is_empty() && !self.context.options.force {
            let names: Vec<&str> =
                lost.iter().take(NAMED_KEYS).map(|file| file.key.as_deref().unwrap_or(&file.path)).collect();
            let names = names.join(", ");
            return Err(refusal(format!(
                "it would lose or revert {} dataset(s) that no file of this recipe gives back, such as {names}",
                lost.len()
            ))
            .hint("put their files back and into the recipe, or run with --force"));
        }
        let (run_id, recipe) = (Some(report.run_id.clone()), Some(report.recipe.clone()));
        let note = Note { run_id, recipe, ..Note::of("rebuild").counting([("removed", lost.len())]) };
        if self.target.table.current.is_none() {
            Writer::afresh(&self.target.table, self.context.recipe.table.options)
                .overwrite(&mut self.target.table, &note)?;
        }
        stage("before-swap");
        real.table.swap_in(&mut self.target.table, &note)?;
        report_removals(lost, report);
        Ok(())
    }

    /// The old datasets that the new table neither has nor has a successor of.
    fn losses(&self, old: &Salvage, report: &mut Report) -> Vec<FileReport> {
        let sources = &self.context.sources;
        sources.learn_moves(&old.ledger, &self.digests);
        let files = report.steps.iter().flat_map(|step| &step.files);
        let failed: FxHashSet<&str> = files.filter(|file| file.error.is_some()).map(|file| &*file.path).collect();
        let mut newcomers = newcomers(&old.ledger, &self.target.ledger);
        let mut lost = Vec::new();
        let mut changed = Vec::new();
        for (key, entry) in &old.ledger.entries {
            let Some(source) = &entry.source else {
                lost.extend(entry.rows.iter().map(|_| FileReport::of_removal(key.clone(), Some(key.clone()))));
                continue;
            };
            let successor = self.target.ledger.entries.get(key).and_then(|entry| entry.source.as_ref());
            if successor.is_some_and(|successor| successor.digest == source.digest || successor.rank > source.rank) {
                continue;
            }
            if self.has_read_own_file(source, &failed) {
                changed.extend(successor.is_some().then_some(&**key));
                continue;
            }
            let has_left = || sources.whereabouts(source, |_| true) != Whereabouts::NotGone;
            match newcomers.get_mut(&source.digest.0).filter(|count| **count > 0 && has_left()) {
                // It has been renamed.
                Some(count) => *count -= 1,
                None => lost.push(FileReport::of_removal(source.path.clone(), Some(key.clone()))),
            }
        }
        if let Some(example) = changed.iter().min() {
            let message = format!(
                "the files of {} dataset(s), such as {example}, have other content than was stored",
                changed.len()
            );
            report.warnings.push(Warning::new("changed", message));
        }
        let unnamed = old.ledger.keyless().chain(old.unnamed.iter().copied());
        lost.extend(unnamed.map(|row| FileReport::of_removal(row.to_string().into(), None)));
        lost.sort_unstable_by(|left, right| left.path.cmp(&right.path));
        lost
    }

    /// Whether a row's own file has had its turn, under the same key or a new one.
    fn has_read_own_file(&self, old: &Source, failed_paths: &FxHashSet<&str>) -> bool {
        let sources = &self.context.sources;
        let is_stored = |listed: &Listed| listed.key().is_some_and(|key| self.target.ledger.entries.contains_key(key));
        sources.is_of_this_archive(old)
            && sources
                .own_file(old)
                .iter()
                .any(|(_, listed)| !failed_paths.contains(&*listed.file.path) && is_stored(listed))
    }
}

/// How many of the new table's files have each digest, of those whose key and path the old table did not have.
fn newcomers(old: &Ledger, new: &Ledger) -> FxHashMap<[u8; 32], usize> {
    let old_paths: FxHashSet<&str> =
        old.entries.values().filter_map(|entry| Some(&*entry.source.as_ref()?.path)).collect();
    let mut counts = FxHashMap::default();
    for (key, entry) in &new.entries {
        if let Some(source) = &entry.source
            && !old.entries.contains_key(key)
            && !old_paths.contains(&*source.path)
        {
            *counts.entry(source.digest.0).or_default() += 1;
        }
    }
    counts
}

/// They are counted with the last step that read files.
fn report_removals(removed: Vec<FileReport>, report: &mut Report) {
    if removed.is_empty() {
        return;
    }
    let position = report.steps.iter().rposition(StepReport::reads_files).unwrap_or_else(|| {
        report.steps.push(StepReport { name: "rebuild".into(), kind: "sync".into(), ..StepReport::default() });
        report.steps.len() - 1
    });
    let step = &mut report.steps[position];
    removed.into_iter().for_each(|file| step.record(file));
    step.files.sort_by(|left, right| left.path.cmp(&right.path));
}
