//! Keeps `cleanup` from freeing a version that is being tagged or restored, without a lock.
//!
//! Each side first writes a claim, and then looks for the other side's. So at least one of them sees the other,
//! and gives way. A claim is an empty file, which even a full disk takes, named `<writer>.<kind>-<version>`.

use std::sync::Arc;
use std::time::Duration;

use chrono::TimeDelta;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};

use crate::error::{Error, Result};
use crate::runtime::{block_on, stage};
use crate::table::store::lease::{Lease, WRITER_ID, WRITERS};
use crate::table::store::{Place, Store};

/// What a claim says, as its file's name spells it.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Kind {
    /// The writer needs this version.
    Holds,
    /// The writer may remove any untagged version up to this one.
    Frees,
}

/// For how long a cleanup acts on one claim, before it makes a new one.
pub const FREEING_TIME: Duration = Duration::from_secs(120);
/// After how long others take a cleanup's claim for that of a killed one.
const FREEING_TRUSTED: TimeDelta = TimeDelta::minutes(10);

/// A claim of ours, which is withdrawn when this is dropped.
pub struct Claim {
    store: Arc<Store>,
    path: Path,
}

struct FoundClaim {
    writer: String,
    version: u64,
    file: ObjectMeta,
}

impl Claim {
    fn write(store: &Arc<Store>, kind: Kind, version: u64) -> Result<Self> {
        let kind: &str = kind.into();
        let path = store.path(&format!("{WRITERS}/{}.{kind}-{version}", *WRITER_ID));
        block_on(store.objects.inner.put(&path, Vec::new().into()))?;
        Ok(Self { store: store.clone(), path })
    }

    /// Makes sure that no cleanup removes the version from now on. Whether it is still there is for the caller to see.
    pub fn hold(store: &Arc<Store>, version: u64) -> Result<Self> {
        store.begin_writing()?;
        let claim = Self::write(store, Kind::Holds, version)?;
        stage("version-claimed");
        let files = store.list_children(WRITERS)?;
        // The store's own clock, which need not agree with ours.
        let now = files.iter().find(|file| file.location == claim.path).map(|file| file.last_modified);
        let is_at_work = |cleanup: &FoundClaim| {
            let is_recent = now.is_none_or(|now| now - cleanup.file.last_modified < FREEING_TRUSTED);
            is_recent
                && match &store.place {
                    Place::Disk(table) => !Lease::is_dead(table, &cleanup.writer),
                    Place::ObjectStore => true,
                }
        };
        let is_threatened =
            claims_among(&files, Kind::Frees).any(|cleanup| cleanup.version >= version && is_at_work(&cleanup));
        if is_threatened && !store.tagged_versions()?.contains(&version) {
            return Err(Error::stopped(format!("a cleanup is freeing version {version} at this moment"))
                .hint("`ndkeep history` shows what it leaves; if it was killed, try again in 10 minutes"));
        }
        Ok(claim)
    }

    /// Announces that versions up to this one are about to go. `held_versions` then says which must not.
    pub fn free_up_to(store: &Arc<Store>, version: u64) -> Result<Self> {
        Self::write(store, Kind::Frees, version)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // What cannot be removed now is left to `cleanup`.
        let _ = self.store.remove(&self.path);
    }
}

fn claims_among(files: &[ObjectMeta], kind: Kind) -> impl Iterator<Item = FoundClaim> {
    let kind: &str = kind.into();
    files.iter().filter_map(move |file| {
        let (writer, claim) = file.location.filename()?.split_once('.')?;
        let version = claim.strip_prefix(kind)?.strip_prefix('-')?.parse().ok()?;
        Some(FoundClaim { writer: writer.into(), version, file: file.clone() })
    })
}

impl Store {
    /// The versions that writers hold, other than these dead ones.
    pub(in crate::table) fn held_versions(&self, dead: &[Lease]) -> Result<Vec<u64>> {
        let files = self.list_children(WRITERS)?;
        let held = claims_among(&files, Kind::Holds).filter(|claim| dead.iter().all(|lease| lease.id != claim.writer));
        Ok(held.map(|claim| claim.version).collect())
    }
}
