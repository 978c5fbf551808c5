//! What tells, without reading a file, whether it has changed.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// How the versions start that are no server's ETag. Rows store them, and a blank is in no ETag.
const IN_INDEX: &str = "version ";
const IN_LISTING: &str = "listed ";
const UNREPEATABLE: &str = "fetched ";
/// Only caches have this one. The time at which the wait began follows it.
const AWAITED: &str = "awaited ";
/// For how long a file is expected to follow a new version in its index.
const AWAITED_SECONDS: i64 = 7 * 24 * 3600;

/// What a listing or a download tells of a file. It changes whenever the file is written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// `None` for a file that an index or a page names, until it is fetched. Its time is unknown too.
    pub size: Option<u64>,
    /// Nanoseconds since 1970, or 0 if a server does not say.
    pub modified: i64,
    /// A server's ETag, or the version that an index or a page gives.
    pub etag: Option<Box<str>>,
}

impl Fingerprint {
    /// Looks at a path, and also says whether it is a folder. That has the sum of its files' sizes, and their newest
    /// time.
    pub fn of(path: &Path) -> io::Result<(Self, bool)> {
        let modified =
            |metadata: &Metadata| metadata.mtime().saturating_mul(1_000_000_000).saturating_add(metadata.mtime_nsec());
        let metadata = fs::metadata(path)?;
        if metadata.is_file() {
            return Ok((Self { size: Some(metadata.len()), modified: modified(&metadata), etag: None }, false));
        }
        if !metadata.is_dir() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let (mut size, mut newest) = (0, 0);
        // Folders count for the time, because renaming a chunk changes nothing else.
        for entry in walkdir::WalkDir::new(path).follow_links(true) {
            let metadata = entry?.metadata()?;
            size += if metadata.is_file() { metadata.len() } else { 0 };
            newest = modified(&metadata).max(newest);
        }
        Ok((Self { size: Some(size), modified: newest, etag: None }, true))
    }

    /// Of a remote Zarr store, from its files in the order of their names. Its ETag is a digest of theirs.
    pub(super) fn of_members<'a>(members: impl Iterator<Item = (&'a str, &'a Self)>) -> Self {
        let mut hasher = blake3::Hasher::new();
        let (mut size, mut modified) = (0, 0);
        for (name, member) in members {
            hasher.update(format!("{name}\0{}\0", member.state()).as_bytes());
            size = member.bytes().saturating_add(size);
            modified = member.modified.max(modified);
        }
        Self { size: Some(size), modified, etag: Some(hasher.finalize().to_hex()[..32].into()) }
    }

    /// Of a remote file that nobody has been asked about yet.
    pub(super) fn unmeasured(version: Option<Box<str>>) -> Self {
        Self { size: None, modified: 0, etag: version }
    }

    pub(super) fn version_in_index(field: &str) -> Box<str> {
        format!("{IN_INDEX}{field}").into()
    }

    /// Both are taken as they are shown: the time may be a local one, and the size rounded.
    pub(super) fn version_in_listing(time: &str, size: &str) -> Box<str> {
        format!("{IN_LISTING}{time} {size}").into()
    }

    /// For a file whose server gives nothing to know it by, so that only its digest can tell.
    pub(super) fn unrepeatable_version() -> Box<str> {
        format!("{UNREPEATABLE}{}", uuid::Uuid::new_v4().simple()).into()
    }

    /// For a version from a listing, the seconds within which a change would not show in it.
    pub(super) fn seconds_of_doubt(version: &str) -> Option<i64> {
        version.starts_with(IN_LISTING).then(|| if version.matches(':').count() > 1 { 1 } else { 60 })
    }

    /// The ETag, unless it is a version of ours.
    pub(super) fn servers_etag(&self) -> Option<&str> {
        let is_ours =
            |etag: &str| [IN_INDEX, IN_LISTING, UNREPEATABLE, AWAITED].iter().any(|any| etag.starts_with(any));
        self.etag.as_deref().filter(|etag| !is_ours(etag))
    }

    /// Whether a server could say that its file still has this fingerprint: by its ETag, or else by its time.
    pub(super) fn can_be_revalidated(&self) -> bool {
        self.size.is_some() && (self.etag.as_deref() == self.servers_etag() || self.awaited_since().is_some())
    }

    /// What to remember of a fetched file that had the `earlier` fingerprint.
    ///
    /// If its index has a new version and the file has not been touched, the index is probably ahead of it. To remember
    /// that version would be to miss the change when it comes.
    pub fn after(&self, earlier: Option<&Self>) -> Self {
        let is_in_index = |any: &Self| any.etag.as_deref().is_some_and(|etag| etag.starts_with(IN_INDEX));
        let is_untouched = |earlier: &&Self| (self.size, self.modified) == (earlier.size, earlier.modified);
        let Some(earlier) = earlier.filter(is_untouched).filter(|_| is_in_index(self) && self.modified != 0) else {
            return self.clone();
        };
        let now = chrono::Utc::now().timestamp();
        let has_new_version = is_in_index(earlier) && earlier.etag != self.etag;
        match earlier.awaited_since().or(has_new_version.then_some(now)) {
            Some(since) if now - since < AWAITED_SECONDS => {
                Self { etag: Some(format!("{AWAITED}{since}").into()), ..*self }
            }
            _ => self.clone(),
        }
    }

    fn awaited_since(&self) -> Option<i64> {
        self.etag.as_deref()?.strip_prefix(AWAITED)?.parse().ok()
    }

    /// Takes in the version of a second listing of the same file, so that a change of either shows.
    pub(super) fn add_version(&mut self, other: &Self) {
        if let (None, Some(ours), Some(theirs)) = (self.size, &self.etag, &other.etag)
            && ours != theirs
            && theirs.starts_with(IN_INDEX)
        {
            self.etag =
                Some(Self::version_in_index(&blake3::hash(format!("{ours}\0{theirs}").as_bytes()).to_hex()[..32]));
        }
    }

    /// The size, or 0 if that is unknown.
    pub fn bytes(&self) -> u64 {
        self.size.unwrap_or(0)
    }

    /// Whether the sizes leave it possible that two files have the same content.
    pub fn may_have_size(&self, other: Option<u64>) -> bool {
        self.size.zip(other).is_none_or(|(ours, theirs)| ours == theirs)
    }

    /// The ETag, or else the time, as text.
    pub fn state(&self) -> String {
        self.etag.as_deref().map_or_else(|| self.modified.to_string(), String::from)
    }

    /// Whether the file was modified within this time. For a time of zero it never was, even if its clock is ahead.
    pub fn is_younger_than(&self, age: Duration) -> bool {
        let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i128;
        !age.is_zero() && self.size.is_some() && now() - i128::from(self.modified) < age.as_nanos() as i128
    }

    /// Whether a path that had the other fingerprint, and has this one now, can be taken to have the same content.
    pub fn matches(&self, other: &Self) -> bool {
        match self.etag {
            Some(_) => self.etag == other.etag && self.may_have_size(other.size),
            None => self.size.is_some() && self == other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_never_follows_its_index_is_not_awaited_for_ever() {
        let with = |etag: String| Fingerprint { size: Some(1), modified: 1, etag: Some(etag.into()) };
        let awaited_for = |seconds| with(format!("{AWAITED}{}", chrono::Utc::now().timestamp() - seconds));
        let (fetched, recent) = (with(format!("{IN_INDEX}2")), awaited_for(3600));
        assert_eq!(fetched.after(Some(&recent)), recent);
        assert_eq!(fetched.after(Some(&awaited_for(AWAITED_SECONDS))), fetched);
    }
}
