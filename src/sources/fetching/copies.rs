//! The temporary files of one command. They are in a locked folder, so the next run can tell when one was killed.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::{Mutex, OnceLock};

use ndkeep_decode::failure::{Failure, FailureKind};
use tempfile::TempPath;

use super::room::Claim;
use crate::sources::{Fingerprint, SourceFile, Unavailable};
use crate::storage::Drafts;

/// The most that is kept of files which may have to be read again.
pub const SPARE_BYTES: u64 = 128 << 20;
/// No file is fetched past this, so that an endless reply ends.
pub const MAX_FILE_BYTES: u64 = 1 << 40;
const BLOCK_BYTES: u64 = 4096;

/// Makes copies, and keeps some between two looks at a file.
pub struct Copies {
    folder: OnceLock<io::Result<Drafts>>,
    spares: Mutex<Spares>,
}

#[derive(Default)]
struct Spares {
    by_address: HashMap<Address, Result<Copy, Unavailable>>,
    bytes: u64,
}

/// A whole file, which is removed when this is dropped.
pub struct Copy {
    pub path: TempPath,
    pub fingerprint: Fingerprint,
}

/// A copy that is being written.
pub struct Draft<'a> {
    copies: &'a Copies,
    extension: String,
    /// Made with the first bytes, since many requests bring none.
    file: Option<(File, TempPath)>,
    written: u64,
    max_bytes: u64,
    pub(super) claim: Option<Claim<'a>>,
}

impl Copies {
    /// Frees what killed runs have left.
    pub fn new() -> Self {
        Drafts::remove_abandoned(&std::env::temp_dir());
        Self { folder: OnceLock::new(), spares: Mutex::default() }
    }

    /// An empty draft for the file at a location.
    pub(super) fn draft(&self, location: &str, max_bytes: u64) -> Draft<'_> {
        // The extension helps to choose a plugin.
        let extension = location.rsplit_once('.').map(|(_, extension)| extension);
        let extension = extension.filter(|text| text.len() < 16 && text.chars().all(char::is_alphanumeric));
        let extension = extension.unwrap_or("bin").into();
        Draft { copies: self, extension, file: None, written: 0, max_bytes, claim: None }
    }

    /// Keeps what a request has brought for the next use of its file, if there is room.
    pub(super) fn keep(&self, file: &SourceFile, copy: Result<Copy, Unavailable>) {
        self.take(file);
        let mut spares = self.spares.lock().expect("not poisoned");
        if spares.bytes + bytes_on_disk(&copy) <= SPARE_BYTES {
            spares.bytes += bytes_on_disk(&copy);
            spares.by_address.insert(address_of(file), copy);
        }
    }

    /// Gives up what has been kept for a file.
    pub(super) fn take(&self, file: &SourceFile) -> Option<Result<Copy, Unavailable>> {
        let mut spares = self.spares.lock().expect("not poisoned");
        let copy = spares.by_address.remove(&address_of(file))?;
        spares.bytes -= bytes_on_disk(&copy);
        Some(copy)
    }

    /// How much has been kept.
    pub(super) fn spare_bytes(&self) -> u64 {
        self.spares.lock().expect("not poisoned").bytes
    }
}

/// Two steps may list one path with different queries.
type Address = (Box<str>, Option<Box<OsString>>);

fn address_of(file: &SourceFile) -> Address {
    (file.path.clone(), file.exact_address.clone())
}

fn bytes_on_disk(copy: &Result<Copy, Unavailable>) -> u64 {
    copy.as_ref().map_or(0, |copy| copy.fingerprint.bytes().max(1).next_multiple_of(BLOCK_BYTES))
}

impl<'a> Draft<'a> {
    /// How many bytes it has.
    pub fn written(&self) -> u64 {
        self.written
    }

    /// Waits until there is room for the file to have this size.
    pub async fn make_room(&mut self, bytes: u64) -> Result<(), Unavailable> {
        if bytes > self.max_bytes {
            return Err(Unavailable::TooLarge);
        }
        if let Some(claim) = &mut self.claim {
            claim.grow_to(bytes).await;
        }
        Ok(())
    }

    pub async fn append(&mut self, bytes: &[u8]) -> Result<(), Unavailable> {
        self.make_room(self.written + bytes.len() as u64).await?;
        self.file()?.write_all(bytes).map_err(|error| not_written(&error))?;
        self.written += bytes.len() as u64;
        Ok(())
    }

    /// Throws away what it has.
    pub fn start_again(&mut self) {
        self.file = None;
        self.written = 0;
    }

    /// Ends the writing. The draft keeps its claim.
    pub(super) fn finish(&mut self, fingerprint: Fingerprint) -> Result<Copy, Unavailable> {
        self.file()?;
        Ok(Copy { path: self.file.take().expect("just made").1, fingerprint })
    }

    fn file(&mut self) -> Result<&mut File, Unavailable> {
        if self.file.is_none() {
            let folder = self.copies.folder.get_or_init(|| Drafts::new(&std::env::temp_dir()));
            let path = folder.as_ref().map_err(not_written)?.next().with_extension(&self.extension);
            let made = File::options().write(true).create_new(true).mode(0o600).open(&path);
            let made = made.and_then(|file| Ok((file, TempPath::try_from_path(path)?)));
            self.file = Some(made.map_err(|error| not_written(&error))?);
        }
        Ok(&mut self.file.as_mut().expect("just made").0)
    }
}

fn not_written(error: &io::Error) -> Unavailable {
    let failure = Failure::new(FailureKind::Unreadable, format!("its temporary copy cannot be written: {error}"));
    Unavailable::Failed(failure.hint("free space in the temporary folder, or set TMPDIR"))
}
