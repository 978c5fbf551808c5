//! The part of `sync` that removes datasets whose files are gone, and the brake on it.

use std::collections::BTreeMap;

use super::{Context, Session, Target};
use crate::error::{Error, Result};
use crate::recipe::Load;
use crate::report::{FileReport, Outcome, StepReport};
use crate::table::{Address, Ledger};

const NAMED_FOLDERS: usize = 10;

struct Removal {
    key: Box<str>,
    path: Box<str>,
}

/// For all shards together, so that each comes to the same verdict on the brake.
fn candidates(context: &Context, load: &Load, ledger: &Ledger) -> Vec<Removal> {
    let Context { inventory, archive, .. } = context;
    let sourced = ledger.entries.iter().filter_map(|(key, entry)| Some((key, &entry.source.as_ref()?.path)));
    let unlisted = sourced
        .filter(|(key, path)| !inventory.has_key(key) && !inventory.has_path(path) && load.covers(path, archive));
    // Another run may have stored a file that came after our listing.
    unlisted
        .filter(|(_, path)| archive.is_gone(path))
        .map(|(key, path)| Removal { key: key.clone(), path: path.clone() })
        .collect()
}

fn brake(removals: &[Removal], limit: u64, any_file: bool) -> Result<()> {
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
    pub(super) fn count_covered(&self, load: &Load) -> u64 {
        let sources = self.target.ledger.entries.values().filter_map(|entry| entry.source.as_ref());
        sources.filter(|source| load.covers(&source.path, &self.context.archive)).count() as u64
    }

    pub(super) fn remove_gone(
        &mut self,
        position: usize,
        load: &Load,
        covered: u64,
        report: &mut StepReport,
    ) -> Result<()> {
        let (context, Target { table, ledger, rehearsal, .. }) = (self.context, &mut self.target);
        let limit = load.max_removed.map_or((covered / 10).clamp(10, 1000), |allowance| allowance.of(covered));
        let any_file = context.inventory.0[position].files.iter().any(|file| !file.is_excluded);
        let choose = |ledger: &Ledger| -> Result<Vec<Removal>> {
            let mut removals = candidates(context, load, ledger);
            if !context.options.force {
                brake(&removals, limit, any_file)?;
            }
            removals.retain(|removal| context.options.owns(&removal.key));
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
        for Removal { key, path } in removed {
            report.record(FileReport {
                path,
                key: Some(key),
                outcome: Outcome::Removed,
                warnings: Vec::new(),
                error: None,
            });
        }
        Ok(())
    }
}
