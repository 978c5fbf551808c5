//! Opens a folder, a zip or a remote prefix as a store of keys.

use std::sync::Arc;

use ndkeep_plugin::{Error, ErrorKind, Result, Source};
use zarrs::filesystem::FilesystemStore;
use zarrs::storage::{ListableStorageTraits, ReadableListableStorage, StorageError, StoreKey};
use zarrs_zip::ZipStorageAdapter;

use crate::remote::Remote;

const MARKS: [&str; 4] = ["zarr.json", ".zgroup", ".zarray", ".zmetadata"];

pub fn storage_error(error: StorageError) -> Error {
    match &error {
        StorageError::IOError(cause) => std::io::Error::new(cause.kind(), error.to_string()).into(),
        _ => Error::corrupt(error),
    }
}

pub fn is_zip(source: &Source) -> bool {
    source.head.starts_with(b"PK\x03\x04")
}

pub fn looks_like_zarr(source: &Source) -> bool {
    match &source.store {
        Some(store) => store.list().is_ok_and(|keys| keys.iter().any(|(key, _)| MARKS.contains(&key.as_str()))),
        // A zip that cannot be opened is taken too, so that the failure says what is wrong with it.
        None if is_zip(source) => !open(source).is_err_and(|error| error.kind == ErrorKind::Unsupported),
        None => source.head.is_empty() && MARKS.iter().any(|mark| source.path.join(mark).exists()),
    }
}

pub fn open(source: &Source) -> Result<ReadableListableStorage> {
    if let Some(store) = &source.store {
        return Ok(Arc::new(Remote::new(store.clone())?));
    }
    let folder =
        |path| FilesystemStore::new(path).map(Arc::new).map_err(|error| Error::new(ErrorKind::Unreadable, error));
    if source.path.is_dir() {
        return Ok(folder(source.path)?);
    }
    if !is_zip(source) {
        return Err(Error::unsupported("it is not a Zarr store"));
    }
    let file = folder(source.path)?;
    let zip = |inner: &str| {
        ZipStorageAdapter::new_with_path(file.clone(), StoreKey::root(), inner)
            .map_err(|error| Error::corrupt(format!("the zip cannot be opened, and may be cut short: {error}")))
    };
    let whole = zip("")?;
    let keys = whole.list().map_err(storage_error)?;
    let folders = keys.iter().filter_map(|key| MARKS.iter().find_map(|mark| key.as_str().strip_suffix(mark)));
    let mut roots: Vec<&str> =
        folders.filter(|folder| folder.is_empty() || folder.find('/') == Some(folder.len() - 1)).collect();
    roots.sort_unstable();
    roots.dedup();
    match roots[..] {
        ["", ..] => Ok(Arc::new(whole)),
        [only] => Ok(Arc::new(zip(only)?)),
        [] => Err(Error::unsupported("the zip holds no Zarr store")),
        _ => Err(Error::corrupt(format!("the zip holds several stores: {}", roots.join(", ")))),
    }
}
