//! A table that may not exist yet, at the newest version that we have seen.

use std::sync::Arc;
use std::time::Duration;

use crate::error::{Error, ErrorKind, Result};
use crate::runtime::{block_on, check_interrupt};
use crate::table::read::ledger::Ledger;
use crate::table::read::snapshot::Snapshot;
use crate::table::store::Store;

const MAX_ATTEMPTS: u32 = 1000;
const MAX_PAUSE: Duration = Duration::from_secs(5);

/// The handle through which a table is changed. Each commit must directly follow `current`.
pub struct Table {
    pub store: Arc<Store>,
    /// The newest version that this handle has seen, or `None` while there is no table.
    pub current: Option<Snapshot>,
    /// Versions made through this handle.
    pub commits: u64,
    /// Attempts that lost a race.
    pub retries: u64,
}

/// How one attempt to change a table has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "a lost race has changed no row"]
pub enum Attempt<T = ()> {
    Done(T),
    /// Another writer came first, and no row was changed.
    LostRace,
}

impl Attempt {
    /// Gives the attempt a result, if it is done.
    pub fn with_result<T>(self, result: T) -> Attempt<T> {
        match self {
            Self::Done(()) => Attempt::Done(result),
            Self::LostRace => Attempt::LostRace,
        }
    }
}

impl Table {
    /// A handle that acts as if there were no table yet.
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

    /// The number of `current`.
    pub fn version(&self) -> Option<u64> {
        self.current.as_ref().map(Snapshot::version)
    }

    /// The version that the handle is at. It fails if there is no table.
    pub fn snapshot(&self) -> Result<Snapshot> {
        self.current.clone().ok_or_else(|| self.store.no_table())
    }

    /// Moves on to the newest version, which another writer may have made.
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

    /// Brings a ledger to the version that the handle is at.
    pub fn update_ledger(&self, ledger: &mut Ledger) -> Result<()> {
        self.current.as_ref().map_or(Ok(()), |current| ledger.catch_up(current))
    }

    /// Calls `read` at the version that the handle is at or, if a cleanup frees that one meanwhile, at the newest.
    pub fn read_current<T>(&mut self, mut read: impl FnMut(&Self) -> Result<T>) -> Result<T> {
        match read(self) {
            Err(error) if self.is_due_to_cleanup(&error) => self.retrying(|table| read(table).map(Attempt::Done)),
            result => result,
        }
    }

    /// Calls `attempt` at the newest version, again and again until it is done.
    ///
    /// Each call must decide anew what to commit, since the table may have changed in any way.
    pub fn retrying<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<Attempt<T>>) -> Result<T> {
        for earlier_attempts in 0..MAX_ATTEMPTS {
            self.refresh()?;
            let started = std::time::Instant::now();
            let cause = match attempt(self) {
                Ok(Attempt::Done(result)) => return Ok(result),
                Ok(Attempt::LostRace) => {
                    self.retries += 1;
                    "another writer came first"
                }
                Err(error) if self.is_due_to_cleanup(&error) => "a cleanup has freed the version that was read",
                Err(error) => return Err(error),
            };
            let pause = pause_after(started.elapsed(), earlier_attempts);
            tracing::info!("{cause}; retrying in {:.3} s", pause.as_secs_f64());
            std::thread::sleep(pause);
            check_interrupt()?;
        }
        Err(Error::stopped(format!("other writers came first {MAX_ATTEMPTS} times")).hint("run fewer writers at once"))
    }

    /// Whether an error came because the version that the handle is at has been freed.
    fn is_due_to_cleanup(&self, error: &Error) -> bool {
        let Some(current) = self.current.as_ref().filter(|_| error.kind == ErrorKind::Stopped) else { return false };
        let exists = block_on(self.store.objects.exists(&current.dataset.manifest_location().path));
        matches!(exists, Ok(false))
    }
}

/// A random multiple of an attempt's length, which spreads the writers out.
fn pause_after(attempt: Duration, earlier_attempts: u32) -> Duration {
    let slot = attempt.clamp(Duration::from_millis(2), Duration::from_millis(500));
    let longest = (slot * (1 << earlier_attempts.min(5))).min(MAX_PAUSE);
    let random_share = f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 255.0;
    longest.mul_f64(random_share)
}
