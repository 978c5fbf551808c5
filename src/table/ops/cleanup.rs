//! Frees old versions. A removed version cannot be restored, and whoever still reads it fails, so the margin counts
//! from the moment that it was superseded.
//!
//! Manifests go first and their files after them, so a kill never leaves a version without its files. Lance's own
//! cleanup goes the other way round, and does not know of our claims.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};
use ndkeep_decode::failure::Warning;
use object_store::ObjectMeta;
use serde::Serialize;

use super::claims::{Claim, FREEING_TIME};
use super::sweep::{Removals, Sweep};
use super::usage::{Files, Usage};
use crate::error::{Error, Result};
use crate::runtime::{block_on, check_interrupt, stage};
use crate::table::read::snapshot::Snapshot;
use crate::table::store::lease::Lease;
use crate::table::store::manifests::VERSIONS;
use crate::table::write::handle::Table;

const MANIFESTS_AT_ONCE: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct CleanupOptions {
    pub older_than: Duration,
    pub keep_versions: u64,
}

impl Default for CleanupOptions {
    fn default() -> Self {
        Self { older_than: Duration::from_secs(7 * 86_400), keep_versions: 1 }
    }
}

#[derive(Default, Serialize)]
pub struct Cleaned {
    pub versions_removed: u64,
    pub bytes_freed: u64,
    #[serde(skip)]
    pub warnings: Vec<Warning>,
    /// Says which files could not be removed. The others have been.
    #[serde(skip)]
    pub failure: Option<Error>,
}

/// A version's number and manifest.
type Version = (u64, ObjectMeta);

impl Table {
    /// With `rehearsing`, only counts.
    pub fn cleanup(&mut self, options: CleanupOptions, rehearsing: bool) -> Result<Cleaned> {
        // The dead are known before any version is read, so that none of their commits is missed.
        let dead = self.store.folder().map(|folder| Lease::of_the_dead(&folder)).unwrap_or_default();
        self.refresh()?;
        let mut usage = Usage::new(&self.store);
        let mut removals = Removals::new(&self.store, rehearsing);
        let mut sweep = Sweep::new(&self.store, &dead)?;
        let mut cleaned = Cleaned::default();
        let mut expired = Vec::new();
        if let Some(current) = &self.current {
            expired = current.expired_versions(options, &mut usage)?;
            current.drop_needed(&mut expired, &dead)?;
            let files: Files = expired.iter().flat_map(|(_, manifest)| usage.files_of(manifest)).cloned().collect();
            stage("before-cleanup");
            if rehearsing {
                removals.remove(expired.iter().map(|(_, manifest)| manifest));
            } else if !expired.is_empty() {
                sweep.announce(&files);
                current.remove_manifests(std::mem::take(&mut expired), &dead, &mut removals)?;
                stage("manifests-removed");
            }
            cleaned.versions_removed = removals.count;
            sweep.release(files);
        }
        let used = match self.current {
            None if self.store.manifests()?.is_empty() => None,
            _ => Some(usage.used_now(&expired.iter().map(|(_, manifest)| &manifest.location).collect())?),
        };
        cleaned.warnings = sweep.run(used, &mut removals)?;
        cleaned.bytes_freed = removals.bytes;
        cleaned.failure = removals.failure();
        Ok(cleaned)
    }
}

impl Snapshot {
    /// Those that are old enough, oldest first.
    fn expired_versions(&self, options: CleanupOptions, usage: &mut Usage) -> Result<Vec<Version>> {
        let margin = TimeDelta::from_std(options.older_than).ok();
        let cutoff = margin.and_then(|margin| Utc::now().checked_sub_signed(margin));
        let cutoff = cutoff.unwrap_or(DateTime::<Utc>::MIN_UTC);
        let mut versions = self.store.manifests()?;
        usage.read(versions.iter().map(|(_, manifest)| manifest))?;
        // Another cleanup may be at work.
        versions.retain(|(_, manifest)| usage.time_of(manifest).is_some());
        let removable = versions.len().saturating_sub(options.keep_versions as usize);
        let is_expired = |pair: &&[Version]| pair[0].0 < self.version() && usage.time_of(&pair[1].1) <= Some(cutoff);
        let count = versions.windows(2).take(removable).take_while(is_expired).count();
        versions.truncate(count);
        Ok(versions)
    }

    /// Takes out the versions that are held, tagged, or the start of a branch.
    fn drop_needed(&self, versions: &mut Vec<Version>, dead: &[Lease]) -> Result<()> {
        if versions.is_empty() {
            return Ok(());
        }
        // A hold ends only when its tag is there, so holds are read first.
        let mut needed: HashSet<u64> = self.store.held_versions(dead)?.into_iter().collect();
        needed.extend(self.store.tagged_versions()?);
        let branches = block_on(self.dataset.branches().list())?;
        needed.extend(
            branches.values().filter(|branch| branch.parent_branch.is_none()).map(|branch| branch.parent_version),
        );
        versions.retain(|(version, _)| !needed.contains(version));
        Ok(())
    }

    fn remove_manifests(&self, mut versions: Vec<Version>, dead: &[Lease], removals: &mut Removals) -> Result<()> {
        // The lease lets others see at once if we are killed. A full disk must not keep us from freeing it.
        let _ = self.store.lease();
        while let Some((last, _)) = versions.last() {
            let claimed = Instant::now();
            let _claim = match Claim::free_up_to(&self.store, *last) {
                Err(_) if self.store.is_full() => None,
                claim => Some(claim?),
            };
            self.drop_needed(&mut versions, dead)?;
            stage("versions-claimed");
            while !versions.is_empty() && claimed.elapsed() < FREEING_TIME {
                check_interrupt()?;
                let some: Vec<Version> = versions.drain(..versions.len().min(MANIFESTS_AT_ONCE)).collect();
                removals.remove(some.iter().map(|(_, manifest)| manifest));
            }
        }
        // After a power cut, a manifest must not come back without its files.
        self.store.sync(VERSIONS)
    }
}
