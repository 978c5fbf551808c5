//! A table that may not exist yet, at the newest version that we have seen.

use std::sync::Arc;
use std::time::Duration;

use lance_table::io::commit::ManifestNamingScheme;
use object_store::path::Path;

use super::{Snapshot, Store};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::{block_on, check_interrupt};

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

    pub fn open(store: Arc<Store>) -> Result<Self> {
        let mut table = Self::unopened(store);
        table.refresh()?;
        Ok(table)
    }

    pub fn version(&self) -> Option<u64> {
        self.current.as_ref().map(Snapshot::version)
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        self.current.clone().ok_or_else(|| {
            Error::stopped(format!("there is no table at {}", self.store.uri)).hint("check the path and the mount")
        })
    }

    pub fn refresh(&mut self) -> Result<()> {
        if let Some(current) = &self.current
            && block_on(current.dataset.latest_version_id()).is_ok_and(|latest| latest == current.version())
        {
            return Ok(());
        }
        let mut loaded = block_on(self.store.builder().load());
        if let Err(error) = &loaded {
            let is_missing = matches!(error, lance::Error::DatasetNotFound { .. }) && self.current.is_none();
            match self.store.newest_manifest() {
                // Meanwhile the table may have appeared, or its newest version may have been superseded and freed.
                Ok(Some(_)) => loaded = block_on(self.store.builder().load()),
                newest if is_missing => return newest.map(drop),
                _ => {}
            }
        }
        let opened = match loaded {
            Ok(dataset) => Snapshot::new(dataset),
            Err(error) => Err(match self.store.torn_version() {
                Some((version, _)) if version > 1 => Error::stopped(format!(
                    "its newest version, {version}, is torn, as after a power cut"
                ))
                .hint(format!(
                    "`ndkeep restore TABLE {}` sets it aside; the next run does its work again",
                    version - 1
                )),
                Some(_) => Error::stopped("its only version is torn, as after a power cut")
                    .hint("remove the table and run again"),
                None => error.into(),
            }),
        };
        self.current = Some(opened.map_err(|error| error.context(&self.store.uri))?);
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

impl Store {
    fn newest_manifest(&self) -> Result<Option<(u64, Path)>> {
        let version = |name: &str| ManifestNamingScheme::detect_scheme(name)?.parse_version(name);
        let files = self.list("_versions")?.into_iter();
        Ok(files.filter_map(|file| Some((version(file.location.filename()?)?, file.location))).max())
    }

    /// The newest manifest, if it can be read and does not end as every manifest does.
    pub(super) fn torn_version(&self) -> Option<(u64, Path)> {
        use object_store::ObjectStoreExt;
        let (version, path) = self.newest_manifest().ok()??;
        let bytes = block_on(async { self.objects.inner.get(&path).await?.bytes().await }).ok()?;
        (!bytes.ends_with(b"LANC")).then_some((version, path))
    }
}
