//! A table that may not exist yet, at the newest version that we have seen.

use std::sync::Arc;
use std::time::Duration;

use crate::error::{Error, ErrorKind, Result};
use crate::runtime::{block_on, check_interrupt};
use crate::table::read::snapshot::Snapshot;
use crate::table::store::Store;

const MAX_ATTEMPTS: u32 = 1000;
const MAX_PAUSE: Duration = Duration::from_secs(5);

pub struct Table {
    pub store: Arc<Store>,
    pub current: Option<Snapshot>,
    /// Versions made through this handle.
    pub commits: u64,
    /// Attempts that lost a race.
    pub retries: u64,
}

impl Table {
    /// As if there were no table yet.
    pub fn unopened(store: Arc<Store>) -> Self {
        Self { store, current: None, commits: 0, retries: 0 }
    }

    /// Opens a table to change it.
    pub fn open(store: Arc<Store>) -> Result<Self> {
        let spare_version = store.spare_manifest()?.map(|spare| spare.manifest.version);
        let mut table = Self::unopened(store);
        table.refresh()?;
        // A table that has lost its newest manifest reads as the version before. A commit would make that final.
        if spare_version > table.version()
            && let Some(bad) = table.store.bad_newest_manifest()?
        {
            return Err(Error::from(bad).context(&table.store.uri));
        }
        Ok(table)
    }

    pub fn version(&self) -> Option<u64> {
        self.current.as_ref().map(Snapshot::version)
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        self.current.clone().ok_or_else(|| self.store.no_table())
    }

    pub fn refresh(&mut self) -> Result<()> {
        if let Some(current) = &self.current
            && block_on(current.dataset.latest_version_id()).is_ok_and(|latest| latest == current.version())
        {
            return Ok(());
        }
        self.current = match self.current {
            Some(_) => Some(Snapshot::newest(&self.store)?),
            None => Snapshot::newest_if_any(&self.store)?,
        };
        Ok(())
    }

    /// Calls `attempt` on the newest version until it gives a result. `None` means that it lost a race.
    pub fn retrying<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<Option<T>>) -> Result<T> {
        for round in 0..MAX_ATTEMPTS {
            self.refresh()?;
            let started = std::time::Instant::now();
            match attempt(self) {
                Ok(Some(result)) => return Ok(result),
                Ok(None) => self.retries += 1,
                Err(error) if error.kind == ErrorKind::Stopped && self.was_cleaned_up() => {}
                Err(error) => return Err(error),
            }
            // Waiting a random multiple of an attempt's length spreads the writers out.
            let slot = started.elapsed().clamp(Duration::from_millis(2), Duration::from_millis(500));
            let share = uuid::Uuid::new_v4().as_bytes()[0] as f64 / 255.0;
            std::thread::sleep((slot * (1 << round.min(5))).min(MAX_PAUSE).mul_f64(share));
            check_interrupt()?;
        }
        Err(Error::stopped(format!("other writers came first {MAX_ATTEMPTS} times")).hint("run fewer writers at once"))
    }

    fn was_cleaned_up(&self) -> bool {
        let exists =
            |current: &Snapshot| block_on(self.store.objects.exists(&current.dataset.manifest_location().path));
        self.current.as_ref().is_some_and(|current| exists(current).is_ok_and(|exists| !exists))
    }
}
