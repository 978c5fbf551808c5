//! A Zarr store in an object store, read in place.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::OnceLock;

use bytes::Bytes;
use ndkeep_decode::failure::Failure;
use object_store::{ObjectMeta, ObjectStoreExt};

use super::objects::{Buckets, Place};
use super::{Digest, Fingerprint, Tick};
use crate::error::Error;
use crate::runtime::block_on;
use crate::storage::{StorageOptions, with_retries};

const PIECE_BYTES: u64 = 16 << 20;

/// The objects under one prefix, as they were when it was opened.
pub struct RemoteFolder {
    place: Place,
    /// By key within the store.
    members: BTreeMap<String, ObjectMeta>,
    /// The first request that failed. A plugin would take it for damage.
    fault: OnceLock<String>,
}

impl RemoteFolder {
    /// Lists the objects.
    pub fn open(uri: &str, options: &StorageOptions) -> io::Result<Self> {
        ndkeep_decode::secrets::register(options);
        let place = Buckets::new(options.clone()).place(uri).map_err(io::Error::other)?;
        let objects = block_on(place.members()).map_err(|error| io::Error::other(Error::from(error)))?;
        let key = |object: &ObjectMeta| {
            object.location.as_ref()[place.path.as_ref().len()..].trim_start_matches('/').to_owned()
        };
        let members =
            objects.into_iter().map(|object| (key(&object), object)).filter(|(key, _)| !key.is_empty()).collect();
        Ok(Self { place, members, fault: OnceLock::new() })
    }

    /// What a listing would have said about it.
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of_objects(&self.members.values().cloned().collect::<Vec<_>>())
    }

    /// Each object's key within the store, with its size.
    pub fn sizes(&self) -> impl Iterator<Item = (&str, u64)> {
        self.members.iter().map(|(key, object)| (key.as_str(), object.size))
    }

    /// Reads a range of one object.
    pub fn fetch(&self, key: &str, range: Range<u64>) -> io::Result<Bytes> {
        let object =
            self.members.get(key).filter(|object| range.end <= object.size).ok_or(io::ErrorKind::UnexpectedEof)?;
        let fetched = block_on(with_retries(|| self.place.bucket.store.get_range(&object.location, range.clone())));
        let bytes =
            fetched.map_err(|error| io::Error::other(self.fault.get_or_init(|| Error::from(error).message).clone()))?;
        if bytes.len() as u64 == range.end - range.start { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    /// Reads all objects, and gives the digest that a copy on a disk would have.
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
        self.fault.get().map(|message| io::Error::other(message.clone()).into())
    }
}
