//! The place where a table lives, and the files of our own that it keeps in `_ndkeep/`.

pub mod checksums;
pub mod guard;
pub mod lease;
pub mod manifests;
pub mod spares;
pub mod tags;

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use bytes::Bytes;
use futures::TryStreamExt;
use lance::dataset::builder::DatasetBuilder;
use lance::session::Session;
use lance_io::object_store::{ObjectStore, ObjectStoreParams};
use lease::Lease;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt, PutMode};

use crate::error::Result;
use crate::runtime::block_on;
use crate::sources::is_uri;
use crate::storage::{self, StorageOptions, disk_error, patiently};
use crate::table::layout::records::Records;

const METADATA_CACHE_BYTES: usize = 64 << 20;

pub struct Store {
    /// An absolute path or a URI.
    pub uri: String,
    pub(in crate::table) options: StorageOptions,
    pub(in crate::table) objects: Arc<ObjectStore>,
    pub(in crate::table) base: Path,
    pub(in crate::table) session: Arc<Session>,
    pub(in crate::table) parameters: ObjectStoreParams,
    /// The records of the files that this process has written, for the commit that brings each in.
    pub(in crate::table) new_records: Mutex<Records>,
    lease: OnceLock<Result<Lease>>,
}

impl Store {
    pub fn connect(uri: &str, options: &StorageOptions) -> Result<Arc<Self>> {
        let (objects, base) = storage::connect(uri, options)?;
        let session = Arc::new(Session::new(0, METADATA_CACHE_BYTES, storage::REGISTRY.clone()));
        let (parameters, options) = (storage::parameters(uri, options), options.clone());
        Ok(Arc::new(Self {
            uri: uri.into(),
            options,
            objects,
            base,
            session,
            parameters,
            new_records: Mutex::default(),
            lease: OnceLock::new(),
        }))
    }

    pub(in crate::table) fn builder(&self) -> DatasetBuilder {
        DatasetBuilder::from_uri(&self.uri)
            .with_store_params(self.parameters.clone())
            .with_session(self.session.clone())
    }

    /// The table's folder, unless it is in an object store.
    pub(in crate::table) fn folder(&self) -> Option<PathBuf> {
        (!is_uri(&self.uri)).then(|| PathBuf::from(&self.uri))
    }

    pub(in crate::table) fn path(&self, relative: &str) -> Path {
        relative.split('/').fold(self.base.clone(), Path::join)
    }

    /// Marks this process as a writer from now on. Object stores have no locks, and so no leases.
    pub(in crate::table) fn lease(&self) -> Result<Option<&Lease>> {
        let lease = self.folder().map(|folder| self.lease.get_or_init(|| Lease::take(&folder)).as_ref());
        lease.transpose().map_err(Clone::clone)
    }

    pub(in crate::table) fn list(&self, folder: &str) -> Result<Vec<ObjectMeta>> {
        Ok(block_on(self.objects.inner.list(Some(&self.path(folder))).try_collect())?)
    }

    /// The files in a folder, without those in the folders below it.
    pub(in crate::table) fn list_children(&self, folder: &str) -> Result<Vec<ObjectMeta>> {
        Ok(block_on(self.objects.inner.list_with_delimiter(Some(&self.path(folder))))?.objects)
    }

    /// `None` for a file that is not there.
    pub(in crate::table) async fn fetch(&self, path: &Path) -> Result<Option<Bytes>> {
        match patiently(|| async { self.objects.inner.get(path).await?.bytes().await }).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    /// Makes a file appear whole, and survive a power cut. Returns false if it is to be created and exists.
    pub(in crate::table) fn write_durably(&self, relative: &str, content: Bytes, mode: PutMode) -> Result<bool> {
        let Some((lease, table)) = self.lease()?.zip(self.folder()) else {
            return match block_on(self.objects.inner.put_opts(&self.path(relative), content.into(), mode.into())) {
                Err(object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. }) => Ok(false),
                written => Ok(written.map(|_| true)?),
            };
        };
        let target = table.join(relative);
        let written = draft_for(&target, &content, lease).and_then(|draft| {
            draft.as_file().sync_all()?;
            match mode {
                PutMode::Create => std::fs::hard_link(draft.path(), &target),
                _ => Ok(draft.persist(&target).map(drop)?),
            }
        });
        match written {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => return Ok(false),
            written => written.map_err(|error| disk_error(&target, error))?,
        }
        target.ancestors().skip(1).take_while(|folder| folder.starts_with(&table)).try_for_each(sync)?;
        Ok(true)
    }

    /// Makes a file of the table, or the names in one of its folders, survive a power cut.
    pub(in crate::table) fn sync(&self, relative: &str) -> Result<()> {
        self.folder().map_or(Ok(()), |table| sync(&table.join(relative)))
    }

    /// Whether the table's disk has no room even for an empty file.
    pub(in crate::table) fn is_full(&self) -> bool {
        use std::io::ErrorKind::{QuotaExceeded, StorageFull};
        let trial = self.folder().map(tempfile::tempdir_in);
        trial.is_some_and(|trial| trial.is_err_and(|error| matches!(error.kind(), StorageFull | QuotaExceeded)))
    }

    /// A file that is gone already is fine.
    pub(in crate::table) fn remove(&self, path: &Path) -> Result<()> {
        match block_on(self.objects.inner.delete(path)) {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    pub fn read_own(&self, name: &str) -> Result<Option<Bytes>> {
        block_on(self.fetch(&self.path(&format!("_ndkeep/{name}"))))
    }

    pub fn write_own(&self, name: &str, content: impl Into<Bytes>) -> Result<()> {
        let (relative, content) = (format!("_ndkeep/{name}"), content.into());
        // What a killed writer leaves in its own folder is cleaned up.
        if let Some((Ok(lease), table)) = self.lease.get().zip(self.folder()) {
            let target = table.join(relative);
            let written = draft_for(&target, &content, lease).and_then(|draft| Ok(draft.persist(&target)?));
            return written.map(drop).map_err(|error| disk_error(&target, error));
        }
        block_on(self.objects.inner.put(&self.path(&relative), content.into()))?;
        Ok(())
    }

    /// Ends the content with its digest, for `read_own_checked`.
    pub fn write_own_checked(&self, name: &str, mut content: Vec<u8>) -> Result<()> {
        let digest = blake3::hash(&content);
        content.extend(digest.as_bytes());
        self.write_own(name, content)
    }

    /// For files that we can do without: `None` if it is missing, damaged or out of reach.
    pub fn read_own_checked(&self, name: &str) -> Option<Bytes> {
        let bytes = self.read_own(name).ok()??;
        let (content, digest) = bytes.split_last_chunk::<32>()?;
        (blake3::hash(content) == *digest).then(|| bytes.slice_ref(content))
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

/// Writes a file's content under a private name, and makes the folder that it is meant for.
pub fn draft_for(target: &std::path::Path, content: &[u8], lease: &Lease) -> std::io::Result<tempfile::NamedTempFile> {
    target.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    let shared = std::fs::Permissions::from_mode(0o666);
    let mut draft = tempfile::Builder::new().permissions(shared).tempfile_in(&lease.folder)?;
    draft.write_all(content)?;
    Ok(draft)
}

/// Makes a file, or the names in a folder, survive a power cut. Lance never does.
pub fn sync(path: &std::path::Path) -> Result<()> {
    std::fs::File::open(path).and_then(|file| file.sync_all()).map_err(|error| disk_error(path, error))
}
