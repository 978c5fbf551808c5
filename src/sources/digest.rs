//! What tells, from its bytes, whether two files are the same.

use std::fs;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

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
