//! Sources on web servers.
//!
//! | Module | Its job |
//! |---|---|
//! | `address` | Between locations, which have nothing escaped, and URLs |
//! | `client`, `credentials`, `patience`, `fault` | One request: where it goes, with what, and how often |
//! | `download`, `stamp` | One file, and how to tell later whether it has changed |
//! | `folder`, `page`, `catalog` | What one folder has, by its page or its THREDDS catalog |
//! | `walk`, `lookup` | The folders that a pattern can match, and the one that a given file is in |
//! | `zarr` | The files of a store |

pub mod address;
mod catalog;
mod client;
mod credentials;
mod download;
mod fault;
mod folder;
mod lookup;
mod options;
mod page;
mod patience;
mod stamp;
mod walk;
mod zarr;

use std::ops::Range;
use std::sync::OnceLock;

use address::Target;
use async_trait::async_trait;
use bytes::Bytes;
use client::Client;
use fault::FaultKind;
use lookup::Lookup;
use ndkeep_decode::failure::Failure;
use options::Options;
pub use options::check as check_option;

use super::fetching::Draft;
use super::named::is_store_name;
use super::site::{Fetched, Members, RemoteSite, Site, Wanted};
use super::{Fingerprint, Listing, Named, Pattern, Presence, Root, Search, SourceFile, Unavailable};
use crate::error::Result;
use crate::runtime::{block_on_interruptibly, cores};
use crate::storage::{Medium, StorageOptions};

/// All web servers that a recipe's files are on.
pub struct Web {
    /// The recipe's root, if that is on the web.
    root: Option<Root>,
    options: StorageOptions,
    /// Made when it is first needed, since that reads the system's certificates.
    client: OnceLock<Result<Client>>,
    lookup: Lookup,
}

impl Web {
    pub fn new(root: &Root, options: StorageOptions) -> Self {
        let root = (root.medium() == Medium::Web).then(|| root.clone());
        Self { root, options, client: OnceLock::new(), lookup: Lookup::default() }
    }

    /// Has the next question about a file read its folder's page again.
    pub fn forget_pages(&self) {
        self.lookup.forget_pages();
    }

    fn client(&self) -> Result<&Client> {
        let connect = || Client::new(Options::parse(&self.options)?, self.root.as_ref().map(Root::as_str));
        self.client.get_or_init(connect).as_ref().map_err(Clone::clone)
    }

    fn connected(&self) -> &Client {
        self.client().expect("`connect` has succeeded")
    }

    /// A file that is taken on trust, so that its download is the only request.
    async fn describe_one(&self, named: &Named, root: &Root) -> SourceFile {
        let (client, path) = (self.connected(), root.relative(&named.location));
        if is_store_name(&named.location) {
            return zarr::describe(client, &named.location, root).await;
        }
        let mut file = SourceFile::new(path, false, Ok(Fingerprint::unmeasured(named.version.clone())));
        // Only the catalog knows where its files are served.
        if named.link.is_none()
            && catalog::is_likely_at(&named.location)
            && let Some(entry) = self.lookup.entry(client, &named.location).await
        {
            file = entry.into_file(path);
            if let (Ok(fingerprint), Some(version)) = (&mut file.fingerprint, &named.version) {
                fingerprint.etag = Some(version.clone());
            }
            return file;
        }
        file.at(named.link.as_ref())
    }

    /// Whether the server says that it has nothing by this name.
    async fn lacks(&self, named: &Named, file: &SourceFile) -> bool {
        let location = &named.location;
        let missing = |outcome: Result<_, fault::Fault>| outcome.is_err_and(|fault| fault.kind == FaultKind::Missing);
        match file.is_folder {
            true => missing(zarr::members(self.connected(), location).await.map(drop)),
            false => missing(download::touch(self.connected(), location, file.link()).await),
        }
    }
}

impl Site for Web {
    fn list(&self, pattern: &Pattern, search: &Search, root: &Root, listing: &mut Listing) -> Result<()> {
        self.connect(&pattern.folder)?;
        let Some(named) = pattern.only_file() else {
            return block_on_interruptibly(walk::list(self.connected(), &self.lookup, pattern, search, root, listing))?;
        };
        // Many servers have no folder pages, and one name needs none.
        block_on_interruptibly(async {
            let file = self.describe_one(&named, root).await;
            if !(search.optional && self.lacks(&named, &file).await) {
                listing.files.push(file);
            }
        })
    }

    fn describe(&self, named: &[&Named], root: &Root) -> Result<Vec<SourceFile>> {
        named.iter().try_for_each(|file| self.connect(&file.location))?;
        block_on_interruptibly(async {
            let mut files = Vec::new();
            for file in named {
                files.push(self.describe_one(file, root).await);
            }
            files
        })
    }

    fn presence(&self, location: &str, root: &Root) -> Presence {
        let Ok(client) = self.client() else { return Presence::Unknown };
        block_on_interruptibly(self.lookup.presence(client, location, root)).unwrap_or(Presence::Unknown)
    }
}

#[async_trait(?Send)]
impl RemoteSite for Web {
    fn requests_at_once(&self) -> usize {
        self.connected().options.connections
    }

    fn connect(&self, location: &str) -> Result<()> {
        self.client()?.credentials.admit(location)
    }

    async fn fetch(&self, wanted: &Wanted, into: &mut Draft) -> Result<Fetched, Unavailable> {
        download::fetch(self.connected(), wanted, into).await
    }

    async fn members(&self, store: &str) -> Result<Members, Failure> {
        Ok(zarr::members(self.connected(), store).await?)
    }

    async fn read_range(&self, location: &str, range: Range<u64>) -> Result<Bytes, Failure> {
        Ok(download::range(self.connected(), &Target::new(location, None)?, range).await?)
    }

    fn options_for(&self, store: &str) -> StorageOptions {
        let client = self.connected();
        // Each worker has its own connections.
        let connections = (client.options.connections / cores()).max(1);
        options::for_worker(&self.options, connections, client.credentials.is_at_owner(store))
    }
}
