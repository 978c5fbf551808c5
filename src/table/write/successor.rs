//! Puts a new manifest in place, sealed and synced, if it is the very next version.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use lance_io::object_store::ObjectStore;
use lance_table::format::{IndexMetadata, Manifest, Transaction};
use lance_table::io::commit::{
    CommitError, CommitHandler, ManifestLocation, ManifestNamingScheme, ManifestWriter, write_version_hint,
};
use object_store::PutMode;
use object_store::path::Path;

use crate::error::{Error, Result};
use crate::runtime::stage;
use crate::storage::disk_error;
use crate::table::layout::records;
use crate::table::store::manifests::VERSIONS;
use crate::table::store::{Store, draft_for, manifests, sync};

/// Refuses every version but one, so that Lance cannot rebase a commit onto work that we have not seen.
pub struct Successor {
    store: Arc<Store>,
    version: u64,
    manifest: OnceLock<Bytes>,
}

impl std::fmt::Debug for Successor {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "the commit of version {}", self.version)
    }
}

impl Successor {
    pub fn new(store: &Arc<Store>, version: u64) -> Result<Self> {
        store.lease()?;
        Ok(Self { store: store.clone(), version, manifest: OnceLock::new() })
    }

    /// What it has tried to put in place.
    pub fn manifest(&self) -> Option<Bytes> {
        self.manifest.get().cloned()
    }
}

#[async_trait::async_trait]
impl CommitHandler for Successor {
    fn is_version_not_found_definitive(&self) -> bool {
        true
    }

    /// A commit whose reply was lost counts when Lance finds it in the store. On a disk, the error was a failed sync.
    fn propagate_commit_error_after_success(&self) -> bool {
        self.store.folder().is_some()
    }

    async fn commit(
        &self,
        manifest: &mut Manifest,
        indices: Option<Vec<IndexMetadata>>,
        base: &Path,
        objects: &ObjectStore,
        _: ManifestWriter,
        naming_scheme: ManifestNamingScheme,
        transaction: Option<Transaction>,
    ) -> Result<ManifestLocation, CommitError> {
        if manifest.version != self.version {
            return Err(CommitError::CommitConflict);
        }
        records::update(manifest, &self.store.new_records.lock().expect("not poisoned"));
        let bytes = manifests::to_sealed_bytes(manifest, indices, transaction).await?;
        let _ = self.manifest.set(bytes.clone());
        let path = naming_scheme.manifest_path(base, self.version);
        let size = Some(bytes.len() as u64);
        let mut location =
            ManifestLocation { version: self.version, path, size, naming_scheme, e_tag: None, identity: None };

        let failed = |error: Error| CommitError::OtherError(lance::Error::io(error.message));
        let name = location.path.filename().unwrap_or_default();
        let draft = self.store.folder().map(|table| Draft::prepare(&self.store, table, name, &bytes, manifest));
        let draft = draft.transpose().map_err(failed)?;
        stage("manifest-written");
        // A cleanup may have freed this version's name again, so a free name alone proves nothing.
        if self.resolve_latest_location(base, objects).await.is_ok_and(|latest| latest.version >= self.version) {
            return Err(CommitError::CommitConflict);
        }
        if let Some(draft) = draft {
            let is_published = draft.publish().map_err(failed)?;
            return if is_published { Ok(location) } else { Err(CommitError::CommitConflict) };
        }
        match objects.inner.put_opts(&location.path, bytes.into(), PutMode::Create.into()).await {
            Ok(stored) => location.e_tag = stored.e_tag,
            Err(object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. }) => {
                return Err(CommitError::CommitConflict);
            }
            Err(error) => return Err(CommitError::OtherError(error.into())),
        }
        write_version_hint(objects, base, self.version).await;
        Ok(location)
    }
}

/// A manifest on a local disk, under a private name.
struct Draft {
    file: tempfile::NamedTempFile,
    versions: PathBuf,
    target: PathBuf,
}

impl Draft {
    /// Syncs the manifest, and the names of all that it refers to.
    fn prepare(store: &Store, table: PathBuf, name: &str, bytes: &[u8], manifest: &Manifest) -> Result<Self> {
        let lease = store.lease()?.expect("a table on a disk has one");
        let versions = table.join(VERSIONS);
        let target = versions.join(name);
        let file = draft_for(&target, bytes, lease).and_then(|file| file.as_file().sync_all().map(|()| file));
        let file = file.map_err(|error| disk_error(&table, error))?;
        let transaction = format!("_transactions/{}", manifest.transaction_file.as_deref().unwrap_or_default());
        let paths = [&transaction, "_transactions", "data", "."].map(|name| table.join(name));
        paths.iter().filter(|path| path.exists()).try_for_each(|path| sync(path))?;
        // The folder above need not be readable.
        let _ = sync(&table.join(".."));
        Ok(Self { file, versions, target })
    }

    /// A hard link appears whole or not at all, and never replaces a file.
    fn publish(self) -> Result<bool> {
        match std::fs::hard_link(self.file.path(), &self.target) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => return Ok(false),
            linked => linked.map_err(|error| disk_error(&self.versions, error))?,
        }
        stage("manifest-linked");
        sync(&self.versions).map(|()| true)
    }
}
