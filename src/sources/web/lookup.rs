//! Looks for single files in the listings of their folders, and reads each listing once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::client::Client;
use super::fault::FaultKind;
use super::folder::{self, Entry};
use crate::sources::{Presence, Root};
use crate::storage::split_uri;

type Entries = Result<Arc<[Entry]>, FaultKind>;

/// The listings that have been read for this.
#[derive(Default)]
pub struct Lookup {
    by_folder: Mutex<HashMap<String, Entries>>,
    /// The folders that show another folder's listing, which says nothing about their own files.
    distrusted: Mutex<Vec<Root>>,
}

impl Lookup {
    pub fn forget_pages(&self) {
        self.by_folder.lock().expect("not poisoned").clear();
    }

    pub fn distrust(&self, folder: String) {
        self.distrusted.lock().expect("not poisoned").push(Root::new(&folder));
    }

    /// What its folder's listing says about a file.
    pub async fn entry(&self, client: &Client, location: &str) -> Option<Entry> {
        let (folder, name) = location.rsplit_once('/')?;
        find(&self.entries(client, folder).await.ok()?, name).cloned()
    }

    /// A file is gone when a folder above it can be listed and lacks the next name on the way down.
    pub async fn presence(&self, client: &Client, location: &str, root: &Root) -> Presence {
        if self.distrusted.lock().expect("not poisoned").iter().any(|folder| folder.holds(location)) {
            return Presence::Unknown;
        }
        let top = if root.holds(location) { root.as_str() } else { split_uri(location).0 };
        let mut place = location;
        while let Some((folder, name)) = place.rsplit_once('/').filter(|(folder, _)| folder.len() >= top.len()) {
            match self.entries(client, folder).await {
                Err(FaultKind::Missing) => place = folder,
                Ok(entries) if find(&entries, name).is_none() => return Presence::Gone,
                Ok(_) if place == location => return Presence::There,
                Ok(_) | Err(_) => break,
            }
        }
        Presence::Unknown
    }

    async fn entries(&self, client: &Client, folder: &str) -> Entries {
        if let Some(known) = self.by_folder.lock().expect("not poisoned").get(folder) {
            return known.clone();
        }
        let read = folder::read(client, folder, None, 1).await.map(Arc::from).map_err(|fault| {
            tracing::info!("{folder} cannot be listed: {}", fault.message);
            fault.kind
        });
        self.by_folder.lock().expect("not poisoned").insert(folder.into(), read.clone());
        read
    }
}

fn find<'a>(sorted: &'a [Entry], name: &str) -> Option<&'a Entry> {
    sorted.binary_search_by(|entry| entry.path.as_str().cmp(name)).ok().map(|position| &sorted[position])
}
