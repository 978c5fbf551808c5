//! Sources in object stores.

mod walk;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use ndkeep_decode::failure::{Failure, FailureKind};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStoreExt};

use super::fetching::Draft;
use super::named::is_store_name;
use super::site::{Fetched, Members, RemoteSite, Site, Wanted};
use super::{Fingerprint, Listing, Named, Pattern, Presence, Root, Search, SourceFile, Unavailable};
use crate::error::{Error, Result};
use crate::runtime::block_on;
use crate::storage::{Bucket, Depth, StorageOptions, split_uri, with_retries};

/// For look-ups and downloads alike.
const REQUESTS_AT_ONCE: usize = 16;

/// The connections to the buckets that a recipe's files are in.
pub struct Buckets {
    options: StorageOptions,
    connected: Mutex<HashMap<String, Arc<Bucket>>>,
}

/// An object or a prefix.
pub struct Place {
    bucket: Arc<Bucket>,
    /// As in `s3://bucket`.
    bucket_uri: String,
    path: Path,
}

impl Buckets {
    /// Connects to a bucket only when it is first needed.
    pub fn new(options: StorageOptions) -> Self {
        Self { options, connected: Mutex::default() }
    }

    /// Finds the bucket and the key of a URI.
    fn place(&self, uri: &str) -> Result<Place> {
        let (bucket, key) = split_uri(uri);
        let mut connected = self.connected.lock().expect("not poisoned");
        if !connected.contains_key(bucket) {
            connected.insert(bucket.into(), Bucket::connect(bucket, &self.options)?.into());
        }
        let path = Path::parse(key).map_err(|error| Error::stopped(error).hint("rename the object"))?;
        Ok(Place { bucket: connected[bucket].clone(), bucket_uri: bucket.into(), path })
    }

    /// As `place`, within a future. Connecting waits, so that must have been done.
    fn connected_place(&self, uri: &str) -> Result<Place, Failure> {
        self.place(uri).map_err(|error| Failure::new(FailureKind::Unreadable, error))
    }
}

impl Site for Buckets {
    fn list(&self, pattern: &Pattern, search: &Search, root: &Root, listing: &mut Listing) -> Result<()> {
        let walked = walk::list(&self.place(&pattern.folder)?, pattern, search, root);
        listing
            .files
            .extend(walked.map_err(|error| error.context(format_args!("{} cannot be listed", pattern.folder)))?);
        Ok(())
    }

    fn describe(&self, named: &[&Named], root: &Root) -> Result<Vec<SourceFile>> {
        let places = named.iter().map(|file| self.place(&file.location)).collect::<Result<Vec<_>>>()?;
        let describe = async |(file, place): (&&Named, &Place)| {
            let Named { location, version, .. } = file;
            let found = match version {
                Some(_) if !is_store_name(location) => Some((Fingerprint::unmeasured(version.clone()), false)),
                // What keeps us from looking at one object is most likely the credentials, and concerns them all.
                _ => place.find().await.map_err(|error| Error::from(error).context(location))?,
            };
            let is_folder = matches!(found, Some((_, true)));
            let fingerprint = found.map(|(fingerprint, _)| fingerprint).ok_or_else(no_such_object);
            Ok(SourceFile::new(root.relative(location), is_folder, fingerprint))
        };
        block_on(
            futures::stream::iter(named.iter().zip(&places)).map(describe).buffered(REQUESTS_AT_ONCE).try_collect(),
        )
    }

    fn presence(&self, uri: &str, _: &Root) -> Presence {
        match self.place(uri).map(|place| block_on(place.find())) {
            Ok(Ok(Some(_))) => Presence::There,
            Ok(Ok(None)) => Presence::Gone,
            _ => Presence::Unknown,
        }
    }
}

#[async_trait(?Send)]
impl RemoteSite for Buckets {
    fn requests_at_once(&self) -> usize {
        REQUESTS_AT_ONCE
    }

    fn connect(&self, location: &str) -> Result<()> {
        self.place(location).map(drop)
    }

    async fn fetch(&self, wanted: &Wanted, into: &mut Draft) -> Result<Fetched, Unavailable> {
        let place = self.connected_place(&wanted.location).map_err(Unavailable::Failed)?;
        // Only one attempt runs at a time.
        let into = tokio::sync::Mutex::new(into);
        let outcome = with_retries(|| async { place.download(wanted, &mut **into.lock().await).await }).await;
        outcome.unwrap_or_else(|error| match (error, wanted.earlier) {
            (object_store::Error::NotModified { .. }, Some(earlier)) => {
                Ok(Fetched::AsBefore(with_listed_version(earlier.clone(), wanted)))
            }
            (object_store::Error::NotFound { .. }, _) if wanted.listed.size.is_none() => {
                Err(Unavailable::Missing(no_such_object()))
            }
            (object_store::Error::NotFound { .. } | object_store::Error::Precondition { .. }, _) => {
                Err(Unavailable::Changed)
            }
            (error, _) => Err(Unavailable::Failed(not_fetched(error))),
        })
    }

