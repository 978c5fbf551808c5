//! Tells the rows of this recipe's archive from those that were loaded under another root.
//!
//! A row has its file's path and the root that the path started from. Another root is another archive, unless its
//! files show that the archive has moved here: see `Sources::learn_moves`.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use crate::sources::Root;
use crate::storage::is_uri;
use crate::table::{Source, Store};

/// Stands for the root of rows that have none recorded.
pub const UNRECORDED: &str = "";

/// The recipe's root, and what is known of the other roots that rows have recorded.
pub struct Roots {
    /// The recipe's root, as rows record it.
    pub name: Arc<str>,
    /// The same with its links resolved.
    place: Root,
    store: Arc<Store>,
    /// The other roots with their links resolved, by name.
    other_places: Mutex<HashMap<Arc<str>, Root>>,
    moves: Mutex<Moves>,
}

#[derive(Default)]
struct Moves {
    /// The roots that the archive is known to have had. `None` until one is asked about.
    earlier_roots: Option<BTreeSet<String>>,
    has_changed: bool,
}

/// The root that a row has recorded, or `UNRECORDED`.
pub fn root_of(source: &Source) -> &str {
    source.root.as_deref().unwrap_or(UNRECORDED)
}

fn file_name(root: &str) -> String {
    format!("roots/{}", &blake3::hash(root.as_bytes()).to_hex()[..32])
}

impl Roots {
    /// Reads nothing yet: most tables have a single root.
    pub fn new(root: &Root, store: Arc<Store>) -> Self {
        let name = root.as_str().into();
        Self { name, place: root.canonical(), store, other_places: Mutex::default(), moves: Mutex::default() }
    }

    /// Where a row's path starts from, if that is known to be another place than this recipe's root.
    fn other_place(&self, source: &Source) -> Option<Root> {
        let root = source.root.as_ref().filter(|root| **root != self.name && is_relative(source))?;
        let mut places = self.other_places.lock().expect("not poisoned");
        let place = places.entry(root.clone()).or_insert_with(|| Root::new(root).canonical());
        (place.as_str() != self.place.as_str()).then(|| place.clone())
    }

    /// Whether a row's path surely means to this recipe what it meant when the row was loaded.
    pub fn is_current(&self, source: &Source) -> bool {
        !is_relative(source) || source.root.is_some() && self.other_place(source).is_none()
    }

    /// Where a row's file was when it was read, as this recipe would list that place.
    pub fn original_path<'a>(&self, source: &'a Source) -> Cow<'a, str> {
        match self.other_place(source) {
            Some(place) => self.place.relative(&place.resolve(&source.path)).to_owned().into(),
            None => Cow::Borrowed(&source.path),
        }
    }

    /// The earlier roots that runs under this root have found. That holds even when the files that showed it are gone.
    fn saved_moves_to(&self, root: &str) -> BTreeSet<String> {
        let stored = self.store.read_checked_side_file(&file_name(root)).unwrap_or_default();
        serde_json::from_slice(&stored).unwrap_or_default()
    }

    /// Whether the archive that was at this root is known to be at the current one now.
    pub fn has_moved_from(&self, root: &str) -> bool {
        let mut moves = self.moves.lock().expect("not poisoned");
        moves.earlier_roots.get_or_insert_with(|| self.saved_moves_to(&self.name)).contains(root)
    }

    /// Takes note that the archive that was at this root is at the current one now.
    pub fn note_move_from(&self, root: &str) {
        if !self.has_moved_from(root) {
            let mut moves = self.moves.lock().expect("not poisoned");
            moves.earlier_roots.get_or_insert_default().insert(root.into());
            moves.has_changed = true;
        }
    }

    /// Whether the archive at this root came from the same place as the one at the current root.
    pub fn shares_origin_with(&self, root: &str) -> bool {
        self.saved_moves_to(root).iter().any(|origin| *origin == *self.name || self.has_moved_from(origin))
    }

    /// Keeps the moves that this run has found. Losing them only makes a later removal ask for `--force`.
    pub fn save_moves(&self) {
        let moves = self.moves.lock().expect("not poisoned");
        if moves.has_changed {
            let json = serde_json::to_vec(&moves.earlier_roots).expect("plain data");
            let _ = self.store.write_checked_side_file(&file_name(&self.name), json);
        }
    }
}

fn is_relative(source: &Source) -> bool {
    !source.path.starts_with('/') && !is_uri(&source.path)
}
