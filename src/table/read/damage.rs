//! Finds the files of a version that are no longer as they were written.

use std::collections::HashMap;
use std::io;

use lance_table::format::{Fragment, Manifest};
use object_store::ObjectStoreExt;

use super::snapshot::Snapshot;
use crate::error::{Error, Result};
use crate::runtime::{block_on, check_interrupt};
use crate::storage::with_retries;
use crate::table::layout::records::TableFile;
use crate::table::layout::{REPAIR_HINT, records};
use crate::table::store::Store;
use crate::table::store::checksums::Checksum;

const PIECE_BYTES: u64 = 8 << 20;

/// A file of the table, and what is wrong with it.
pub struct Damage {
    pub path: String,
    pub fault: Fault,
}

/// The ways in which a file can be damaged.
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
    /// Checks a file by its size and, if it has a checksum, by reading it.
    pub(in crate::table) fn damage_to(&self, file: &TableFile) -> Result<Option<Damage>> {
        if file.is_elsewhere {
            return Ok(None);
        }
        let objects = &self.store.objects.inner;
        let path = self.store.path(&file.path);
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
            match block_on(with_retries(|| objects.get_range(&path, piece.clone()))) {
                Ok(bytes) => checksum.add(&bytes),
                Err(object_store::Error::NotFound { .. }) => return damage(Fault::Missing),
                Err(error) if is_disk_failure(&error) => return damage(Fault::BadSectors),
                Err(error) => return Err(error.into()),
            }
        }
        if checksum.finish() == record.checksum { Ok(None) } else { damage(Fault::WrongChecksum) }
    }

    /// Checks a fragment's files. An error means that one could not be looked at, which says nothing of its state.
    pub(in crate::table) fn first_damage(&self, fragment: &Fragment) -> Result<Option<Damage>> {
        for file in records::all_files(fragment) {
            if let Some(damage) = self.damage_to(&file)? {
                return Ok(Some(damage));
            }
        }
        Ok(None)
    }

    /// Fails if a fragment is damaged. Call it before rows are copied, or the copy would give damaged values a checksum
    /// that fits them.
    pub(in crate::table) fn ensure_intact(&self, fragment: &Fragment) -> Result<()> {
        self.first_damage(fragment)?.map_or(Ok(()), |damage| Err(damage.into()))
    }

    /// Whether the files of the fragment with this id are as they were written, as far as that can be known.
    pub fn is_intact(&self, fragment_id: u32) -> bool {
        self.fragment(fragment_id).is_some_and(|fragment| self.ensure_intact(fragment).is_ok())
    }
}

/// The sizes of the table's data and deletion files, by their paths within it.
pub struct FileSizes(HashMap<String, u64>);

impl FileSizes {
    /// Lists the two folders.
    pub fn list(store: &Store) -> Result<Self> {
        let mut sizes = HashMap::new();
        for folder in ["data", "_deletions"] {
            for file in store.list_children(folder)? {
                sizes.insert(format!("{folder}/{}", file.location.filename().unwrap_or_default()), file.size);
            }
        }
        Ok(Self(sizes))
    }

    /// The first of a version's files that is missing or has the wrong size.
    pub fn damage_to(&self, manifest: &Manifest) -> Option<Damage> {
        let mut files = manifest.fragments.iter().flat_map(records::all_files).filter(|file| !file.is_elsewhere);
        files.find_map(|file| {
            let fault = match self.0.get(&file.path) {
                None => Fault::Missing,
                Some(size) if file.size.is_some_and(|expected| expected != *size) => Fault::WrongSize,
                Some(_) => return None,
            };
            Some(Damage { path: file.path, fault })
        })
    }
}

impl Store {
    /// Fails if a version lacks a file. It looks at names and sizes only, so it is quick for a table of any size.
    pub(in crate::table) fn ensure_files_exist(&self, manifest: &Manifest) -> Result<()> {
        match FileSizes::list(self)?.damage_to(manifest) {
            Some(damage) => {
                Err(Error::from(damage).context(format_args!("version {} cannot be read", manifest.version)))
            }
            None => Ok(()),
        }
    }
}
