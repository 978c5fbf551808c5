//! Tells the rows of this recipe's archive from those that were loaded under another root.
//!
//! A row has its file's path and the root that the path started from. Another root is another archive, unless one
//! of its files is found here under the same path and with the same content: then the archive has moved.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, OnceLock};

use crate::sources::{Root, is_uri};
use crate::table::{Source, Store};

/// Stands for the root of rows that have none recorded.
const UNRECORDED: &str = "";

pub struct Roots {
    current: Root,
    /// As rows record it.
    pub name: Arc<str>,
    store: Arc<Store>,
    /// The roots that this run has found the archive to have moved from.
    found: Mutex<BTreeSet<String>>,
    /// Those that earlier runs found, which still holds when the files that showed it are gone.
    remembered: OnceLock<BTreeSet<String>>,
}

impl Roots {
    pub fn new(root: &Root, store: Arc<Store>) -> Self {
        let current = root.canonical();
        Self { name: current.as_str().into(), current, store, found: Mutex::default(), remembered: OnceLock::new() }
    }

    /// Whether a row's path surely means to this recipe what it meant when the row was loaded.
    pub fn is_current(&self, source: &Source) -> bool {
        source.root.as_ref() == Some(&self.name) || source.path.starts_with('/') || is_uri(&source.path)
    }

    /// Where a row's file was when it was read, as this recipe would list that place.
    pub fn original_path<'a>(&self, source: &'a Source) -> Cow<'a, str> {
        match &source.root {
            Some(root) if !self.is_current(source) => {
                self.current.relative(&Root::new(root).resolve(&source.path)).to_owned().into()
            }
            _ => Cow::Borrowed(&source.path),
        }
    }

    /// Takes note that a row's file is under the current root, with the path and the content that the row has.
    pub fn found_here(&self, source: &Source) {
        if !self.is_current(source) {
            let root = source.root.as_deref().unwrap_or(UNRECORDED);
            let mut found = self.found.lock().expect("not poisoned");
            if !found.contains(root) {
                found.insert(root.into());
            }
        }
    }

    /// Whether the archive that a row was loaded from is known to be at the current root now.
    pub fn has_moved_here(&self, source: &Source) -> bool {
        let root = source.root.as_deref().unwrap_or(UNRECORDED);
        self.found.lock().expect("not poisoned").contains(root) || self.remembered().contains(root)
    }

    fn file_name(&self) -> String {
        format!("roots/{}", &blake3::hash(self.name.as_bytes()).to_hex()[..32])
    }

    fn remembered(&self) -> &BTreeSet<String> {
        let read = || serde_json::from_slice(&self.store.read_own_checked(&self.file_name())?).ok();
        self.remembered.get_or_init(|| read().unwrap_or_default())
    }

    /// Keeps what this run has found. Losing it only makes a later removal ask for `--force`.
    pub fn remember(&self) {
        let found = self.found.lock().expect("not poisoned");
        if !found.is_empty() && !found.is_subset(self.remembered()) {
            let all: Vec<&String> = found.union(self.remembered()).collect();
            let _ = self.store.write_own_checked(&self.file_name(), serde_json::to_vec(&all).expect("plain data"));
        }
    }
}
