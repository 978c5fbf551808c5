//! The place where a table lives, and the files of our own that it keeps in `_ndkeep/`.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures::TryStreamExt;
use lance::dataset::builder::DatasetBuilder;
use lance::session::Session;
use lance_io::object_store::{ObjectStore, ObjectStoreParams};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};

use super::lease::Lease;
use crate::error::Result;
use crate::runtime::block_on;
use crate::sources::is_uri;
use crate::storage::{self, StorageOptions, disk_error};

const METADATA_CACHE_BYTES: usize = 64 << 20;

pub struct Store {
    /// An absolute path or a URI.
    pub uri: String,
    pub(super) options: StorageOptions,
    pub(super) objects: Arc<ObjectStore>,
    pub(super) base: Path,
    pub(super) session: Arc<Session>,
    pub(super) parameters: ObjectStoreParams,
    lease: OnceLock<Result<Lease>>,
}

impl Store {
    pub fn connect(uri: &str, options: &StorageOptions) -> Result<Arc<Self>> {
        let (objects, base) = storage::connect(uri, options)?;
        let session = Arc::new(Session::new(0, METADATA_CACHE_BYTES, storage::REGISTRY.clone()));
        let (parameters, options) = (storage::parameters(uri, options), options.clone());
        Ok(Arc::new(Self { uri: uri.into(), options, objects, base, session, parameters, lease: OnceLock::new() }))
    }

    pub(super) fn builder(&self) -> DatasetBuilder {
        DatasetBuilder::from_uri(&self.uri)
            .with_store_params(self.parameters.clone())
            .with_session(self.session.clone())
    }

    /// The table's folder, unless it is in an object store.
    pub(super) fn folder(&self) -> Option<PathBuf> {
        (!is_uri(&self.uri)).then(|| PathBuf::from(&self.uri))
    }

    pub(super) fn path(&self, relative: &str) -> Path {
        relative.split('/').fold(self.base.clone(), Path::join)
    }

    /// Marks this process as a writer from now on. Object stores have no locks, and so no leases.
    pub(super) fn lease(&self) -> Result<Option<&Lease>> {
        let lease = self.folder().map(|folder| self.lease.get_or_init(|| Lease::take(&folder)).as_ref());
        lease.transpose().map_err(Clone::clone)
    }

    pub(super) fn list(&self, folder: &str) -> Result<Vec<ObjectMeta>> {
        Ok(block_on(self.objects.inner.list(Some(&self.path(folder))).try_collect())?)
    }

    /// A file that is gone already is fine.
    pub(super) fn remove(&self, path: &Path) -> Result<()> {
        match block_on(self.objects.inner.delete(path)) {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    pub fn read_own(&self, name: &str) -> Result<Option<Bytes>> {
        match block_on(async { self.objects.inner.get(&self.path(&format!("_ndkeep/{name}"))).await?.bytes().await }) {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    pub fn write_own(&self, name: &str, content: Vec<u8>) -> Result<()> {
        block_on(self.objects.inner.put(&self.path(&format!("_ndkeep/{name}")), content.into()))?;
        Ok(())
    }

    /// The names in one of our folders, sorted.
    pub fn list_own(&self, folder: &str) -> Result<Vec<String>> {
        let files = self.list(&format!("_ndkeep/{folder}"))?;
        let mut names: Vec<String> =
            files.iter().filter_map(|file| file.location.filename().map(String::from)).collect();
        names.sort();
        Ok(names)
    }
}

/// Makes a file, or the names in a folder, survive a power cut. Lance never does.
pub fn sync(path: &std::path::Path) -> Result<()> {
    std::fs::File::open(path).and_then(|file| file.sync_all()).map_err(|error| disk_error(path, error))
}
