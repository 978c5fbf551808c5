//! The compare-and-swap: puts a new manifest in place, sealed and synced, if it is the very next version.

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
use crate::table::layout::holds::{self, Holds};
use crate::table::layout::records;
use crate::table::store::lease::Lease;
use crate::table::store::manifests::VERSIONS;
use crate::table::store::{Access, Place, Store, manifests, sync};

/// A commit handler for Lance that refuses every version but one. So Lance cannot rebase a commit onto work that we
/// have not seen.
pub struct Successor {
    store: Arc<Store>,
    version: u64,
    /// Without them, the version inherits its holds.
    holds: Option<Holds>,
    manifest: OnceLock<Bytes>,
}

impl std::fmt::Debug for Successor {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "the commit of version {}", self.version)
    }
}

impl Successor {
    /// A handler that accepts only this version.
    pub fn new(store: &Arc<Store>, version: u64, holds: Option<&Holds>) -> Result<Self> {
        store.begin_writing()?;
        Ok(Self { store: store.clone(), version, holds: holds.cloned(), manifest: OnceLock::new() })
    }

    /// The bytes that it has tried to put in place, for the spare.
    pub fn manifest(&self) -> Option<Bytes> {
        self.manifest.get().cloned()
    }
}

#[async_trait::async_trait]
impl CommitHandler for Successor {
    fn is_version_not_found_definitive(&self) -> bool {
        true
    }

    /// After an error, Lance may find that the version is there all the same. In an object store only the reply was
    /// lost, so that is a success. On a disk a sync has failed, so the error stands.
    fn propagate_commit_error_after_success(&self) -> bool {
        match self.store.place {
            Place::Disk(_) => true,
            Place::ObjectStore => false,
        }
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
        self.holds.iter().for_each(|holds| holds::write(manifest, holds));
        let bytes = manifests::to_sealed_bytes(manifest, indices, transaction).await?;
        let _ = self.manifest.set(bytes.clone());
        let path = naming_scheme.manifest_path(base, self.version);
        let size = Some(bytes.len() as u64);
        let mut location =
            ManifestLocation { version: self.version, path, size, naming_scheme, e_tag: None, identity: None };

        // What is slow on a disk comes first, so that little time passes between the check and the swap.
        let draft = match self.store.begin_writing().map_err(failed)? {
            Access::Disk(lease) => {
                let name = location.path.filename().unwrap_or_default();
                Some(Draft::prepare(lease, name, &bytes, manifest).map_err(failed)?)
            }
            Access::ObjectStore => None,
        };
        stage("manifest-written");
        // A cleanup may have freed this version's name again, so a free name alone proves nothing.
        if self.resolve_latest_location(base, objects).await.is_ok_and(|latest| latest.version >= self.version) {
            return Err(CommitError::CommitConflict);
        }
        match draft {
            Some(draft) => draft.link_into_place()?,
            None => {
                location.e_tag = put_if_absent(objects, &location.path, bytes).await?;
                write_version_hint(objects, base, self.version).await;
            }
        }
        Ok(location)
    }
}

fn failed(error: Error) -> CommitError {
    CommitError::OtherError(lance::Error::io(error.message))
}

/// The swap in an object store, which refuses the request if the object exists. Gives its ETag.
async fn put_if_absent(objects: &ObjectStore, path: &Path, bytes: Bytes) -> Result<Option<String>, CommitError> {
    match objects.inner.put_opts(path, bytes.into(), PutMode::Create.into()).await {
        Ok(stored) => Ok(stored.e_tag),
        Err(object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. }) => {
            Err(CommitError::CommitConflict)
        }
        Err(error) => Err(CommitError::OtherError(error.into())),
    }
}

/// A manifest on a local disk, under a private name.
struct Draft {
    file: tempfile::NamedTempFile,
    versions: PathBuf,
    target: PathBuf,
}

impl Draft {
    /// Writes and syncs the manifest, and syncs the names of all that it refers to.
    fn prepare(lease: &Lease, name: &str, bytes: &[u8], manifest: &Manifest) -> Result<Self> {
        let table = &lease.table;
        let versions = table.join(VERSIONS);
        let target = versions.join(name);
        let file = lease.write_draft(&target, bytes).map_err(|error| disk_error(table, error))?;
        file.as_file().sync_all().map_err(|error| disk_error(table, error))?;
        let transaction = format!("_transactions/{}", manifest.transaction_file.as_deref().unwrap_or_default());
        for path in [&transaction, "_transactions", "data", "."].map(|name| table.join(name)) {
            if path.exists() {
                sync(&path)?;
            }
        }
        // The folder above need not be readable.
        let _ = sync(&table.join(".."));
        Ok(Self { file, versions, target })
    }

    /// The swap on a disk: a hard link appears whole or not at all, and never replaces a file.
    fn link_into_place(self) -> Result<(), CommitError> {
        match std::fs::hard_link(self.file.path(), &self.target) {
            Ok(()) => {}
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => return Err(CommitError::CommitConflict),
            Err(error) => return Err(failed(disk_error(&self.versions, error))),
        }
        stage("manifest-linked");
        // xarray names a cube's Dask tasks after the time of the table's folder, so versions must differ in that.
        let table = self.versions.parent().map(std::fs::File::open);
        let _ = table.map(|folder| folder?.set_modified(std::time::SystemTime::now()));
        sync(&self.versions).map_err(failed)
    }
}
