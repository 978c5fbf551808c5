//! Listing source files, telling whether they have changed, and fetching those that are not on a disk.
//!
//! A run asks its [`Archive`], which hands each question to the `site` that the location is on: `local`, `objects` or
//! `web`. An [`Index`] or a `file_list` names files that are then looked up in the same way. `fetching` makes the
//! copies that workers read.

mod archive;
mod digest;
mod fetching;
pub mod file_list;
mod fingerprint;
mod index;
mod local;
mod named;
mod objects;
mod pattern;
mod remote_folder;
mod root;
mod site;
mod web;

use std::ffi::OsString;
use std::sync::OnceLock;

pub use archive::Archive;
pub use digest::{Digest, Tick};
pub use fetching::{Afterwards, Downloads};
pub use fingerprint::Fingerprint;
pub use index::{Index, IndexListing};
pub use named::Named;
use ndkeep_decode::failure::Failure;
use ndkeep_decode::warning::Warning;
pub use pattern::Pattern;
pub use remote_folder::RemoteFolder;
pub use root::Root;
use serde::{Deserialize, Serialize};
pub use site::Unavailable;
pub use web::check_option as check_web_option;

use crate::storage::StorageOptions;

/// A file, or a Zarr store, as it was when listed.
pub struct SourceFile {
    /// As stored and reported: relative to the root when under it, with `/`.
    pub path: Box<str>,
    /// Where it really is, kept only when `path` does not tell: a path that is not UTF-8, a URL with a query, or the
    /// one that a catalog gives.
    exact_address: Option<Box<OsString>>,
    pub is_folder: bool,
    pub fingerprint: Result<Fingerprint, Box<Failure>>,
    /// What its download has shown, if the listing could not measure it.
    fetched: OnceLock<Box<Fingerprint>>,
}

/// Where a worker finds a file.
#[derive(Clone, Serialize, Deserialize)]
pub enum Location {
    Local(OsString),
    /// A private copy of a remote file, which cannot change.
    Downloaded(OsString),
    /// A remote Zarr store, which is read in place.
    Remote {
        uri: String,
        options: StorageOptions,
    },
}

impl SourceFile {
    fn new(path: &str, is_folder: bool, fingerprint: Result<Fingerprint, Failure>) -> Self {
        let fingerprint = fingerprint.map_err(Box::new);
        Self { path: path.into(), exact_address: None, is_folder, fingerprint, fetched: OnceLock::new() }
    }

    fn at(self, exact_address: Option<impl Into<OsString>>) -> Self {
        Self { exact_address: exact_address.map(|address| Box::new(address.into())), ..self }
    }

    /// The URL to ask for, where its path does not give that.
    fn link(&self) -> Option<&str> {
        self.exact_address.as_ref()?.to_str()
    }

    /// The last part of its path.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or(&self.path)
    }

    /// The fingerprint from its download if there has been one, or else from the listing.
    pub fn best_fingerprint(&self) -> Option<&Fingerprint> {
        self.fetched().or(self.fingerprint.as_ref().ok())
    }

    /// The fingerprint from its download, if the listing could not measure it.
    pub fn fetched(&self) -> Option<&Fingerprint> {
        self.fetched.get().map(Box::as_ref)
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
    pub named: &'a [Named],
    /// Excluded files are listed too. These only excuse a folder that cannot be listed, and spare a web server the
    /// request for one.
    pub exclusions: &'a [Pattern],
    /// Whether a pattern's folder may be missing.
    pub optional: bool,
}

impl Search<'_> {
    fn excludes_folder(&self, location: &str) -> bool {
        self.exclusions.iter().any(|exclusion| exclusion.excludes_folder(location))
    }
}
