//! Lists objects by prefix. An object store has no folders, so a prefix without objects is an empty folder.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex};

use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use super::local::STORE_MARKS;
use super::pattern::Part;
use super::{Fingerprint, Pattern, Root, SourceFile};
use crate::error::{Error, Result};
use crate::failure::{Failure, FailureKind};
use crate::runtime::{block_on, check_interrupt};
use crate::storage::{self, StorageOptions};

pub const REQUESTS_AT_ONCE: usize = 16;

pub struct Buckets {
    pub options: StorageOptions,
    connected: Mutex<HashMap<String, Arc<dyn ObjectStore>>>,
}

/// An object or a prefix.
pub struct Place {
    pub store: Arc<dyn ObjectStore>,
    /// As in `s3://bucket`.
    bucket: String,
    pub path: Path,
}

impl Buckets {
    pub fn new(options: StorageOptions) -> Self {
        Self { options, connected: Mutex::default() }
    }

    pub fn place(&self, uri: &str) -> Result<Place> {
        let authority = uri.find("://").map_or(0, |end| end + 3);
        let (bucket, key) = uri.split_at(uri[authority..].find('/').map_or(uri.len(), |slash| authority + slash));
        let mut connected = self.connected.lock().expect("not poisoned");
        if !connected.contains_key(bucket) {
            connected.insert(bucket.into(), storage::connect(bucket, &self.options)?.0.inner.clone());
        }
        let path = Path::parse(key).map_err(|error| Error::stopped(error).hint("rename the object"))?;
        Ok(Place { store: connected[bucket].clone(), bucket: bucket.into(), path })
    }

    pub fn list(&self, pattern: &Pattern, root: &Root) -> Result<Vec<SourceFile>> {
        let (place, mut files) = (self.place(&pattern.folder)?, Vec::new());
        let walked = place.walk(&place.path, &pattern.parts, &mut |path, fingerprint, is_folder| {
            let uri = format!("{}/{path}", place.bucket);
            files.extend(pattern.covers(&uri).then(|| source_file(root.relative(&uri), is_folder, Ok(fingerprint))));
        });
        walked.map_err(|error| error.context(format_args!("{} cannot be listed", pattern.folder)))?;
        Ok(files)
    }

    pub fn describe(&self, uris: &[String], root: &Root) -> Result<Vec<SourceFile>> {
        let places = uris.iter().map(|uri| self.place(uri)).collect::<Result<Vec<_>>>()?;
        if places.is_empty() {
            return Ok(Vec::new());
        }
        let found: Vec<_> =
            block_on(futures::stream::iter(&places).map(Place::find).buffered(REQUESTS_AT_ONCE).collect());
        let describe = |(uri, found): (&String, object_store::Result<Option<(Fingerprint, bool)>>)| {
            // What keeps us from looking at one listed object is most likely the credentials, and concerns them all.
            let found = found.map_err(|error| Error::from(error).context(uri))?;
            let missing = || Box::new(Failure::new(FailureKind::Unreadable, "there is no such object"));
            Ok(source_file(
                root.relative(uri),
                matches!(found, Some((_, true))),
                found.map(|(fingerprint, _)| fingerprint).ok_or_else(missing),
            ))
        };
        uris.iter().zip(found).map(describe).collect()
    }

    pub fn is_gone(&self, uri: &str) -> bool {
        self.place(uri).is_ok_and(|place| matches!(block_on(place.find()), Ok(None)))
    }
}

fn source_file(path: &str, is_folder: bool, fingerprint: Result<Fingerprint, Box<Failure>>) -> SourceFile {
    SourceFile { path: path.into(), raw_path: None, is_folder, fingerprint }
}

impl Place {
    pub async fn all_under(&self, prefix: &Path) -> object_store::Result<Vec<ObjectMeta>> {
        self.store.list(Some(prefix)).try_collect().await
    }

    /// The fingerprint, and whether it is of a prefix.
    async fn find(&self) -> object_store::Result<Option<(Fingerprint, bool)>> {
        match self.store.head(&self.path).await {
            Ok(object) => Ok(Some((Fingerprint::of_object(&object), false))),
            Err(object_store::Error::NotFound { .. }) => {
                let members = self.all_under(&self.path).await?;
                Ok((!members.is_empty()).then(|| (Fingerprint::of_objects(&members), true)))
            }
            Err(error) => Err(error),
        }
    }

