//! Mends the damage that needs no source file: to the newest manifest, and to deletion files.

use std::sync::Arc;

use object_store::{ObjectStoreExt, PutMode};

use crate::error::{Error, Result};
use crate::runtime::block_on;
use crate::table::layout::records;
use crate::table::read::snapshot::Snapshot;
use crate::table::store::checksums::Checksum;
use crate::table::store::manifests::VERSIONS;
use crate::table::store::tags::Tag;
use crate::table::store::{Store, spares};
use crate::table::write::handle::Table;

/// Something that was put right without a source file. It is shown as a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mended {
    /// This version's manifest has been put back from its spare.
    Manifest(u64),
    /// This version is no longer part of the table.
    SetAside(u64),
    /// This tag has gone with a version that was set aside.
    TagRemoved(String),
    /// The file at this path has been put back from its spare.
    DeletionFile(String),
}

impl std::fmt::Display for Mended {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Manifest(version) => write!(f, "The manifest of version {version} was put back from its spare."),
            Self::SetAside(version) => write!(f, "The torn version {version} was set aside."),
            Self::TagRemoved(name) => write!(f, "The tag {name} was removed with its version."),
            Self::DeletionFile(path) => write!(f, "{path} was put back from its spare."),
        }
    }
}

impl Store {
    /// Mends until the newest manifest is sound. One without a spare is an error, unless it may be set aside.
    pub(in crate::table) fn mend_manifests(&self, may_set_aside: bool) -> Result<Vec<Mended>> {
        let mut mended = Vec::new();
        while let Some(bad) = self.bad_newest_manifest()? {
            let place = format!("{VERSIONS}/{}", bad.file_name);
            if let Some(spare) = bad.spare {
                self.write_durably(&place, spare.bytes, PutMode::Overwrite)?;
                mended.push(Mended::Manifest(bad.version));
                break;
            }
            if !may_set_aside {
                let hint = "--force sets it aside, and with it the datasets that only it has";
                return Err(Error::from(bad).context(&self.uri).hint(hint));
            }
            // The number will be given to another version.
            for (name, tag) in self.all_tags()? {
                if matches!(tag, Tag::Version(version) if version == bad.version) {
                    self.remove_tag(&name)?;
                    mended.push(Mended::TagRemoved(name));
                }
            }
            let aside = self.path(&format!("_ndkeep/torn/{}.manifest", bad.version));
            block_on(self.objects.inner.rename(&self.path(&place), &aside))?;
            mended.push(Mended::SetAside(bad.version));
        }
        Ok(mended)
    }
}

impl Snapshot {
    /// Puts back each damaged deletion file whose spare is sound.
    pub(in crate::table) fn mend_deletion_files(&self) -> Result<Vec<Mended>> {
        let mut mended = Vec::new();
        for file in self.fragments().iter().filter_map(records::deletion_file) {
            if let Some(record) = self.records().get(&file.path)
                && self.damage_to(&file)?.is_some()
                && let Some(spare) = self.store.read_side_file(&spares::name_for(&file.path))?
                && Checksum::of(&spare) == record.checksum
            {
                self.store.write_durably(&file.path, spare, PutMode::Overwrite)?;
                mended.push(Mended::DeletionFile(file.path));
            }
        }
        Ok(mended)
    }
}

impl Table {
    /// Opens a table, and mends what can be mended from within.
    ///
    /// Without `may_set_aside`, a version that cannot be mended is an error.
    pub fn open_mended(store: Arc<Store>, may_set_aside: bool) -> Result<(Self, Vec<Mended>)> {
        let mut mended = store.mend_manifests(may_set_aside)?;
        let table = Self::open(store)?;
        if let Some(current) = &table.current {
            mended.extend(current.mend_deletion_files()?);
        }
        Ok((table, mended))
    }
}
