//! Which files the versions of a table use, those of its pylance branches too.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use lance_table::feature_flags::{ensure_can_read_manifest, ensure_can_write_manifest};
use object_store::ObjectMeta;
use object_store::path::Path;

use crate::error::{Error, Result};
use crate::table::layout::records;
use crate::table::store::manifests::{Contents, Reading, VERSIONS};
use crate::table::store::{Store, manifests};

/// Where pylance keeps its branches.
const BRANCHES: &str = "tree";
const MAX_LISTINGS: usize = 100;

/// Paths within the table. An index is named by its folder.
pub type Files = HashSet<Arc<str>>;

struct Version {
    /// As it was listed. A version that is set aside leaves its name to another.
    file: ObjectMeta,
    time: DateTime<Utc>,
    /// `None` when the manifest is damaged.
    files: Option<Vec<Arc<str>>>,
}

/// Knows which files each version uses. It reads each manifest once, however often that is listed.
pub struct Usage {
    store: Arc<Store>,
    versions: HashMap<Path, Version>,
    /// Versions share most of their files, so they share the names too.
    names: Files,
}

/// The files that must stay.
#[derive(Default)]
pub struct Used {
    pub files: Files,
    /// A manifest that cannot be read, and may use any file.
    pub damaged: Option<Path>,
}

impl Usage {
    /// Starts with no manifest read.
    pub fn new(store: &Arc<Store>) -> Self {
        Self { store: store.clone(), versions: HashMap::new(), names: Files::new() }
    }

    /// Reads those of the manifests that are new. Returns false when one of them has gone since it was listed.
    pub fn read<'f>(&mut self, manifests: impl IntoIterator<Item = &'f ObjectMeta>) -> Result<bool> {
        let is_new = |file: &&ObjectMeta| self.versions.get(&file.location).is_none_or(|known| known.file != **file);
        let unread: Vec<&ObjectMeta> = manifests.into_iter().filter(is_new).collect();
        let mut are_all_there = true;
        self.store.clone().for_each_manifest(unread, |file, reading| {
            let (time, files) = match reading {
                Reading::Sound(contents) => (contents.manifest.timestamp(), Some(self.files_in(&contents)?)),
                Reading::Damaged(_) => (file.last_modified, None),
                Reading::Gone => {
                    are_all_there = false;
                    return Ok(());
                }
            };
            self.versions.insert(file.location.clone(), Version { file: file.clone(), time, files });
            Ok(())
        })?;
        Ok(are_all_there)
    }

    fn files_in(&mut self, Contents { manifest, indices }: &Contents) -> Result<Vec<Arc<str>>> {
        // A later Lance may refer to files in ways that we do not see.
        ensure_can_read_manifest(manifest)?;
        ensure_can_write_manifest(manifest)?;
        // A branch names the table's files by the path that it was opened with, so only their own names count.
        let of_fragments = manifest.fragments.iter().flat_map(records::all_files).map(|file| file.path);
        let of_indices = indices.iter().map(|index| format!("_indices/{}", index.uuid));
        let transaction = manifest.transaction_file.iter().map(|name| format!("_transactions/{name}"));
        let mut files = Vec::new();
        for path in of_fragments.chain(of_indices).chain(transaction) {
            let name = self.names.get(path.as_str()).cloned().unwrap_or_else(|| path.into());
            self.names.insert(name.clone());
            files.push(name);
        }
        Ok(files)
    }

    /// When a version that has been read was made.
    pub fn time_of(&self, manifest: &ObjectMeta) -> Option<DateTime<Utc>> {
        self.versions.get(&manifest.location).map(|version| version.time)
    }

    /// The files of a version that has been read.
    pub fn files_of(&self, manifest: &ObjectMeta) -> &[Arc<str>] {
        self.versions.get(&manifest.location).and_then(|version| version.files.as_deref()).unwrap_or_default()
    }

    /// What the versions use that are there now, leaving out these.
    ///
    /// Files pass from version to version while we look, and a listing can miss both the one that goes and the one
    /// that comes. So it takes two listings in a row whose manifests could all be read.
    pub fn used_now(&mut self, ignored: &HashSet<&Path>) -> Result<Used> {
        let mut used = Used::default();
        let mut whole_listings = 0;
        for _ in 0..MAX_LISTINGS {
            let mut listed = self.store.list_children(VERSIONS)?;
            listed.retain(manifests::is_manifest);
            let has_version = !listed.is_empty();
            let of_branches: Vec<_> = self.store.list(BRANCHES)?.into_iter().filter(manifests::is_manifest).collect();
            let is_whole = self.read(listed.iter().chain(&of_branches))? && has_version;
            for file in listed.iter().chain(&of_branches).filter(|file| !ignored.contains(&file.location)) {
                used.files.extend(self.files_of(file).iter().cloned());
                if self.versions.get(&file.location).is_some_and(|version| version.files.is_none()) {
                    used.damaged = Some(file.location.clone());
                }
            }
            whole_listings = if is_whole { whole_listings + 1 } else { 0 };
            if whole_listings == 2 {
                return Ok(used);
            }
        }
        Err(Error::stopped("the table's versions kept changing while they were read")
            .hint("run fewer cleanups at once"))
    }
}
