//! The place where a table lives, and its files as files: how they are listed, written to last, and checked.
//!
//! Besides Lance's own files, a table has `side_files` of ours in `_ndkeep/`. Among them are the `spares`, and each
//! writer's `lease`.

pub mod checksums;
pub mod guard;
pub mod lease;
pub mod manifests;
pub mod newest_manifest;
mod side_files;
pub mod spares;
pub mod tags;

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

use super::layout::records::{Record, Records};
use crate::error::{Error, Result};
use crate::runtime::block_on;
use crate::storage::{self, Medium, StorageOptions, disk_error, with_retries};

const METADATA_CACHE_BYTES: usize = 64 << 20;

/// A connection to the place of a table, which need not exist yet.
pub struct Store {
    /// An absolute path or a URI.
    pub uri: String,
    pub(in crate::table) place: Place,
    pub(in crate::table) options: StorageOptions,
    pub(in crate::table) objects: Arc<ObjectStore>,
    pub(in crate::table) base: Path,
    pub(in crate::table) session: Arc<Session>,
    pub(in crate::table) parameters: ObjectStoreParams,
    /// The records of the files that this process has written, for the commit that brings each in.
    pub(in crate::table) new_records: Mutex<Records>,
    lease: OnceLock<Result<Lease>>,
}

/// Where a table is.
#[derive(PartialEq, Eq)]
pub enum Place {
    /// In this folder.
    Disk(PathBuf),
    ObjectStore,
}

/// How this process writes to a table.
pub enum Access<'a> {
    /// Under a private name in the lease's folder first, from where a file is synced and moved into place.
    Disk(&'a Lease),
    /// Straight to its place, since an object appears whole or not at all.
    ObjectStore,
}

impl Store {
    /// Connects to an absolute path or a URI, without looking at what is there.
    pub fn connect(uri: &str, options: &StorageOptions) -> Result<Arc<Self>> {
        let (objects, base) = storage::connect(uri, options)?;
        let place = match Medium::of(uri) {
            Medium::Disk => Place::Disk(uri.into()),
            Medium::ObjectStore => Place::ObjectStore,
            Medium::Web => return Err(storage::only_sources_on_the_web()),
        };
        Ok(Arc::new(Self {
            uri: uri.into(),
            place,
            options: options.clone(),
            objects,
            base,
            session: Arc::new(Session::new(0, METADATA_CACHE_BYTES, storage::REGISTRY.clone())),
            parameters: storage::parameters(uri, options),
            new_records: Mutex::default(),
            lease: OnceLock::new(),
        }))
    }

    /// Empties Lance's cache of the files that it has opened. For wide files it takes several times its limit.
    pub(in crate::table) fn forget_metadata(&self) {
        block_on(self.session.file_metadata_cache().clear());
    }

    /// The error for a command that needs a table where there is none.
    pub(in crate::table) fn no_table(&self) -> Error {
        Error::stopped(format!("there is no table at {}", self.uri)).hint("check the path and the mount")
    }

    /// Lets Lance open the table over this connection.
    pub(in crate::table) fn builder(&self) -> DatasetBuilder {
        DatasetBuilder::from_uri(&self.uri)
            .with_store_params(self.parameters.clone())
            .with_session(self.session.clone())
    }

    /// Turns a path within the table into one within its store.
    pub(in crate::table) fn path(&self, relative: &str) -> Path {
        relative.split('/').fold(self.base.clone(), Path::join)
    }

