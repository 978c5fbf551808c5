//! The part of `sync` that removes datasets whose files are gone, and the brake on it.

use std::collections::BTreeMap;

use ndkeep_decode::failure::Warning;

use crate::error::{Error, Result};
use crate::recipe::Load;
use crate::report::{FileReport, StepReport};
use crate::run::listing::whereabouts::{Doubt, Sources, Whereabouts};
use crate::run::{Session, Target};
use crate::table::{Address, Ledger};

const NAMED_FOLDERS: usize = 10;

struct Removal {
    key: Box<str>,
    path: Box<str>,
    /// Why it takes `--force`.
    doubt: Option<Doubt>,
}

/// For all shards together, so that each comes to the same verdict on the brake.
fn candidates(sources: &Sources, load: &Load, ledger: &Ledger) -> Vec<Removal> {
    let mut removals = Vec::new();
    for (key, entry) in &ledger.entries {
        let Some(source) = entry.source.as_ref().filter(|_| !sources.inventory.has_key(key)) else { continue };
        // This looks again, because another run may have stored a file that came after our listing.
        let doubt = match sources.whereabouts(source, |path| load.covers(path, &sources.archive)) {
            Whereabouts::NotGone => continue,
            Whereabouts::Gone => None,
            Whereabouts::Doubtful(doubt) => Some(doubt),
        };
        removals.push(Removal { key: key.clone(), path: source.path.clone(), doubt });
    }
    removals
}

fn doubt_warnings(kept: &[Removal]) -> Vec<Warning> {
    let mut paths: BTreeMap<Doubt, Vec<&str>> = BTreeMap::new();
    for removal in kept {
        removal.doubt.iter().for_each(|doubt| paths.entry(*doubt).or_default().push(&removal.path));
    }
    let warning = |(doubt, paths): (Doubt, Vec<&str>)| {
        let (count, example) = (paths.len(), paths.into_iter().min().unwrap_or_default());
        let message = format!(
            "the files of {count} dataset(s), such as {example}, are not listed. They stay, because {}; --force removes them",
            doubt.reason()
        );
        Warning::new("not_known_gone", message)
    };
    paths.into_iter().map(warning).collect()
}

fn brake(removals: &[Removal], limit: u64, any_file: bool) -> Result<()> {
    // Another root's rows stay in any case. But with no file at all, this root is more likely the wrong one.
    let is_of_other_root = |removal: &&Removal| removal.doubt.is_some_and(|doubt| doubt != Doubt::Unreachable);
    let removals: Vec<&Removal> = removals.iter().filter(|removal| !any_file || !is_of_other_root(removal)).collect();
    if removals.is_empty() || any_file && removals.len() as u64 <= limit {
        return Ok(());
    }
    let mut folders: BTreeMap<&str, usize> = BTreeMap::new();
    removals.iter().for_each(|removal| {
        *folders.entry(removal.path.rsplit_once('/').map_or(".", |(folder, _)| folder)).or_default() += 1
    });
    let mut folders: Vec<_> = folders.into_iter().collect();
    folders.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let mut places: Vec<String> =
        folders.iter().take(NAMED_FOLDERS).map(|(folder, count)| format!("{count} in {folder}")).collect();
    places.extend(
        (folders.len() > NAMED_FOLDERS).then(|| format!("and more in {} other folders", folders.len() - NAMED_FOLDERS)),
    );
    let reason = if any_file { format!("`max_removed` allows {limit}") } else { "no file matches at all".into() };
    let message = format!(
        "nothing was removed: the files of {} dataset(s) are gone ({}), and {reason}",
        removals.len(),
        places.join(", ")
    );
    Err(Error::stopped(message).hint("check the mount; if the files are meant to be gone, run with --force"))
}

impl Session<'_> {
    /// The datasets that a step mirrors.
    pub(in crate::run) fn count_covered(&self, load: &Load) -> u64 {
        let sources = self.target.ledger.entries.values().filter_map(|entry| entry.source.as_ref());
        sources.filter(|source| load.covers(&source.path, &self.context.sources.archive)).count() as u64
    }

    pub(in crate::run) fn remove_gone(
        &mut self,
        position: usize,
        load: &Load,
        covered: u64,
        report: &mut StepReport,
    ) -> Result<()> {
        // Now the digests can show a move that has changed the files' times.
        self.context.sources.learn_moves(&self.target.ledger, &self.digests);
        let (context, Target { table, ledger, rehearsal, .. }) = (self.context, &mut self.target);
        let limit = load.max_removed.map_or((covered / 10).clamp(10, 1000), |allowance| allowance.of(covered));
        let any_file = context.sources.inventory.0[position].files.iter().any(|file| !file.is_excluded);
        let mut kept = Vec::new();
        let mut choose = |ledger: &Ledger| -> Result<Vec<Removal>> {
            let mut removals = candidates(&context.sources, load, ledger);
            if !context.options.force {
                brake(&removals, limit, any_file)?;
            }
            removals.retain(|removal| context.options.owns(&removal.key));
            kept = removals.extract_if(.., |removal| removal.doubt.is_some() && !context.options.force).collect();
            Ok(removals)
        };
        let removed = if rehearsal.is_some() {
            let removals = choose(ledger)?;
            removals.iter().for_each(|removal| drop(ledger.entries.remove(&removal.key)));
            removals
        } else {
            table.retrying(|table| {
                table.current.iter().try_for_each(|current| ledger.catch_up(current))?;
                let removals = choose(ledger)?;
                let rows: Vec<Address> =
                    removals.iter().flat_map(|removal| &ledger.entries[&removal.key].rows).copied().collect();
                let note = context.note(&context.recipe.steps[position]).counting([("removed", removals.len())]);
                Ok((rows.is_empty() || table.remove_rows(&rows, &note)?).then_some(removals))
            })?
        };
        report.warnings.extend(doubt_warnings(&kept));
        for Removal { key, path, .. } in removed {
            report.record(FileReport::of_removal(path, Some(key)));
        }
        Ok(())
    }
}
