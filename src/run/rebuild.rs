//! `--rebuild`: runs the recipe into a scratch table, and swaps that in if nothing would be lost.

use rustc_hash::FxHashSet;

use super::{Session, Target};
use crate::error::{Error, Result};
use crate::recipe::Action;
use crate::report::{Outcome, Report};
use crate::runtime::stage;
use crate::table::{Ledger, Note, Source, Writer};

const NAMED_KEYS: usize = 10;

impl Session<'_> {
    /// `tag` and `cleanup` concern the real table, so they wait for the swap.
    pub(super) fn rebuild(&mut self, report: &mut Report) -> Result<()> {
        let steps = &self.context.recipe.steps;
        let (after, before): (Vec<usize>, Vec<usize>) = (0..steps.len())
            .partition(|&position| matches!(steps[position].action, Action::Tag { .. } | Action::Cleanup(_)));
        self.target.catch_up()?;
        let scratch = Target::new(self.target.table.scratch()?, self.context);
        let mut real = std::mem::replace(&mut self.target, scratch);
        let outcome = self.run_steps(&before, report).and_then(|()| self.swap(&mut real, report));
        std::mem::replace(&mut self.target, real).table.discard();
        if outcome.is_err() {
            for step in &mut report.steps {
                step.files.retain(|file| !matches!(file.outcome, Outcome::Added | Outcome::Replaced));
                step.not_reached += std::mem::take(&mut step.counts.added) + std::mem::take(&mut step.counts.replaced);
            }
        }
        outcome.and_then(|()| self.run_steps(&after, report))
    }

    fn swap(&mut self, real: &mut Target, report: &Report) -> Result<()> {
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
        let lost = self.irrecoverable(&real.ledger, report);
        if !lost.is_empty() && !self.context.options.force {
            let names = lost[..lost.len().min(NAMED_KEYS)].join(", ");
            return Err(refusal(format!(
                "it would lose or revert {} dataset(s) that no source file holds any more, such as {names}",
                lost.len()
            ))
            .hint("put their files back, or run with --force"));
        }
        let (run_id, recipe) = (Some(report.run_id.clone()), Some(report.recipe.clone()));
        let note = Note { run_id, recipe, ..Note::of("rebuild") };
        if self.target.table.current.is_none() {
            Writer::afresh(&self.target.table, self.context.recipe.table.options)
                .overwrite(&mut self.target.table, &note)?;
        }
        stage("before-swap");
        real.table.swap_in(&mut self.target.table, &note)
    }

    /// The old rows whose content is in no file and not in the new table, unless a higher rank replaces them.
    fn irrecoverable(&self, old: &Ledger, report: &Report) -> Vec<String> {
        let files = report.steps.iter().flat_map(|step| &step.files);
        let failed: FxHashSet<&str> = files.filter(|file| file.error.is_some()).map(|file| &*file.path).collect();
        // A file that has broken since it was stored holds the row no more than a missing one.
        let has_broken = |source: &Source| {
            let mut listed = self.context.inventory.0.iter().filter_map(|step| step.at_path(&source.path));
            failed.contains(&*source.path)
                && !listed
                    .any(|now| now.file.fingerprint.as_ref().is_ok_and(|now| now.vouches_for(&source.fingerprint)))
        };
        let new = &self.target.ledger.entries;
        let kept: FxHashSet<[u8; 32]> =
            new.values().filter_map(|entry| Some(entry.source.as_ref()?.digest.0)).collect();
        let lost = old.entries.iter().filter(|(key, entry)| {
            entry.source.as_ref().is_none_or(|source| {
                let is_outranked =
                    new.get(*key).and_then(|entry| entry.source.as_ref()).is_some_and(|now| now.rank > source.rank);
                !kept.contains(&source.digest.0)
                    && !is_outranked
                    && (has_broken(source) || self.context.archive.is_gone(&source.path))
            })
        });
        let mut lost: Vec<String> =
            lost.map(|(key, _)| key.to_string()).chain(old.keyless.iter().map(ToString::to_string)).collect();
        lost.sort_unstable();
        lost
    }
}