    /// Marks this process as a writer from now on. Object stores have no locks, and so no leases.
    pub(in crate::table) fn begin_writing(&self) -> Result<Access<'_>> {
        match &self.place {
            Place::Disk(table) => match self.lease.get_or_init(|| Lease::take(table)) {
                Ok(lease) => Ok(Access::Disk(lease)),
                Err(error) => Err(error.clone()),
            },
            Place::ObjectStore => Ok(Access::ObjectStore),
        }
    }

    /// Keeps the record of a file that has just been written, for the manifest that will refer to it.
    pub(in crate::table) fn add_record(&self, path: String, record: Record) {
        self.new_records.lock().expect("not poisoned").insert(path, record);
    }

    /// The files in a folder of the table, and in all folders below it.
    pub(in crate::table) fn list(&self, folder: &str) -> Result<Vec<ObjectMeta>> {
        Ok(block_on(self.objects.inner.list(Some(&self.path(folder))).try_collect())?)
    }

    /// The files in a folder of the table, without those in the folders below it.
    pub(in crate::table) fn list_children(&self, folder: &str) -> Result<Vec<ObjectMeta>> {
        Ok(block_on(self.objects.inner.list_with_delimiter(Some(&self.path(folder))))?.objects)
    }

    /// Reads a whole file, or gives `None` if it is not there.
    pub(in crate::table) async fn fetch(&self, path: &Path) -> Result<Option<Bytes>> {
        match with_retries(|| async { self.objects.inner.get(path).await?.bytes().await }).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    /// Makes a file appear whole, and survive a power cut. Returns false if it is to be created and exists.
    pub(in crate::table) fn write_durably(&self, relative: &str, content: Bytes, mode: PutMode) -> Result<bool> {
        match self.begin_writing()? {
            Access::Disk(lease) => write_to_disk(lease, relative, &content, mode),
            Access::ObjectStore => {
                match block_on(self.objects.inner.put_opts(&self.path(relative), content.into(), mode.into())) {
                    Ok(_) => Ok(true),
                    Err(object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. }) => {
                        Ok(false)
                    }
                    Err(error) => Err(error.into()),
                }
            }
        }
    }

    /// Makes a file of the table, or the names in one of its folders, survive a power cut.
    pub(in crate::table) fn sync(&self, relative: &str) -> Result<()> {
        match &self.place {
            Place::Disk(table) => sync(&table.join(relative)),
            Place::ObjectStore => Ok(()),
        }
    }

    /// Whether the table's disk has no room even for an empty file.
    pub(in crate::table) fn is_full(&self) -> bool {
        use std::io::ErrorKind::{QuotaExceeded, StorageFull};
        match &self.place {
            Place::Disk(table) => {
                tempfile::tempdir_in(table).is_err_and(|error| matches!(error.kind(), StorageFull | QuotaExceeded))
            }
            Place::ObjectStore => false,
        }
    }

    /// Removes a file. One that is gone already is no error.
    pub(in crate::table) fn remove(&self, path: &Path) -> Result<()> {
        match block_on(self.objects.inner.delete(path)) {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Removes a data or deletion file that no version has referred to, and its spare.
    pub(in crate::table) fn remove_unused(&self, path: &str) -> Result<()> {
        self.remove(&self.path(path))?;
        self.remove_side_file(&spares::name_for(path))
    }
}

fn write_to_disk(lease: &Lease, relative: &str, content: &[u8], mode: PutMode) -> Result<bool> {
    let target = lease.table.join(relative);
    let write = || -> std::io::Result<()> {
        let draft = lease.write_draft(&target, content)?;
        draft.as_file().sync_all()?;
        match mode {
            // A hard link never replaces a file.
            PutMode::Create => std::fs::hard_link(draft.path(), &target)?,
            _ => drop(draft.persist(&target)?),
        }
        Ok(())
    };
    match write() {
        Ok(()) => {}
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => return Ok(false),
        Err(error) => return Err(disk_error(&target, error)),
    }
    for folder in target.ancestors().skip(1).take_while(|folder| folder.starts_with(&lease.table)) {
        sync(folder)?;
    }
    Ok(true)
}

/// Makes a file, or the names in a folder, survive a power cut. Lance never does.
pub fn sync(path: &std::path::Path) -> Result<()> {
    std::fs::File::open(path).and_then(|file| file.sync_all()).map_err(|error| disk_error(path, error))
}
