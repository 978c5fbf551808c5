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

pub use content::{Digest, Fingerprint, Tick};
pub use downloads::{Downloads, Unavailable};
use ndkeep_decode::failure::{Failure, Warning};
use objects::Buckets;
pub use pattern::Pattern;
pub use remote_folder::RemoteFolder;
pub use root::{Root, is_uri};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::storage::StorageOptions;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    There,
    Gone,
    /// It cannot be looked for, as behind a link to a disk that is not mounted.
    Unknown,
}

/// What to list.
#[derive(Default)]
pub struct Search<'a> {
    pub patterns: &'a [Pattern],
    pub paths: &'a [String],
    /// Excluded files are listed too. These only excuse a folder that cannot be listed.
    pub exclusions: &'a [Pattern],
    /// Whether a pattern's folder may be missing.
    pub optional: bool,
}

impl Search<'_> {
    fn excludes_folder(&self, location: &str) -> bool {
        self.exclusions.iter().any(|exclusion| exclusion.excludes_folder(location))
    }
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

    /// A folder that is missing or cannot be listed is an error, unless the search excuses it.
    pub fn list(&self, search: &Search) -> Result<Listing> {
        let Search { patterns, paths, optional, .. } = *search;
        let mut listing = Listing::default();
        for pattern in patterns {
            let before = listing.files.len();
            if is_uri(&pattern.folder) {
                listing.files.extend(self.buckets.list(pattern, search, &self.root)?);
            } else {
                local::list(pattern, search, &self.root, &mut listing)?;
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

    /// What a stored path names at this moment.
    pub fn presence(&self, path: &str) -> Presence {
        match self.root.resolve(path) {
            uri if is_uri(&uri) => self.buckets.presence(&uri),
            path => local::presence(path.as_ref()),
        }
    }

    /// Whether two stored paths lead to one file, as they may through links.
    pub fn is_same_file(&self, left: &str, right: &str) -> bool {
        let [left, right] = [left, right].map(|path| Root::new(&self.root.resolve(path)).canonical());
        left.as_str() == right.as_str()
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
