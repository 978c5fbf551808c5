//! `verify`: checks a table, compares it with its source files, and repairs it from them.
//!
//! The table checks itself, with [`Snapshot::verify`]. What needs a recipe is here.

pub(super) mod compare;
mod repair;

use std::sync::Arc;

use compare::{Pair, compare_pairs, files_without_row, no_row_problem};
use serde::Serialize;

use super::listing::Sources;
use super::progress::Progress;
use crate::error::Result;
use crate::recipe::Recipe;
use crate::table::{Ledger, Problem, Snapshot, Store};
use crate::workers::Pool;

/// What `verify` has found and done.
#[derive(Serialize)]
pub struct Verified {
    pub version: u64,
    pub datasets: usize,
    /// How many datasets were compared with their files, if any were to be.
    pub compared: Option<usize>,
    /// How many could not be, because the recipe does not list their own file.
    pub without_file: Option<usize>,
    pub files_without_checksum: usize,
    pub problems: Vec<Problem>,
    #[serde(flatten)]
    pub repair: Option<RepairSummary>,
}

/// What a repair has changed.
#[derive(Serialize)]
pub struct RepairSummary {
    /// A sentence for each thing that was mended without a source file.
    pub mended: Vec<String>,
    /// The keys of the datasets that were read again.
    pub repaired: Vec<String>,
    /// The damaged datasets that could not be, and are no longer in the table.
    pub removed: Vec<Problem>,
}

/// Checks the version with this number or tag, or else the newest. With a recipe, it also compares a sound table
/// with the recipe's files.
pub fn verify(
    store: &Arc<Store>,
    version: Option<&str>,
    recipe: Option<&Recipe>,
    pool: &mut Pool,
    progress: &mut dyn Progress,
) -> Result<Verified> {
    let snapshot = Snapshot::open(store, version)?;
    let findings = snapshot.verify()?;
    let mut verified = Verified {
        version: snapshot.version(),
        datasets: snapshot.count_rows()?,
        compared: None,
        without_file: None,
        files_without_checksum: findings.files_without_checksum,
        problems: findings.problems,
        repair: None,
    };
    if let Some(recipe) = recipe
        && verified.problems.is_empty()
    {
        compare_with_recipe(recipe, &snapshot, pool, progress, &mut verified)?;
    }
    if version.is_none() {
        verified.problems.extend(store.verify()?);
    }
    Ok(verified)
}

/// Reads again the datasets that are damaged or differ from their files, and then checks the version that results.
///
/// Without `force`, nothing is removed of which any bytes are left, unless its file has given it back.
pub fn repair(
    store: &Arc<Store>,
    recipe: &Recipe,
    force: bool,
    pool: &mut Pool,
    progress: &mut dyn Progress,
) -> Result<Verified> {
    let repaired = repair::repair_newest(store, recipe, force, pool, progress)?;
    let mut verified = verify(store, None, None, pool, progress).map_err(|error| error.context("after the repair"))?;
    verified.compared = Some(repaired.compared);
    verified.problems.extend(repaired.left);
    verified.repair = Some(repaired.summary);
    Ok(verified)
}

fn compare_with_recipe(
    recipe: &Recipe,
    snapshot: &Snapshot,
    pool: &mut Pool,
    progress: &mut dyn Progress,
    verified: &mut Verified,
) -> Result<()> {
    let sources = Sources::of_every_step(recipe, snapshot.store(), pool, progress)?;
    let ledger = Ledger::of(snapshot)?;
    // A dataset on hold differs from its file on purpose.
    let free = ledger.entries.iter().filter(|(key, _)| ledger.hold_on(key).is_none());
    let pairs: Vec<Pair> = free.filter_map(|(key, entry)| Pair::with_own_file(recipe, &sources, key, entry)).collect();
    compare_pairs(&pairs, snapshot, &sources.archive, pool, progress, |pair, likeness| {
        verified.problems.extend(likeness.as_problem(pair));
    })?;
    for (key, taken) in files_without_row(recipe, &sources, &ledger) {
        verified.problems.push(no_row_problem(key, taken.file));
    }
    verified.compared = Some(pairs.len());
    verified.without_file = Some(ledger.entries.len() - pairs.len() + ledger.keyless().count());
    Ok(())
}
