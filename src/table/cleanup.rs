//! Frees old versions and what killed writers left. A removed version cannot be restored, and whoever still
//! reads it fails, so the margin counts from the moment that it was superseded.

use std::collections::HashSet;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use lance::dataset::cleanup::CleanupPolicy;
use object_store::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::lease::{Lease, WRITER_ID, WRITERS};
use super::{Snapshot, Table};
use crate::error::Result;
use crate::runtime::{block_on, stage};

/// Our own folders, and how long a file stays in them. A week is also how long Lance trusts an unknown writer.
const AGED_FOLDERS: [(&str, i64); 4] =
    [("_ndkeep/reports", 90), ("_ndkeep/digests", 90), ("_ndkeep/torn", 90), (WRITERS, 7)];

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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cleaned {
    pub versions_removed: u64,
    pub bytes_freed: u64,
}

impl Table {
    /// With `rehearsing`, only counts.
    pub fn cleanup(&mut self, options: CleanupOptions, rehearsing: bool) -> Result<Cleaned> {
        let mut cleaned = Cleaned::default();
        // A file that vanishes meanwhile means that another cleanup is at work.
        for patience in (0..5).rev() {
            self.refresh()?;
            let Some(current) = self.current.clone() else { break };
            match remove_versions(&current, options, rehearsing) {
                Ok(removed) => cleaned = removed,
                Err(error) if patience > 0 && error.is_not_found() => continue,
                Err(error) => return Err(error.into()),
            }
            break;
        }
        let dead = self.store.folder().map(|folder| Lease::of_the_dead(&folder)).unwrap_or_default();
        let mut leftovers = self.leftovers(&dead)?;
        for (folder, days) in AGED_FOLDERS {
            let is_old = |file: &ObjectMeta| file.last_modified < Utc::now() - TimeDelta::days(days);
            let is_ours = |file: &ObjectMeta| file.location.as_ref().contains(&*WRITER_ID);
            // Another writer may remove its folder while it is listed.
            leftovers.extend(
                self.store.list(folder).unwrap_or_default().into_iter().filter(|file| is_old(file) && !is_ours(file)),
            );
        }
        cleaned.bytes_freed += leftovers.iter().map(|file| file.size).sum::<u64>();
        if !rehearsing {
            leftovers.iter().try_for_each(|file| self.store.remove(&file.location))?;
            dead.iter().for_each(Lease::remove);
        }
        Ok(cleaned)
    }

    /// The files of dead writers that no version refers to.
    fn leftovers(&mut self, dead: &[Lease]) -> Result<Vec<ObjectMeta>> {
        if dead.is_empty() {
            return Ok(Vec::new());
        }
        let mut files = self.store.list("data")?;
        files.retain(|file| {
            dead.iter().any(|lease| file.location.filename().is_some_and(|name| name.starts_with(&lease.id)))
        });
        // The versions are listed after the writers are known to be dead, so none of their commits is missed.
        self.refresh()?;
        if let Some(current) = &self.current {
            let used = self.used_files(current)?;
            files.retain(|file| {
                used.as_ref().zip(file.location.filename()).is_some_and(|(used, name)| !used.contains(name))
            });
        }
        for lease in dead {
            files.extend(self.store.list(&format!("{WRITERS}/{}", lease.id)).unwrap_or_default());
        }
        Ok(files)
    }

    /// `None` when a version went while they were read, as its files may live on in one that we did not see.
    fn used_files(&self, current: &Snapshot) -> Result<Option<HashSet<String>>> {
        let mut used = HashSet::new();
        for version in block_on(current.dataset.version_refs())? {
            let Ok(dataset) = block_on(current.dataset.checkout_version(version.version)) else { return Ok(None) };
            used.extend(dataset.iter_fragments().flat_map(|fragment| &fragment.files).map(|file| file.path.clone()));
        }
        Ok(Some(used))
    }
}

fn remove_versions(current: &Snapshot, options: CleanupOptions, rehearsing: bool) -> lance::Result<Cleaned> {
    let margin = TimeDelta::from_std(options.older_than).ok();
    let cutoff = margin.and_then(|margin| Utc::now().checked_sub_signed(margin)).unwrap_or(DateTime::<Utc>::MIN_UTC);
    let versions = block_on(current.dataset.versions())?;
    let removable = versions.len().saturating_sub(options.keep_versions as usize);
    let expired = versions.windows(2).take(removable).take_while(|pair| pair[1].timestamp <= cutoff);
    let before_version = Some(expired.last().map_or(0, |pair| pair[0].version + 1));
    let policy = CleanupPolicy { before_version, error_if_tagged_old_versions: false, ..Default::default() };
    stage("before-cleanup");
    let operation = current.dataset.cleanup(policy);
    let stats = if rehearsing { block_on(operation.explain())?.stats } else { block_on(operation.execute())? };
    Ok(Cleaned { versions_removed: stats.old_versions, bytes_freed: stats.bytes_removed })
}
