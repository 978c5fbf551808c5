//! Reads the folders that a pattern can match, several at once, and no others.

use std::collections::{HashSet, VecDeque};
use std::rc::Rc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use ndkeep_decode::warning::{Warning, WarningKind};

use super::client::Client;
use super::fault::{Fault, FaultKind};
use super::folder::{self, Entry};
use super::lookup::Lookup;
use super::zarr;
use crate::error::{Error, Result};
use crate::sources::local::{STORE_MARKS, missing_folder};
use crate::sources::named::is_store_name;
use crate::sources::{Listing, Pattern, Root, Search};

/// Below the pattern's folder.
const MAX_DEPTH: usize = 32;
const MAX_FOLDERS: usize = 1_000_000;
/// No real tree looks the same after this many times the same way down. Linux follows 40 links in a path.
const LOOP_TURNS: usize = 8;

/// Adds the files and the Zarr stores that a pattern matches.
pub async fn list(
    client: &Client,
    lookup: &Lookup,
    pattern: &Pattern,
    search: &Search<'_>,
    root: &Root,
    listing: &mut Listing,
) -> Result<()> {
    let start = Folder { location: pattern.folder.clone(), link: None, depth: 0, parent: None };
    let waiting = VecDeque::from([start]);
    let mut walk = Walk { pattern, search, root, listing, waiting, seen: HashSet::new(), stores: Vec::new() };
    let mut running = FuturesUnordered::new();
    loop {
        while running.len() < client.options.connections
            && let Some(folder) = walk.waiting.pop_front()
        {
            running.push(async move { (folder.read(client).await, folder) });
        }
        match running.next().await {
            None => break,
            Some((Ok(Content::Entries(entries)), folder)) => walk.take(folder, entries)?,
            Some((Ok(Content::Loop(above)), folder)) => {
                let message = format!("{} leads back to {above}, so nothing in it is listed again", folder.location);
                walk.listing.warnings.push(Warning::new(WarningKind::LinkLoop, message));
                lookup.distrust(folder.location);
            }
            Some((Err(fault), folder)) if folder.parent.is_none() && fault.kind == FaultKind::Missing => {
                return if search.optional { Ok(()) } else { Err(missing_folder(&folder.location).hint(NO_PAGE_HINT)) };
            }
            // It was only read in case it is a store.
            Some((Err(fault), folder)) if fault.kind == FaultKind::Lasting && !pattern.may_hold(&folder.location) => {}
            Some((Err(fault), folder)) => {
                return Err(fault.stopping(format_args!("the folder {} cannot be listed", folder.location)));
            }
        }
    }
    for store in &walk.stores {
        walk.listing.files.push(zarr::describe(client, store, root).await);
    }
    Ok(())
}

const NO_PAGE_HINT: &str = "check the address; a server without folder pages needs `index` or `files_from`, and a \
    folder that may be absent `optional: true`";

/// A folder that is to be read.
struct Folder {
    location: String,
    link: Option<String>,
    depth: usize,
    parent: Option<Rc<Visited>>,
}

/// A folder that has been read, as those below it need it.
struct Visited {
    location: String,
    names: blake3::Hash,
    parent: Option<Rc<Visited>>,
}

enum Content {
    Entries(Vec<Entry>),
    /// It is the folder at this location again, through a link on the server's disk.
    Loop(String),
}

fn hash_of_names(entries: &[Entry]) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new();
    entries.iter().for_each(|entry| _ = hasher.update(entry.path.as_bytes()).update(&[0, entry.is_folder.into()]));
    hasher.finalize()
}

impl Folder {
    async fn read(&self, client: &Client) -> Result<Content, Fault> {
        let entries = folder::read(client, &self.location, self.link.as_deref(), self.depth + 1).await?;
        let names = hash_of_names(&entries);
        let above = std::iter::successors(self.parent.as_deref(), |folder| folder.parent.as_deref());
        for alike in above.filter(|above| above.names == names && above.location != self.location) {
            let far_below = self.location.clone() + &self.location[alike.location.len()..].repeat(LOOP_TURNS);
            match folder::read(client, &far_below, None, 0).await {
                Ok(far) if hash_of_names(&far) == names => return Ok(Content::Loop(alike.location.clone())),
                Err(fault) if matches!(fault.kind, FaultKind::Passing(_)) => return Err(fault),
                _ => {}
            }
        }
        Ok(Content::Entries(entries))
    }
}

struct Walk<'a> {
    pattern: &'a Pattern,
    search: &'a Search<'a>,
    root: &'a Root,
    listing: &'a mut Listing,
    waiting: VecDeque<Folder>,
    /// The link, or else the location, of each folder that has been waiting.
    seen: HashSet<String>,
    stores: Vec<String>,
}

impl Walk<'_> {
    fn take(&mut self, folder: Folder, entries: Vec<Entry>) -> Result<()> {
        let Folder { location, depth, parent, .. } = folder;
        if depth > 0 && entries.iter().any(|entry| STORE_MARKS.contains(&entry.path.as_str())) {
            self.add_store(location);
            return Ok(());
        }
        let visited = Rc::new(Visited { location, names: hash_of_names(&entries), parent });
        for entry in entries {
            let location = format!("{}/{}", visited.location, entry.path).trim_end_matches('/').to_owned();
            if !entry.is_folder {
                if self.pattern.covers(&location) {
                    self.listing.files.push(entry.into_file(self.root.relative(&location)));
                }
            } else if is_store_name(&entry.path) {
                self.add_store(location);
            } else if self.is_worth_reading(&location) {
                let depth = depth + entry.path.split_terminator('/').count();
                self.enqueue(Folder { location, link: entry.link, depth, parent: Some(visited.clone()) })?;
            }
        }
        Ok(())
    }

    /// A folder that has the name of a wanted file may be a store.
    fn is_worth_reading(&self, folder: &str) -> bool {
        (self.pattern.may_hold(folder) || self.pattern.covers(folder)) && !self.search.excludes_folder(folder)
    }

    fn add_store(&mut self, location: String) {
        if self.pattern.covers(&location) && !self.search.excludes_folder(&location) {
            self.stores.push(location);
        }
    }

    fn enqueue(&mut self, folder: Folder) -> Result<()> {
        if !self.seen.insert(folder.link.as_ref().unwrap_or(&folder.location).clone()) {
            return Ok(());
        }
        if folder.depth > MAX_DEPTH || self.seen.len() > MAX_FOLDERS {
            let message = format!(
                "the links from {} do not end: {} is past {MAX_DEPTH} levels or {MAX_FOLDERS} folders",
                self.pattern.folder, folder.location
            );
            return Err(Error::stopped(message).hint("`exclude` the folder where they start to repeat"));
        }
        self.waiting.push_back(folder);
        Ok(())
    }
}
