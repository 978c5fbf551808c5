//! Lists objects by prefix. An object store has no folders, so a prefix without objects is an empty folder.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use ndkeep_decode::failure::{Failure, FailureKind};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};

use super::local::STORE_MARKS;
use super::pattern::Part;
use super::{Fingerprint, Pattern, Presence, Root, Search, SourceFile};
use crate::error::{Error, Result};
use crate::runtime::{block_on, check_interrupt};
use crate::storage::{Bucket, Depth, Listed, StorageOptions};

/// For look-ups and downloads alike.
pub const REQUESTS_AT_ONCE: usize = 16;

/// The connections to the buckets that a recipe's files are in.
pub struct Buckets {
    pub options: StorageOptions,
    connected: Mutex<HashMap<String, Arc<Bucket>>>,
}

/// An object or a prefix.
pub struct Place {
    pub bucket: Arc<Bucket>,
    /// As in `s3://bucket`.
    bucket_uri: String,
    pub path: Path,
}

impl Buckets {
    /// Connects to a bucket only when it is first needed.
    pub fn new(options: StorageOptions) -> Self {
        Self { options, connected: Mutex::default() }
    }

    /// Finds the bucket and the key of a URI.
    pub fn place(&self, uri: &str) -> Result<Place> {
        let authority = uri.find("://").map_or(0, |end| end + 3);
        let (bucket, key) = uri.split_at(uri[authority..].find('/').map_or(uri.len(), |slash| authority + slash));
        let mut connected = self.connected.lock().expect("not poisoned");
        if !connected.contains_key(bucket) {
            connected.insert(bucket.into(), Bucket::connect(bucket, &self.options)?.into());
        }
        let path = Path::parse(key).map_err(|error| Error::stopped(error).hint("rename the object"))?;
        Ok(Place { bucket: connected[bucket].clone(), bucket_uri: bucket.into(), path })
    }

    /// The objects and Zarr stores that a pattern matches.
    pub fn list(&self, pattern: &Pattern, search: &Search, root: &Root) -> Result<Vec<SourceFile>> {
        let place = self.place(&pattern.folder)?;
        let mut walk = Walk { place: &place, pattern, search, root, files: Vec::new(), empty_objects: Vec::new() };
        let walked = walk.prefix(&place.path, &pattern.parts).and_then(|()| walk.finish());
        walked.map_err(|error| error.context(format_args!("{} cannot be listed", pattern.folder)))
    }

    /// Looks up the objects or Zarr stores at these URIs. One that is missing gets a failure.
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

    /// Whether an object, or a prefix with objects, is there at this moment.
    pub fn presence(&self, uri: &str) -> Presence {
        match self.place(uri).map(|place| block_on(place.find())) {
            Ok(Ok(Some(_))) => Presence::There,
            Ok(Ok(None)) => Presence::Gone,
            _ => Presence::Unknown,
        }
    }
}

fn source_file(path: &str, is_folder: bool, fingerprint: Result<Fingerprint, Box<Failure>>) -> SourceFile {
    SourceFile { path: path.into(), raw_path: None, is_folder, fingerprint }
}

impl Place {
    /// The objects under this prefix.
    pub async fn members(&self) -> object_store::Result<Vec<ObjectMeta>> {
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

    fn uri_of(&self, key: &str) -> String {
        format!("{}/{key}", self.bucket_uri)
    }
}

/// The listing of one pattern.
struct Walk<'a> {
    place: &'a Place,
    pattern: &'a Pattern,
    search: &'a Search<'a>,
    root: &'a Root,
    files: Vec<SourceFile>,
    /// The client drops a key's final slash, so any of these may be the marker of an empty folder.
    empty_objects: Vec<(String, SourceFile)>,
}

impl Walk<'_> {
    /// Goes level by level, until `**` asks for everything below.
    fn prefix(&mut self, prefix: &Path, parts: &[Part]) -> Result<()> {
        check_interrupt()?;
        let Some((part @ Part::Name { .. }, rest)) = parts.split_first() else {
            let listed = self.list(prefix, Depth::Everything)?;
            gather_stores(prefix, listed.objects, &mut |key, found, is_folder| self.add(key, found, is_folder));
            listed.odd_keys.iter().filter(|key| !key.ends_with('/')).for_each(|key| self.add_odd(key, false));
            return Ok(());
        };
        let level = self.list(prefix, Depth::OneLevel)?;
        if *prefix != self.place.path && level.objects.iter().any(|object| is_mark(&object.location)) {
            return Ok(());
        }
        for object in level.objects.iter().filter(|object| rest.is_empty() && !is_folder_marker(object, prefix)) {
            self.add(object.location.as_ref(), Fingerprint::of_object(object), false);
        }
        for key in &level.odd_keys {
            let folder_name = key.strip_suffix('/').and_then(|folder| folder.rsplit('/').next());
            match folder_name {
                Some(name) if !name.is_empty() && !rest.is_empty() && part.accepts(name, false) => {
                    self.add_odd(key, true)
                }
                Some(_) => {}
                None => self.add_odd(key, false),
            }
        }
        let mut inner =
            level.prefixes.iter().filter(|inner| inner.filename().is_some_and(|name| part.accepts(name, false)));
        inner.try_for_each(|inner| self.prefix(inner, rest))
    }

    fn list(&self, prefix: &Path, depth: Depth) -> Result<Listed> {
        match block_on(self.place.bucket.list(prefix, depth)) {
            Err(_) if self.search.excludes_folder(&self.place.uri_of(prefix.as_ref())) => Ok(Listed::default()),
            listed => Ok(listed?),
        }
    }

    fn add(&mut self, key: &str, fingerprint: Fingerprint, is_folder: bool) {
        let uri = self.place.uri_of(key);
        if !self.pattern.covers(&uri) {
            return;
        }
        let is_empty_object = fingerprint.size == 0 && !is_folder;
        let file = source_file(self.root.relative(&uri), is_folder, Ok(fingerprint));
        if is_empty_object { self.empty_objects.push((key.into(), file)) } else { self.files.push(file) }
    }

    /// A key that cannot be fetched fails, if the pattern asks for it or for what is in it.
    fn add_odd(&mut self, key: &str, is_folder: bool) {
        let uri = self.place.uri_of(key);
        if is_folder || self.pattern.covers(&uri) {
            let message = "its key has a doubled slash, a control character, `.` or `..`, and cannot be fetched";
            let failure = Failure::new(FailureKind::Unreadable, message).hint("rename the object, or `exclude` it");
            self.files.push(source_file(self.root.relative(&uri), false, Err(Box::new(failure))));
        }
    }

    fn finish(mut self) -> Result<Vec<SourceFile>> {
        let store = &self.place.bucket.store;
        let heads = futures::stream::iter(&self.empty_objects)
            .map(|(key, _)| async move { store.head(&Path::parse(key)?).await })
            .buffered(REQUESTS_AT_ONCE);
        let heads: Vec<object_store::Result<ObjectMeta>> = block_on(heads.collect());
        for ((_, file), head) in self.empty_objects.into_iter().zip(heads) {
            if !matches!(head, Err(object_store::Error::NotFound { .. })) {
                self.files.push(file);
            }
        }
        Ok(self.files)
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