    async fn members(&self, store: &str) -> Result<Members, Failure> {
        let place = self.connected_place(store)?;
        let objects = place.members().await.map_err(not_fetched)?;
        let key = |object: &ObjectMeta| {
            object.location.as_ref()[place.path.as_ref().len()..].trim_start_matches('/').to_owned()
        };
        let sizes = objects.iter().map(|object| (key(object), object.size)).filter(|(key, _)| !key.is_empty());
        Ok(Members { sizes: sizes.collect(), fingerprint: Fingerprint::of_objects(&objects) })
    }

    async fn read_range(&self, location: &str, range: Range<u64>) -> Result<Bytes, Failure> {
        let Place { bucket, path, .. } = self.connected_place(location)?;
        with_retries(|| bucket.store.get_range(&path, range.clone())).await.map_err(not_fetched)
    }

    fn options_for(&self, _: &str) -> StorageOptions {
        self.options.clone()
    }
}

fn no_such_object() -> Failure {
    Failure::new(FailureKind::Unreadable, "there is no such object")
}

fn not_fetched(error: object_store::Error) -> Failure {
    Failure::new(FailureKind::Unreadable, format!("it cannot be fetched: {}", Error::from(error)))
}

/// The next run will know the file by the version in its index, if it has one.
fn with_listed_version(fingerprint: Fingerprint, wanted: &Wanted) -> Fingerprint {
    Fingerprint { etag: wanted.listed.etag.clone().or(fingerprint.etag), ..fingerprint }
}

impl Place {
    /// The objects under this prefix.
    async fn members(&self) -> object_store::Result<Vec<ObjectMeta>> {
        Ok(self.bucket.list(&self.path, Depth::Everything).await?.objects)
    }

    /// The fingerprint, and whether it is of a prefix.
    async fn find(&self) -> object_store::Result<Option<(Fingerprint, bool)>> {
        match self.bucket.store.head(&self.path).await {
            Ok(object) => Ok(Some((Fingerprint::of_object(&object), false))),
            Err(object_store::Error::NotFound { .. }) => {
                let members = self.members().await?;
                Ok((!members.is_empty()).then(|| (Fingerprint::of_objects(&members), true)))
            }
            Err(error) => Err(error),
        }
    }

    async fn download(
        &self,
        wanted: &Wanted<'_>,
        into: &mut Draft<'_>,
    ) -> object_store::Result<Result<Fetched, Unavailable>> {
        let etag_of = |known: &Fingerprint| Some(format!("\"{}\"", known.servers_etag()?));
        let (if_match, if_none_match) = (etag_of(wanted.listed), wanted.earlier.and_then(etag_of));
        let by_time = wanted.earlier.filter(|_| if_none_match.is_none());
        let if_modified_since = by_time.map(|earlier| chrono::DateTime::from_timestamp_nanos(earlier.modified));
        let options = GetOptions { if_match, if_none_match, if_modified_since, ..GetOptions::default() };
        let reply = self.bucket.store.get_opts(&self.path, options).await?;
        let fingerprint = with_listed_version(Fingerprint::of_object(&reply.meta), wanted);
        into.start_again();
        let mut written = into.make_room(fingerprint.bytes()).await;
        let mut body = reply.into_stream();
        while written.is_ok()
            && let Some(bytes) = body.try_next().await?
        {
            written = into.append(&bytes).await;
        }
        Ok(written.map(|()| Fetched::Copied(fingerprint)))
    }

    fn uri_of(&self, key: &str) -> String {
        format!("{}/{key}", self.bucket_uri)
    }
}

impl Fingerprint {
    fn of_object(object: &ObjectMeta) -> Self {
        let etag = object.e_tag.as_deref().map(|etag| etag.trim_matches('"').into());
        Self { size: Some(object.size), modified: object.last_modified.timestamp_nanos_opt().unwrap_or_default(), etag }
    }

    /// Empty objects are left out, since they may be folder markers.
    fn of_objects(objects: &[ObjectMeta]) -> Self {
        let members: BTreeMap<&Path, Self> = objects
            .iter()
            .filter(|object| object.size > 0)
            .map(|object| (&object.location, Self::of_object(object)))
            .collect();
        Self::of_members(members.iter().map(|(path, member)| (path.as_ref(), member)))
    }
}
