//! Takes a file's checksum as it is written, and finds the files that no longer have theirs.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use lance_io::object_writer::WriteResult;
use lance_io::traits::Writer;
use lance_table::format::Fragment;
use object_store::ObjectStoreExt;
use tokio::io::AsyncWrite;

use crate::error::{Error, Result};
use crate::runtime::{block_on, check_interrupt};
use crate::storage::patiently;
use crate::table::layout::records;
use crate::table::layout::records::TableFile;
use crate::table::read::snapshot::Snapshot;

pub const REPAIR_HINT: &str = "`ndkeep verify TABLE --recipe RECIPE --repair` reads damaged datasets again";
const HEX_DIGITS: usize = 32;
const PIECE_BYTES: u64 = 8 << 20;

/// The first 128 bits of BLAKE3, in hex.
#[derive(Clone, Default)]
pub struct Checksum(Arc<Mutex<blake3::Hasher>>);

impl Checksum {
    pub fn of(bytes: &[u8]) -> String {
        let checksum = Self::default();
        checksum.add(bytes);
        checksum.finish()
    }

    fn add(&self, bytes: &[u8]) {
        self.0.lock().expect("not poisoned").update(bytes);
    }

    pub fn finish(&self) -> String {
        self.0.lock().expect("not poisoned").finalize().to_hex()[..HEX_DIGITS].into()
    }

    /// Gives a writer that adds to this checksum whatever it passes on.
    pub fn watching(&self, output: Box<dyn Writer>) -> Box<dyn Writer> {
        Box::new(Watched { output, checksum: self.clone() })
    }
}

struct Watched {
    output: Box<dyn Writer>,
    checksum: Checksum,
}

impl AsyncWrite for Watched {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.output).poll_write(context, bytes))?;
        self.checksum.add(&bytes[..written]);
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.output).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.output).poll_shutdown(context)
    }
}

#[async_trait::async_trait]
impl Writer for Watched {
    async fn tell(&mut self) -> lance::Result<usize> {
        self.output.tell().await
    }

    async fn shutdown(&mut self) -> lance::Result<WriteResult> {
        Writer::shutdown(self.output.as_mut()).await
    }
}

/// What is wrong with a file of the table.
pub struct Damage {
    pub path: String,
    pub fault: Fault,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Missing,
    WrongSize,
    WrongChecksum,
    BadSectors,
}

impl std::fmt::Display for Damage {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let fault = match self.fault {
            Fault::Missing => "is missing",
            Fault::WrongSize => "is damaged: it has the wrong size",
            Fault::WrongChecksum => "is damaged: its checksum is wrong",
            Fault::BadSectors => "is damaged: the disk fails to read it",
        };
        write!(f, "{} {fault}", self.path)
    }
}

impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        Error::stopped(damage).hint(REPAIR_HINT)
    }
}

fn is_disk_failure(error: &(dyn std::error::Error + 'static)) -> bool {
    let mut causes = std::iter::successors(Some(error), |error| error.source());
    causes.any(|cause| cause.downcast_ref::<io::Error>().is_some_and(|cause| cause.raw_os_error() == Some(libc::EIO)))
}

impl Snapshot {
    /// Reads a file that has a checksum. Of any other, only the size can be checked.
    pub(in crate::table) fn damage_to(&self, file: &TableFile) -> Result<Option<Damage>> {
        if file.is_elsewhere {
            return Ok(None);
        }
        let (objects, path) = (&self.store.objects.inner, self.store.path(&file.path));
        let damage = |fault| Ok(Some(Damage { path: file.path.clone(), fault }));
        let size = match block_on(objects.head(&path)) {
            Err(object_store::Error::NotFound { .. }) => return damage(Fault::Missing),
            found => found?.size,
        };
        if file.size.is_some_and(|expected| expected != size) {
            return damage(Fault::WrongSize);
        }
        let Some(record) = self.records().get(&file.path) else { return Ok(None) };
        let checksum = Checksum::default();
        for start in (0..size).step_by(PIECE_BYTES as usize) {
            check_interrupt()?;
            let piece = start..size.min(start + PIECE_BYTES);
            match block_on(patiently(|| objects.get_range(&path, piece.clone()))) {
                Ok(bytes) => checksum.add(&bytes),
                Err(object_store::Error::NotFound { .. }) => return damage(Fault::Missing),
                Err(error) if is_disk_failure(&error) => return damage(Fault::BadSectors),
                Err(error) => return Err(error.into()),
            }
        }
        if checksum.finish() == record.checksum { Ok(None) } else { damage(Fault::WrongChecksum) }
    }

    /// An error means that a file could not be looked at, which says nothing about its state.
    pub(in crate::table) fn first_damage(&self, fragment: &Fragment) -> Result<Option<Damage>> {
        records::all_files(fragment).find_map(|file| self.damage_to(&file).transpose()).transpose()
    }

    /// Comes before rows are copied or relied on. A copy would give damaged values a checksum that fits them.
    pub(in crate::table) fn ensure_intact(&self, fragment: &Fragment) -> Result<()> {
        self.first_damage(fragment)?.map_or(Ok(()), |damage| Err(damage.into()))
    }

    /// Whether the files of the fragment with this id are as they were written, as far as that can be known.
    pub fn is_intact(&self, fragment_id: u32) -> bool {
        let fragment = self.fragments().iter().find(|fragment| fragment.id as u32 == fragment_id);
        fragment.is_some_and(|fragment| self.ensure_intact(fragment).is_ok())
    }
}
