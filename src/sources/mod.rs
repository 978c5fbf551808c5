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
use ndkeep_decode::failure::Failure;
use ndkeep_decode::warning::{Warning, WarningKind};
use objects::Buckets;
pub use pattern::Pattern;
pub use remote_folder::RemoteFolder;
pub use root::Root;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::storage::{Medium, StorageOptions};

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
    /// The last part of its path.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or(&self.path)
    }
}

/// The files that a search has found.
#[derive(Default)]
pub struct Listing {
    /// Sorted by path, each once.
    pub files: Vec<SourceFile>,
    pub warnings: Vec<Warning>,
}

/// Whether something is at a path.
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
    /// Connects to nothing until a file in an object store is asked for.
    pub fn new(root: Root, options: StorageOptions) -> Self {
        Self { root, buckets: Buckets::new(options) }
    }

    /// Finds the files of a search. A folder that is missing or cannot be listed is an error, unless the search excuses
    /// it.
    pub fn list(&self, search: &Search) -> Result<Listing> {
        let Search { patterns, paths, optional, .. } = *search;
        let mut listing = Listing::default();
        for pattern in patterns {
            let before = listing.files.len();
            match Medium::of(&pattern.folder) {
                Medium::Disk => local::list(pattern, search, &self.root, &mut listing)?,
                Medium::ObjectStore => listing.files.extend(self.buckets.list(pattern, search, &self.root)?),
            }
            if let Some(name) = pattern.literal().filter(|_| !optional && listing.files.len() == before) {
                listing
                    .warnings
                    .push(Warning::new(WarningKind::NoSuchFile, format!("{} has no file {name}", pattern.folder)));
            }
        }
        let mut uris = Vec::new();
        for location in paths.iter().map(|path| self.root.resolve(path)) {
            match Medium::of(&location) {
                Medium::Disk => listing.files.push(local::describe(location.into(), &self.root)),
                Medium::ObjectStore => uris.push(location),
            }
        }
        listing.files.extend(self.buckets.describe(&uris, &self.root)?);
        listing.files.sort_unstable_by(|left, right| left.path.cmp(&right.path));
        listing.files.dedup_by(|left, right| left.path == right.path);
        Ok(listing)
    }

    /// The absolute path or URI of a file.
    pub fn address(&self, file: &SourceFile) -> OsString {
        file.raw_path.as_deref().cloned().unwrap_or_else(|| self.root.resolve(&file.path).into())
    }

    /// What a stored path names at this moment.
    pub fn presence(&self, path: &str) -> Presence {
        let location = self.root.resolve(path);
        match Medium::of(&location) {
            Medium::Disk => local::presence(location.as_ref()),
            Medium::ObjectStore => self.buckets.presence(&location),
        }
    }

    /// Whether two stored paths lead to one file, as they may through links.
    pub fn is_same_file(&self, left: &str, right: &str) -> bool {
        let [left, right] = [left, right].map(|path| Root::new(&self.root.resolve(path)).canonical());
        left.as_str() == right.as_str()
    }

    /// Whether a file is still what the listing saw.
    pub fn is_as_listed(&self, file: &SourceFile) -> bool {
        let location = self.root.resolve(&file.path);
        let now = match Medium::of(&location) {
            Medium::Disk => Some(local::describe(self.address(file).into(), &self.root)),
            Medium::ObjectStore => {
                self.buckets.describe(&[location], &self.root).ok().and_then(|mut found| found.pop())
            }
        };
        now.is_some_and(|now| matches!((&now.fingerprint, &file.fingerprint), (Ok(now), Ok(then)) if now.matches(then)))
    }
}
