//! Lists objects by prefix. An object store has no folders, so a prefix without objects is an empty folder.

use std::collections::{BTreeMap, HashSet};

use futures::StreamExt;
use ndkeep_decode::failure::{Failure, FailureKind};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};

use super::{Place, REQUESTS_AT_ONCE};
use crate::error::Result;
use crate::runtime::{block_on, check_interrupt};
use crate::sources::local::STORE_MARKS;
use crate::sources::pattern::Part;
use crate::sources::{Fingerprint, Pattern, Root, Search, SourceFile};
use crate::storage::{Depth, Listed};

/// The objects and Zarr stores that a pattern matches. `place` is its folder.
pub fn list(place: &Place, pattern: &Pattern, search: &Search, root: &Root) -> Result<Vec<SourceFile>> {
    let mut walk = Walk { place, pattern, search, root, files: Vec::new(), empty_objects: Vec::new() };
    walk.prefix(&place.path, &pattern.parts)?;
    walk.finish()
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
        let is_empty_object = fingerprint.bytes() == 0 && !is_folder;
        let file = SourceFile::new(self.root.relative(&uri), is_folder, Ok(fingerprint));
        if is_empty_object { self.empty_objects.push((key.into(), file)) } else { self.files.push(file) }
    }

    /// A key that cannot be fetched fails, if the pattern asks for it or for what is in it.
    fn add_odd(&mut self, key: &str, is_folder: bool) {
        let uri = self.place.uri_of(key);
        if is_folder || self.pattern.covers(&uri) {
            let message = "its key has a doubled slash, a control character, `.` or `..`, and cannot be fetched";
            let failure = Failure::new(FailureKind::Unreadable, message).hint("rename the object, or `exclude` it");
            self.files.push(SourceFile::new(self.root.relative(&uri), false, Err(failure)));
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
