//! The part of `sync` that removes the datasets whose files are gone, and the brake on it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ndkeep_decode::warning::{Warning, WarningKind};

use crate::error::{Error, Result};
use crate::log::Phase;
use crate::recipe::{Load, Step};
use crate::report::{FileReport, StepReport};
use crate::run::listing::whereabouts::{Doubt, Whereabouts};
use crate::run::session::{Context, Session};
use crate::table::{Address, Ledger, Source};

const NAMED_FOLDERS: usize = 10;

/// Removes what one `sync` step has lost, after its last round.
pub struct Removal<'a> {
    context: &'a Context<'a>,
    step: &'a Step,
    load: &'a Load,
    /// The most datasets that may go without `--force`.
    limit: u64,
}

/// A dataset whose file the step would list, and does not.
struct Orphan {
    key: Box<str>,
    path: Box<str>,
    /// Why the file may still exist. Removing the dataset then takes `--force`.
    doubt: Option<Doubt>,
}

/// What is to become of this shard's orphans.
struct RemovalPlan {
    to_remove: Vec<Orphan>,
    to_keep: Vec<Orphan>,
}

impl<'a> Removal<'a> {
    /// Sets the brake by the datasets that the step mirrors before it has loaded anything.
    pub fn new(context: &'a Context<'a>, step: &'a Step, load: &'a Load, ledger: &Ledger) -> Self {
        let is_mirrored = |source: &&Source| load.covers(&source.path, &context.sources.archive);
        let mirrored = ledger.sources().filter(is_mirrored).count() as u64;
        let limit = match load.max_removed {
            Some(allowance) => allowance.of(mirrored),
            None => (mirrored / 10).clamp(10, 1000),
        };
        Self { context, step, load, limit }
    }

    /// Removes the datasets in one commit. After a lost race, it plans again.
    pub fn execute(&self, session: &mut Session, report: &mut StepReport) -> Result<()> {
        let _phase = Phase::start("removing the datasets whose files are gone");
        self.learn_moves(session);
        let ledger = &mut session.ledger;
        let plan = session.table.retrying(|table| {
            table.update_ledger(ledger)?;
            let plan = self.plan(ledger)?;
            let entries = plan.to_remove.iter().map(|orphan| &ledger.entries[&orphan.key]);
            let rows: Vec<Address> = entries.flat_map(|entry| &entry.rows).copied().collect();
            let note = self.context.note_for(self.step).with_counts([("removed", plan.to_remove.len())]);
            let attempt = table.remove_rows(&rows, &note)?;
            Ok(attempt.with_result(plan))
        })?;
        plan.record(report);
        Ok(())
    }

    /// Removes the datasets from the ledger alone.
    pub fn preview(&self, session: &mut Session, report: &mut StepReport) -> Result<()> {
        self.learn_moves(session);
        let plan = self.plan(&session.ledger)?;
        for orphan in &plan.to_remove {
            session.ledger.entries.remove(&orphan.key);
        }
        plan.record(report);
        Ok(())
    }

    /// The step has found digests by now, and those can show a move that has changed the files' times.
    fn learn_moves(&self, session: &Session) {
        self.context.sources.learn_moves(&session.ledger, &session.digests);
    }

    /// Fails if the brake holds.
    fn plan(&self, ledger: &Ledger) -> Result<RemovalPlan> {
        let options = self.context.options;
        let mut orphans = self.find_orphans(ledger);
        // The brake counts the orphans of all shards, so that each comes to the same verdict.
        if !options.force {
            self.apply_brake(&orphans)?;
        }
        orphans.retain(|orphan| options.owns(&orphan.key));
        let (to_remove, to_keep) = orphans.into_iter().partition(|orphan| options.force || orphan.doubt.is_none());
        Ok(RemovalPlan { to_remove, to_keep })
    }

    fn find_orphans(&self, ledger: &Ledger) -> Vec<Orphan> {
        let sources = &self.context.sources;
        sources.look_afresh();
        let mut orphans = Vec::new();
        for (key, entry) in &ledger.entries {
            let Some(source) = &entry.source else { continue };
            if sources.inventory.has_key(key) || ledger.hold_on(key).is_some() {
                continue;
            }
            // This looks for the file again, because another run may have stored one that came after our listing.
            let doubt = match sources.whereabouts(key, source, |path| self.load.covers(path, &sources.archive)) {
                Whereabouts::ThereOrUnwatched => continue,
                Whereabouts::Gone => None,
                Whereabouts::Doubtful(doubt) => Some(doubt),
            };
            orphans.push(Orphan { key: key.clone(), path: source.path.clone(), doubt });
        }
        orphans
    }

    fn apply_brake(&self, orphans: &[Orphan]) -> Result<()> {
        let has_files = self.context.sources.inventory.of(self.step).files.iter().any(|file| !file.is_excluded);
        // Another root's datasets stay in any case, so they do not count. But with no file at all, this root is
        // more likely the wrong one.
        let counts_for_brake = |orphan: &&Orphan| !has_files || matches!(orphan.doubt, None | Some(Doubt::Unreachable));
        let counted: Vec<&Orphan> = orphans.iter().filter(counts_for_brake).collect();
        let allowed = if has_files { self.limit } else { 0 };
        if counted.len() as u64 <= allowed {
            return Ok(());
        }
        let reason =
            if has_files { format!("`max_removed` allows {}", self.limit) } else { "no file matches at all".into() };
        let message = format!(
            "nothing was removed: the files of {} dataset(s) are gone ({}), and {reason}",
            counted.len(),
            count_by_folder(&counted)
        );
        Err(Error::stopped(message).hint("check the mount; if the files are meant to be gone, run with --force"))
    }
}

impl RemovalPlan {
    fn record(self, report: &mut StepReport) {
        let mut kept_paths: BTreeMap<Doubt, Vec<&str>> = BTreeMap::new();
        for orphan in &self.to_keep {
            let doubt = orphan.doubt.expect("only a doubt keeps an orphan");
            kept_paths.entry(doubt).or_default().push(&orphan.path);
        }
        for (doubt, paths) in kept_paths {
            let message = format!(
                "the files of {} dataset(s), such as {}, are not listed. They stay, because {}; --force removes them",
                paths.len(),
                paths.iter().min().expect("each doubt has a path"),
                doubt.reason()
            );
            report.warnings.push(Warning::new(WarningKind::NotKnownGone, message));
        }
        for orphan in self.to_remove {
            report.record(FileReport::of_removal(orphan.path, Some(orphan.key)));
        }
    }
}

/// As in "12 in 2025, 3 in 2026", with the largest count first.
fn count_by_folder(orphans: &[&Orphan]) -> String {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for orphan in orphans {
        let folder = orphan.path.rsplit_once('/').map_or(".", |(folder, _)| folder);
        *counts.entry(folder).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| Reverse(*count));
    let named = counts.iter().take(NAMED_FOLDERS);
    let mut places: Vec<String> = named.map(|(folder, count)| format!("{count} in {folder}")).collect();
    if counts.len() > NAMED_FOLDERS {
        places.push(format!("and more in {} other folders", counts.len() - NAMED_FOLDERS));
    }
    places.join(", ")
}
