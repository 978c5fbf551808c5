//! Frees old versions. A removed version cannot be restored, and whoever still reads it fails, so the margin counts
//! from the moment that it was superseded.
//!
//! Manifests go first, here, and their files after them in `sweep`, which asks `usage` what is still needed. So a kill
//! never leaves a version without its files. Lance's own cleanup goes the other way round, and does not know of our
//! claims.

mod sweep;
mod usage;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};
use ndkeep_decode::warning::Warning;
use object_store::ObjectMeta;
use object_store::path::Path;
use serde::{Deserialize, Serialize};
use sweep::{Leftovers, Removals, Sweep};
use usage::{Files, Usage};

use super::claims::{Claim, FREEING_TIME};
use crate::error::{Error, Result};
use crate::runtime::{block_on, check_interrupt, stage};
use crate::table::read::snapshot::Snapshot;
use crate::table::store::lease::Lease;
use crate::table::store::manifests::VERSIONS;
use crate::table::store::{Place, Store};
use crate::table::write::handle::Table;

const MANIFESTS_AT_ONCE: usize = 64;

/// Which versions a cleanup frees.
#[derive(Clone, Copy, Debug)]
pub struct CleanupOptions {
    /// How long ago a version must have been superseded.
    pub older_than: Duration,
    /// How many of the newest versions stay in any case.
    pub keep_versions: u64,
}

impl Default for CleanupOptions {
    fn default() -> Self {
        Self { older_than: Duration::from_secs(7 * 86_400), keep_versions: 1 }
    }
}

/// The figures of a cleanup, as a report has them.
#[derive(Debug, Serialize, Deserialize)]
pub struct Freed {
    pub versions_removed: u64,
    pub bytes_freed: u64,
}

/// What a cleanup has done, or would do.
pub struct Cleaned {
    pub freed: Freed,
    /// Says why no file was freed.
    pub warning: Option<Warning>,
    /// Says which files could not be removed. The others have been.
    pub failure: Option<Error>,
}

/// A version's number and manifest.
type Version = (u64, ObjectMeta);

/// The versions that may go. Which files go with them is found only when they are gone, as others may commit meanwhile.
pub struct CleanupPlan {
    store: Arc<Store>,
    current: Option<Snapshot>,
    /// Oldest first.
    expired: Vec<Version>,
    /// All files that those versions use.
    their_files: Files,
    usage: Usage,
    sweep: Sweep,
}

impl Table {
    /// Finds the versions that are old enough, and that no tag, branch or writer needs.
    pub fn plan_cleanup(&mut self, options: CleanupOptions) -> Result<CleanupPlan> {
        // The dead are known before any version is read, so that none of their commits is missed.
        let dead_writers = match &self.store.place {
            Place::Disk(table) => Lease::of_dead_writers(table),
            Place::ObjectStore => Vec::new(),
        };
        self.refresh()?;
        let sweep = Sweep::new(&self.store, dead_writers)?;
        let mut usage = Usage::new(&self.store);
        let mut expired = Vec::new();
        if let Some(current) = &self.current {
            expired = expired_versions(current, options, &mut usage)?;
            spare_needed(current, &mut expired, &sweep.dead_writers)?;
        }
        let their_files = expired.iter().flat_map(|(_, manifest)| usage.files_of(manifest)).cloned().collect();
        Ok(CleanupPlan { store: self.store.clone(), current: self.current.clone(), expired, their_files, usage, sweep })
    }
}

impl CleanupPlan {
    /// Removes the versions, and then every file that is no longer needed.
    pub fn carry_out(mut self) -> Result<Cleaned> {
        let mut removals = Removals::new(&self.store);
        if let Some(current) = &self.current {
            stage("before-cleanup");
            if !self.expired.is_empty() {
                self.sweep.write_down(&self.their_files);
                let versions = std::mem::take(&mut self.expired);
                remove_manifests(current, versions, &self.sweep.dead_writers, &mut removals)?;
                stage("manifests-removed");
            }
        }
        let versions_removed = removals.count;
        let mut warning = None;
        match self.find_leftovers(&HashSet::new())? {
            Leftovers::Files(files) => self.sweep.remove(&files, &mut removals)?,
            Leftovers::Unknown(why) => warning = Some(why),
        }
        let freed = Freed { versions_removed, bytes_freed: removals.bytes };
        Ok(Cleaned { freed, warning, failure: removals.into_failure() })
    }

