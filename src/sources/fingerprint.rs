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

/// What a listing or a download tells of a file. It changes whenever the file is written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// `None` for a file that an index or a page names, until it is fetched. Its time is unknown too.
    pub size: Option<u64>,
    /// Nanoseconds since 1970.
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

    /// Whether a server could say that its file still has this fingerprint.
    pub(super) fn can_be_revalidated(&self) -> bool {
        let is_ours = |etag: &str| [IN_INDEX, IN_LISTING, UNREPEATABLE].iter().any(|start| etag.starts_with(start));
        self.size.is_some() && !self.etag.as_deref().is_some_and(is_ours)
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
