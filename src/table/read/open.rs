//! Opens a version, and says why one cannot be opened.

use std::sync::Arc;

use lance::Dataset;
use lance::dataset::builder::DatasetBuilder;

use super::snapshot::Snapshot;
use crate::error::{Error, Result};
use crate::runtime::block_on;
use crate::table::store::guard::guarded;
use crate::table::store::manifests::Reading;
use crate::table::store::{Store, manifests};

/// The newest version can be superseded and freed between its listing and its reading.
const ATTEMPTS: usize = 5;

impl Store {
    /// Has Lance open a version, and then checks its manifest, which Lance does not.
    fn load(&self, builder: DatasetBuilder) -> lance::Result<Dataset> {
        let dataset = block_on(guarded(builder.load()))?;
        let location = dataset.manifest_location();
        let stored = block_on(self.fetch(&location.path)).map_err(|error| lance::Error::io(error.message))?;
        let is_sound = match stored {
            // A cleanup has freed it this very moment. Its readers will find that out.
            None => true,
            Some(bytes) if manifests::is_sealed(&bytes) => manifests::plain_damage(&bytes).is_none(),
            Some(bytes) => matches!(block_on(manifests::parse(bytes, Some(location.version))), Reading::Sound(_)),
        };
        if !is_sound {
            return Err(lance::Error::io("the manifest is damaged"));
        }
        Ok(dataset)
    }
}

impl Snapshot {
    /// Opens the version with this number or tag, or else the newest.
    pub fn open(store: &Arc<Store>, reference: Option<&str>) -> Result<Self> {
        match reference {
            Some(reference) => Self::at(store, store.version_named(reference)?),
            None => Self::newest(store),
        }
    }

    /// Opens the newest version, and fails if there is no table.
    pub(in crate::table) fn newest(store: &Arc<Store>) -> Result<Self> {
        Self::newest_if_any(store)?.ok_or_else(|| store.no_table())
    }

    /// Opens the newest version, or gives `None` if there is no table.
    pub(in crate::table) fn newest_if_any(store: &Arc<Store>) -> Result<Option<Self>> {
        let mut attempt = 1;
        let opened = loop {
            let error = match store.load(store.builder()) {
                Ok(dataset) => break Self::new(store, dataset).map(Some),
                Err(error) => error,
            };
            let is_absent = matches!(error, lance::Error::DatasetNotFound { .. }) || error.is_not_found();
            match store.bad_newest_manifest() {
                Ok(Some(bad)) => break Err(bad.into()),
                Ok(None) if is_absent && store.manifests()?.is_empty() => break Ok(None),
                Ok(None) if attempt < ATTEMPTS => attempt += 1,
                Err(unlistable) if is_absent => break Err(unlistable),
                _ => break Err(error.into()),
            }
        };
        opened.map_err(|error| error.context(&store.uri))
    }

    /// Opens the version with this number. No other version needs to be sound.
    pub(in crate::table) fn at(store: &Arc<Store>, version: u64) -> Result<Self> {
        let error = match store.load(store.builder().with_version(version)) {
            Ok(dataset) => return Self::new(store, dataset).map_err(|error| error.context(&store.uri)),
            Err(error) => error,
        };
        let manifests = store.manifests()?;
        let Some((newest, _)) = manifests.last() else { return Self::newest(store).and(Err(error.into())) };
        let file = manifests.iter().find(|(known, _)| *known == version).map(|(_, file)| file);
        let hint = "`ndkeep history` lists the versions";
        match file.map(|file| block_on(store.read_manifest(file))).transpose()? {
            Some(Reading::Sound(_)) => Err(error.into()),
            Some(Reading::Damaged(cause)) => Err(Error::stopped(format!("version {version} {cause}")).hint(hint)),
            Some(Reading::Gone) | None => {
                let cause = if (1..=*newest).contains(&version) { "has been cleaned up" } else { "does not exist" };
                Err(Error::usage(format!("version {version} {cause}")).hint(hint))
            }
        }
    }
}
