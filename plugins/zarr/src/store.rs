//! Opens a folder, a zip or a remote prefix as a store of keys.

use std::sync::Arc;

use ndkeep_plugin::{Error, ErrorKind, Result, Source};
use zarrs::filesystem::FilesystemStore;
use zarrs::storage::{ReadableListableStorage, StorageError};

use crate::listed::Listed;
use crate::zip::Zip;

const MARKS: [&str; 4] = ["zarr.json", ".zgroup", ".zarray", ".zmetadata"];

pub fn storage_error(error: StorageError) -> Error {
    let StorageError::IOError(cause) = &error else { return Error::corrupt(error) };
    match cause.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) {
        Some(ours) => ours.clone(),
        None => std::io::Error::new(cause.kind(), error.to_string()).into(),
    }
}

fn is_zip(source: &Source) -> bool {
    source.head.starts_with(b"PK\x03\x04")
}

pub fn looks_like_zarr(source: &Source) -> bool {
    match &source.store {
        Some(store) => store.list().is_ok_and(|keys| keys.iter().any(|(key, _)| MARKS.contains(&key.as_str()))),
        // A zip that cannot be opened is taken too, so that the failure says what is wrong with it.
        None if is_zip(source) => !Zip::open(source.path).is_ok_and(|zip| store_folders(&zip).is_empty()),
        None => source.head.is_empty() && MARKS.iter().any(|mark| source.path.join(mark).exists()),
    }
}

/// Also gives the names of what a zip holds beside the store.
pub fn open(source: &Source) -> Result<(ReadableListableStorage, Vec<String>)> {
    if let Some(store) = &source.store {
        return Ok((Arc::new(Listed::new(store.clone())?), Vec::new()));
    }
    if source.path.is_dir() {
        let folder = FilesystemStore::new(source.path).map_err(|error| Error::new(ErrorKind::Unreadable, error))?;
        return Ok((Arc::new(folder), Vec::new()));
    }
    if !is_zip(source) {
        return Err(Error::unsupported("it is not a Zarr store"));
    }
    let zip = Zip::open(source.path)?;
    let folder = match store_folders(&zip)[..] {
        [only] | [only @ "", ..] => only.to_owned(),
        [] => return Err(Error::unsupported("the zip holds no Zarr store")),
        ref several => return Err(Error::unsupported(format!("the zip holds several stores: {}", several.join(", ")))),
    };
    let mut zip = zip.within(&folder)?;
    let outsiders = std::mem::take(&mut zip.outsiders);
    Ok((Arc::new(Listed::new(zip)?), outsiders))
}

/// The places with Zarr metadata at the top of a zip or one folder down, sorted.
fn store_folders(zip: &Zip) -> Vec<&str> {
    let marked = zip.names().filter_map(|name| MARKS.iter().find_map(|mark| name.strip_suffix(mark)));
    let mut folders: Vec<&str> =
        marked.filter(|folder| folder.is_empty() || folder.find('/') == Some(folder.len() - 1)).collect();
    folders.sort_unstable();
    folders.dedup();
    folders
}
