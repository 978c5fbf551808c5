//! The one interface to disks, object stores and web servers.

use std::collections::BTreeMap;
use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use ndkeep_decode::failure::Failure;

use super::fetching::Draft;
use super::{Fingerprint, Listing, Named, Pattern, Presence, Root, Search, SourceFile};
use crate::error::Result;
use crate::storage::StorageOptions;

/// A kind of place where source files are. A location is an absolute path or URI, with nothing escaped in it.
pub trait Site: Send + Sync {
    /// Adds the files that a pattern matches. A listing that may be incomplete is an error.
    fn list(&self, pattern: &Pattern, search: &Search, root: &Root, listing: &mut Listing) -> Result<()>;

    /// One file for each name. What is wrong with one of them becomes its failure.
    fn describe(&self, named: &[&Named], root: &Root) -> Result<Vec<SourceFile>>;

    /// Whether a listing would find something at a location now.
    fn presence(&self, location: &str, root: &Root) -> Presence;
}

/// A site whose files are fetched before they are read.
#[async_trait(?Send)]
pub trait RemoteSite: Site {
    fn requests_at_once(&self) -> usize;

    /// Fails if nothing at all could be fetched from there, so that the run stops and not each file fails.
    fn connect(&self, location: &str) -> Result<()>;

    /// Writes a whole file into a draft, and tries again where that may help.
    async fn fetch(&self, wanted: &Wanted, into: &mut Draft) -> Result<Fetched, Unavailable>;

    /// Finds the files of a Zarr store.
    async fn members(&self, store: &str) -> Result<Members, Failure>;

    /// Reads a part of one of those. It may give fewer bytes if the file has become shorter.
    async fn read_range(&self, location: &str, range: Range<u64>) -> Result<Bytes, Failure>;

    /// What a worker needs to read the store at this location.
    fn options_for(&self, store: &str) -> StorageOptions;
}

/// A file to fetch.
pub struct Wanted<'a> {
    pub location: String,
    /// The URL to ask for, where the location does not give it.
    pub link: Option<&'a str>,
    pub listed: &'a Fingerprint,
    /// What an earlier download has shown. If that still holds, nothing is fetched.
    pub earlier: Option<&'a Fingerprint>,
    /// Whether it is an index or a list, of which a part would pass for the whole.
    pub has_lines: bool,
}

/// How a request for a file has ended, with the fingerprint that its rows are to have.
pub enum Fetched {
    Copied(Fingerprint),
    AsBefore(Fingerprint),
}

/// Why there is no copy of a file.
#[derive(Clone)]
pub enum Unavailable {
    /// It is no longer what was listed.
    Changed,
    /// A list names it, and the server does not have it.
    Missing(Failure),
    /// It is larger than the draft may grow.
    TooLarge,
    Failed(Failure),
}

/// The files of a Zarr store.
pub struct Members {
    /// By key within the store.
    pub sizes: BTreeMap<String, u64>,
    pub fingerprint: Fingerprint,
}
