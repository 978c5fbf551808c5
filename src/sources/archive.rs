//! Hands each question about a file to the site that it is on.

use std::ffi::OsString;

use ndkeep_decode::failure::{Failure, FailureKind};
use ndkeep_decode::warning::{Warning, WarningKind};

use super::fetching::Copies;
use super::local::{self, Disk};
use super::objects::Buckets;
use super::site::{RemoteSite, Site};
use super::web::Web;
use super::{Listing, Named, Presence, Root, Search, SourceFile};
use crate::error::Result;
use crate::storage::{Medium, StorageOptions};

/// Where a recipe's files are: on disks, in object stores and on the web.
pub struct Archive {
    pub root: Root,
    buckets: Buckets,
    web: Web,
    pub(super) copies: Copies,
}

impl Archive {
    /// Connects to nothing until a remote file is asked for.
    pub fn new(root: Root, options: StorageOptions) -> Self {
        Self { web: Web::new(&root, options.clone()), buckets: Buckets::new(options), copies: Copies::new(), root }
    }

    /// `None` for a disk.
    pub(super) fn remote_site(&self, medium: Medium) -> Option<&dyn RemoteSite> {
        match medium {
            Medium::Disk => None,
            Medium::ObjectStore => Some(&self.buckets),
            Medium::Web => Some(&self.web),
        }
    }

    fn site(&self, medium: Medium) -> &dyn Site {
        self.remote_site(medium).map_or(&Disk, |remote| remote)
    }

    /// Finds the files of a search. A folder that is missing or cannot be listed is an error, unless the search excuses
    /// it.
    pub fn list(&self, search: &Search) -> Result<Listing> {
        let mut listing = Listing::default();
        for pattern in search.patterns {
            let before = listing.files.len();
            self.site(Medium::of(&pattern.folder)).list(pattern, search, &self.root, &mut listing)?;
            if let Some(name) = pattern.literal().filter(|_| !search.optional && listing.files.len() == before) {
                let message = format!("{} has no file {name}", pattern.folder);
                listing.warnings.push(Warning::new(WarningKind::NoSuchFile, message));
            }
        }
        for medium in [Medium::Disk, Medium::ObjectStore, Medium::Web] {
            let named: Vec<&Named> = search.named.iter().filter(|file| Medium::of(&file.location) == medium).collect();
            if !named.is_empty() {
                listing.files.extend(self.site(medium).describe(&named, &self.root)?);
            }
        }
        keep_each_once(&mut listing.files);
        Ok(listing)
    }

    /// The absolute path of a file on a disk, or the URI of an object.
    pub fn address(&self, file: &SourceFile) -> OsString {
        file.exact_address.as_deref().cloned().unwrap_or_else(|| self.root.resolve(&file.path).into())
    }

    /// What a stored path names now. On the web, "now" begins with [`Self::look_afresh`].
    pub fn presence(&self, path: &str) -> Presence {
        let location = self.root.resolve(path);
        self.site(Medium::of(&location)).presence(&location, &self.root)
    }

    /// Forgets the folder pages that [`Self::presence`] has read.
    pub fn look_afresh(&self) {
        self.web.forget_pages();
    }

    /// Whether two stored paths lead to one file, as they may through links.
    pub fn is_same_file(&self, left: &str, right: &str) -> bool {
        let [left, right] = [left, right].map(|path| Root::new(&self.root.resolve(path)).canonical());
        left.as_str() == right.as_str()
    }

    /// Whether a file is still what the listing, or its download, saw.
    pub fn is_as_listed(&self, file: &SourceFile) -> bool {
        let now = match self.root.medium_of(&file.path) {
            Medium::Disk => Some(local::describe(self.address(file).into(), &self.root)),
            remote => {
                let found = self.site(remote).describe(&[&Named::stored(&file.path, &self.root)], &self.root);
                found.ok().and_then(|mut found| found.pop())
            }
        };
        let now = now.as_ref().and_then(SourceFile::best_fingerprint);
        now.zip(file.best_fingerprint()).is_some_and(|(now, then)| now.matches(then))
    }
}

/// Sorts files by path. Of those with one path, one stays.
fn keep_each_once(files: &mut Vec<SourceFile>) {
    fn version(file: &SourceFile) -> Option<&str> {
        file.fingerprint.as_ref().ok()?.etag.as_deref()
    }
    files.sort_unstable_by(|left, right| left.path.cmp(&right.path).then_with(|| version(right).cmp(&version(left))));
    files.dedup_by(|other, kept| {
        if other.path != kept.path {
            return false;
        }
        if let (Ok(kept), Ok(other)) = (&mut kept.fingerprint, &other.fingerprint) {
            kept.add_version(other);
        }
        match (&kept.exact_address, other.exact_address.take()) {
            // Taking one of them would lose the other without a word.
            (Some(one), Some(another)) if *one != another => {
                let message = "several addresses have this path, as URLs do that differ only in their query";
                let failure = Failure::new(FailureKind::DuplicateKey, message);
                kept.fingerprint = Err(failure.hint("list only one, or download them under different names").into());
            }
            (None, another) => kept.exact_address = another,
            _ => {}
        }
        true
    });
}