    /// Says what [`Self::carry_out`] would free, and removes nothing.
    pub fn estimate(mut self) -> Result<Cleaned> {
        let expired = std::mem::take(&mut self.expired);
        let mut bytes_freed = expired.iter().map(|(_, manifest)| manifest.size).sum();
        let mut warning = None;
        match self.find_leftovers(&expired.iter().map(|(_, manifest)| &manifest.location).collect())? {
            Leftovers::Files(files) => {
                bytes_freed += files.iter().chain(&self.sweep.aged_files()).map(|file| file.size).sum::<u64>()
            }
            Leftovers::Unknown(why) => warning = Some(why),
        }
        Ok(Cleaned { freed: Freed { versions_removed: expired.len() as u64, bytes_freed }, warning, failure: None })
    }

    /// The files that no version needs, leaving the versions with these manifests out of account.
    fn find_leftovers(&mut self, ignored: &HashSet<&Path>) -> Result<Leftovers> {
        self.sweep.release(std::mem::take(&mut self.their_files));
        let has_table = self.current.is_some() || !self.store.manifests()?.is_empty();
        let used = if has_table { Some(self.usage.used_now(ignored)?) } else { None };
        self.sweep.find_leftovers(used)
    }
}

/// The versions that were superseded long enough ago, oldest first.
fn expired_versions(current: &Snapshot, options: CleanupOptions, usage: &mut Usage) -> Result<Vec<Version>> {
    let margin = TimeDelta::from_std(options.older_than).ok();
    let cutoff = margin.and_then(|margin| Utc::now().checked_sub_signed(margin)).unwrap_or(DateTime::<Utc>::MIN_UTC);
    let mut versions = current.store.manifests()?;
    usage.read(versions.iter().map(|(_, manifest)| manifest))?;
    // Another cleanup may have removed some since they were listed.
    versions.retain(|(_, manifest)| usage.time_of(manifest).is_some());

    let removable = versions.len().saturating_sub(options.keep_versions as usize);
    let with_successors = versions.iter().zip(versions.iter().skip(1)).take(removable);
    let count = with_successors
        .take_while(|((version, _), (_, successor))| {
            *version < current.version() && usage.time_of(successor) <= Some(cutoff)
        })
        .count();
    versions.truncate(count);
    Ok(versions)
}

/// Takes out of `versions` those that are held by a writer, are tagged, or are the start of a branch.
fn spare_needed(current: &Snapshot, versions: &mut Vec<Version>, dead_writers: &[Lease]) -> Result<()> {
    if versions.is_empty() {
        return Ok(());
    }
    // A hold ends only when its tag is there, so holds are read first.
    let mut needed: HashSet<u64> = current.store.held_versions(dead_writers)?.into_iter().collect();
    needed.extend(current.store.tagged_versions()?);
    for branch in block_on(current.dataset.branches().list())?.values() {
        if branch.parent_branch.is_none() {
            needed.insert(branch.parent_version);
        }
    }
    versions.retain(|(version, _)| !needed.contains(version));
    Ok(())
}

/// Removes versions under a claim, and so spares any that has been tagged or held since the plan was made.
fn remove_manifests(
    current: &Snapshot,
    mut versions: Vec<Version>,
    dead_writers: &[Lease],
    removals: &mut Removals,
) -> Result<()> {
    let store = &current.store;
    // The lease lets others see at once if we are killed. A full disk must not keep us from freeing it.
    let _ = store.begin_writing();
    while let Some((last, _)) = versions.last() {
        let claimed = Instant::now();
        let _claim = match Claim::free_up_to(store, *last) {
            Err(_) if store.is_full() => None,
            claim => Some(claim?),
        };
        spare_needed(current, &mut versions, dead_writers)?;
        stage("versions-claimed");
        while !versions.is_empty() && claimed.elapsed() < FREEING_TIME {
            check_interrupt()?;
            let some: Vec<Version> = versions.drain(..versions.len().min(MANIFESTS_AT_ONCE)).collect();
            removals.remove(some.iter().map(|(_, manifest)| manifest));
        }
    }
    // After a power cut, a manifest must not come back without its files.
    store.sync(VERSIONS)
}
