//! A Zarr store in an object store or on the web, read in place.

use std::io;
use std::ops::Range;
use std::sync::OnceLock;

use bytes::Bytes;
use ndkeep_decode::failure::{Failure, FailureKind};

use super::objects::Buckets;
use super::site::{Members, RemoteSite};
use super::web::Web;
use super::{Digest, Fingerprint, Root, Tick};
use crate::runtime::block_on;
use crate::storage::{Medium, StorageOptions};

const PIECE_BYTES: u64 = 16 << 20;

/// The files of one store, as they were when it was opened.
pub struct RemoteFolder {
    site: Box<dyn RemoteSite>,
    location: String,
    members: Members,
    /// The first request that failed. A plugin would take it for damage.
    fault: OnceLock<Failure>,
}

impl RemoteFolder {
    /// Finds the files.
    pub fn open(location: &str, options: &StorageOptions) -> Result<Self, Failure> {
        ndkeep_decode::secrets::register(options);
        let site: Box<dyn RemoteSite> = match Medium::of(location) {
            Medium::Web => Box::new(Web::new(&Root::new(location), options.clone())),
            Medium::ObjectStore | Medium::Disk => Box::new(Buckets::new(options.clone())),
        };
        site.connect(location).map_err(|error| Failure::new(FailureKind::Unreadable, error))?;
        let members = block_on(site.members(location))?;
        Ok(Self { site, location: location.into(), members, fault: OnceLock::new() })
    }

    /// What a listing would say about it at this moment.
    pub fn fingerprint_now(&self) -> Result<Fingerprint, Failure> {
        Ok(block_on(self.site.members(&self.location))?.fingerprint)
    }

    /// Each file's key within the store, with its size.
    pub fn sizes(&self) -> impl Iterator<Item = (&str, u64)> {
        self.members.sizes.iter().map(|(key, size)| (key.as_str(), *size))
    }

    /// Reads a range of one file.
    pub fn fetch(&self, key: &str, range: Range<u64>) -> io::Result<Bytes> {
        self.members.sizes.get(key).filter(|size| range.end <= **size).ok_or(io::ErrorKind::UnexpectedEof)?;
        let fetched = block_on(self.site.read_range(&format!("{}/{key}", self.location), range.clone()));
        let bytes = fetched.map_err(|failure| io::Error::other(self.fault.get_or_init(|| failure).message.clone()))?;
        if bytes.len() as u64 == range.end - range.start { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    /// Reads all files, and gives the digest that a copy on a disk would have.
    pub fn digest(&self, tick: &mut Tick) -> io::Result<Digest> {
        let mut hasher = blake3::Hasher::new();
        for (key, size) in self.sizes() {
            Digest::begin_member(&mut hasher, key.as_bytes(), size);
            for start in (0..size).step_by(PIECE_BYTES as usize) {
                hasher.update(&self.fetch(key, start..size.min(start + PIECE_BYTES))?);
                tick()?;
            }
        }
        Ok(hasher.finalize().into())
    }

    /// The failure of the first request that went wrong, if one did.
    pub fn fault(&self) -> Option<Failure> {
        self.fault.get().cloned()
    }
}
