//! Listing source files, and telling whether they have changed.

pub mod content;
mod downloads;
pub mod file_list;
mod local;
mod objects;
mod pattern;
mod remote_folder;
mod root;

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::failure::{Failure, Warning};
use crate::storage::StorageOptions;
pub use content::{Digest, Fingerprint};
pub use downloads::{Downloads, Unavailable};
use objects::Buckets;
pub use pattern::Pattern;
pub use remote_folder::RemoteFolder;
pub use root::{Root, is_uri};

/// A file, or a Zarr store, as it was when listed.
pub struct SourceFile {
    /// As stored and reported: relative to the root when under it, with `/`.
    pub path: Box<str>,
    /// The real path, kept only when it is not UTF-8.
    pub raw_path: Option<Box<OsString>>,
    pub is_folder: bool,
    pub fingerprint: Result<Fingerprint, Box<Failure>>,
}

/// Where a worker finds a file.
#[derive(Clone, Serialize, Deserialize)]
pub enum Location {
    Local(OsString),
    /// A private copy of an object, which cannot change.
    Downloaded(OsString),
    /// A Zarr store in an object store, which is read in place.
    Remote {
        uri: String,
        options: StorageOptions,
    },
}

impl SourceFile {
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or(&self.path)
    }
}

#[derive(Default)]
pub struct Listing {
    /// Sorted by path, each once.
    pub files: Vec<SourceFile>,
    pub warnings: Vec<Warning>,
}

/// Where a recipe's files are, on disks and in object stores.
pub struct Archive {
    pub root: Root,
    buckets: Buckets,
}

impl Archive {
    pub fn new(root: Root, options: StorageOptions) -> Self {
        Self { root, buckets: Buckets::new(options) }
    }

    /// A missing folder is an error unless `optional`; one that cannot be listed always is.
    pub fn list(&self, patterns: &[Pattern], paths: &[String], optional: bool) -> Result<Listing> {
        let mut listing = Listing::default();
        for pattern in patterns {
            let before = listing.files.len();
            if is_uri(&pattern.folder) {
                listing.files.extend(self.buckets.list(pattern, &self.root)?);
            } else {
                local::list(pattern, &self.root, optional, &mut listing)?;
            }
            if let Some(name) = pattern.literal().filter(|_| !optional && listing.files.len() == before) {
                listing.warnings.push(Warning::new("no_such_file", format!("{} has no file {name}", pattern.folder)));
            }
        }
        let (uris, paths): (Vec<_>, Vec<_>) =
            paths.iter().map(|path| self.root.resolve(path)).partition(|path| is_uri(path));
        listing.files.extend(paths.into_iter().map(|path| local::describe(path.into(), &self.root)));
        listing.files.extend(self.buckets.describe(&uris, &self.root)?);
        listing.files.sort_unstable_by(|left, right| left.path.cmp(&right.path));
        listing.files.dedup_by(|left, right| left.path == right.path);
        Ok(listing)
    }

    /// The absolute path or URI.
    pub fn address(&self, file: &SourceFile) -> OsString {
        file.raw_path.as_deref().cloned().unwrap_or_else(|| self.root.resolve(&file.path).into())
    }

    /// Whether a stored path is known to name nothing at this moment.
    pub fn is_gone(&self, path: &str) -> bool {
        use std::io::ErrorKind::{NotADirectory, NotFound};
        match self.root.resolve(path) {
            uri if is_uri(&uri) => self.buckets.is_gone(&uri),
            path => {
                std::fs::symlink_metadata(path).is_err_and(|error| matches!(error.kind(), NotFound | NotADirectory))
            }
        }
    }

    /// Whether a file is still what the listing saw.
    pub fn is_as_listed(&self, file: &SourceFile) -> bool {
        let now = match self.root.resolve(&file.path) {
            uri if is_uri(&uri) => self.buckets.describe(&[uri], &self.root).ok().and_then(|mut found| found.pop()),
            _ => Some(local::describe(self.address(file).into(), &self.root)),
        };
        now.is_some_and(
            |now| matches!((&now.fingerprint, &file.fingerprint), (Ok(now), Ok(then)) if now.vouches_for(then)),
        )
    }
}