    /// Finds at least what the parts match, level by level until `**` asks for everything below.
    fn walk(&self, prefix: &Path, parts: &[Part], found: &mut impl FnMut(&str, Fingerprint, bool)) -> Result<()> {
        check_interrupt()?;
        let Some((part @ Part::Name { .. }, rest)) = parts.split_first() else {
            gather_stores(prefix, block_on(self.all_under(prefix))?, found);
            return Ok(());
        };
        let level = block_on(self.store.list_with_delimiter(Some(prefix)))?;
        if *prefix != self.path && level.objects.iter().any(|object| is_mark(&object.location)) {
            return Ok(());
        }
        for object in level.objects.iter().filter(|object| rest.is_empty() && !is_folder_marker(object, prefix)) {
            found(object.location.as_ref(), Fingerprint::of_object(object), false);
        }
        let mut inner =
            level.common_prefixes.iter().filter(|inner| inner.filename().is_some_and(|name| part.accepts(name, false)));
        inner.try_for_each(|inner| self.walk(inner, rest, found))
    }
}

fn is_mark(path: &Path) -> bool {
    path.filename().is_some_and(|name| STORE_MARKS.contains(&name))
}

/// Consoles make a folder as an empty object named like its prefix.
fn is_folder_marker(object: &ObjectMeta, prefix: &Path) -> bool {
    object.size == 0 && object.location == *prefix
}

/// Reports each outermost Zarr store as one file, and the other objects as they are.
fn gather_stores(prefix: &Path, objects: Vec<ObjectMeta>, found: &mut impl FnMut(&str, Fingerprint, bool)) {
    fn folders(key: &str) -> impl DoubleEndedIterator<Item = &str> {
        key.match_indices('/').map(|(slash, _)| &key[..slash])
    }
    let marks = objects.iter().filter(|object| is_mark(&object.location));
    let stores: HashSet<&str> = marks.filter_map(|mark| folders(mark.location.as_ref()).next_back()).collect();
    let all_folders: HashSet<&str> = objects.iter().flat_map(|object| folders(object.location.as_ref())).collect();
    let mut members: BTreeMap<&str, Vec<ObjectMeta>> = BTreeMap::new();
    for object in &objects {
        let key = object.location.as_ref();
        match folders(key).find(|folder| folder.len() >= prefix.as_ref().len() && stores.contains(folder)) {
            Some(store) => members.entry(store).or_default().push(object.clone()),
            None if object.size == 0 && all_folders.contains(key) || is_folder_marker(object, prefix) => {}
            None => found(key, Fingerprint::of_object(object), false),
        }
    }
    members.iter().for_each(|(store, members)| found(store, Fingerprint::of_objects(members), true));
}

impl Fingerprint {
    fn of_object(object: &ObjectMeta) -> Self {
        let etag = object.e_tag.as_deref().map(|etag| etag.trim_matches('"').into());
        Self { size: object.size, modified: object.last_modified.timestamp_nanos_opt().unwrap_or_default(), etag }
    }

    /// The ETag of a store is a digest of its objects' names and ETags. Empty objects may be folder markers.
    pub(super) fn of_objects(objects: &[ObjectMeta]) -> Self {
        let members: BTreeMap<&Path, Self> = objects
            .iter()
            .filter(|object| object.size > 0)
            .map(|object| (&object.location, Self::of_object(object)))
            .collect();
        let mut hasher = blake3::Hasher::new();
        for (path, member) in &members {
            hasher.update(
                format!("{path}\0{}\0", member.etag.clone().unwrap_or_else(|| member.modified.to_string().into()))
                    .as_bytes(),
            );
        }
        let modified = members.values().map(|member| member.modified).max().unwrap_or_default();
        Self {
            size: members.values().map(|member| member.size).sum(),
            modified,
            etag: Some(hasher.finalize().to_hex()[..32].into()),
        }
    }
}
