//! Two ways to know a file: a fingerprint from its metadata, and a digest of its bytes.

use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// What a listing tells of a file. It costs no reading, and changes whenever the file is written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub size: u64,
    /// Nanoseconds since 1970.
    pub modified: i64,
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
            return Ok((Self { size: metadata.len(), modified: modified(&metadata), etag: None }, false));
        }
        if !metadata.is_dir() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut sum = Self::default();
        // Folders count for the time, because renaming a chunk changes nothing else.
        for entry in walkdir::WalkDir::new(path).follow_links(true) {
            let metadata = entry?.metadata()?;
            sum.size += if metadata.is_file() { metadata.len() } else { 0 };
            sum.modified = sum.modified.max(modified(&metadata));
        }
        Ok((sum, true))
    }

    /// Whether the file was modified within this time. For a time of zero it never was, even if its clock is ahead.
    pub fn is_younger_than(&self, age: Duration) -> bool {
        let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i128;
        !age.is_zero() && now() - i128::from(self.modified) < age.as_nanos() as i128
    }

    /// Whether a path that had the other fingerprint, and has this one now, can be taken to have the same content.
    pub fn matches(&self, other: &Self) -> bool {
        self.size == other.size && self.etag == other.etag && (self.etag.is_some() || self.modified == other.modified)
    }
}

/// The BLAKE3 hash of a file's content, which tells whether two files are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Digest(pub [u8; 32]);

/// Is called again and again while a digest makes progress.
pub type Tick<'a> = dyn FnMut() -> io::Result<()> + 'a;

struct Ticking<'a, 'b>(fs::File, &'a mut Tick<'b>);

impl Read for Ticking<'_, '_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.1()?;
        self.0.read(into)
    }
}

impl Digest {
    /// Reads a file, or all files in a folder.
    pub fn of(path: &Path, is_folder: bool, tick: &mut Tick) -> io::Result<Self> {
        let mut hasher = blake3::Hasher::new();
        if !is_folder {
            return Ok(hasher.update_reader(Ticking(fs::File::open(path)?, tick))?.finalize().into());
        }
        let mut files: Vec<(PathBuf, u64)> = Vec::new();
        for entry in walkdir::WalkDir::new(path).follow_links(true) {
            let entry = entry?;
            tick()?;
            if entry.file_type().is_file() {
                files.push((entry.path().strip_prefix(path).expect("found under it").into(), entry.metadata()?.len()));
            }
        }
        files.sort_by(|left, right| left.0.as_os_str().cmp(right.0.as_os_str()));
        for (file, size) in files {
            Self::begin_member(&mut hasher, file.as_os_str().as_bytes(), size);
            hasher.update_reader(Ticking(fs::File::open(path.join(file))?, tick))?;
        }
        Ok(hasher.finalize().into())
    }

    /// In a folder's digest, this comes before the bytes of each file.
    pub fn begin_member(hasher: &mut blake3::Hasher, relative_path: &[u8], size: u64) {
        hasher.update(relative_path).update(&[0]).update(&size.to_le_bytes());
    }

    /// Parses the form that rows store.
    pub fn from_hex(hex: &str) -> Option<Self> {
        blake3::Hash::from_hex(hex).ok().map(Self::from)
    }
}

impl From<blake3::Hash> for Digest {
    fn from(hash: blake3::Hash) -> Self {
        Self(hash.into())
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        blake3::Hash::from(digest.0).to_hex().as_str().into()
    }
}

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(hex: String) -> Result<Self, Self::Error> {
        Self::from_hex(&hex).ok_or("not a digest")
    }
}
