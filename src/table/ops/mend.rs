//! Mends the damage that needs no source file: to the newest manifest, and to deletion files.

use std::sync::Arc;

use bytes::Bytes;
use lance_table::format::Manifest;
use lance_table::io::commit::ManifestNamingScheme;
use object_store::{ObjectStoreExt, PutMode};

use crate::error::{Error, Result};
use crate::runtime::block_on;
use crate::table::layout::records;
use crate::table::read::snapshot::Snapshot;
use crate::table::store::checksums::Checksum;
use crate::table::store::manifests::{Reading, VERSIONS};
use crate::table::store::tags::Tag;
use crate::table::store::{Store, manifests, spares};
use crate::table::write::handle::Table;

/// The newest version, when its manifest is damaged or missing.
pub struct BadManifest {
    pub version: u64,
    /// Completes "the version ...".
    cause: &'static str,
    /// Its file's name.
    name: String,
    pub(in crate::table) spare: Option<SpareManifest>,
    /// The version before it.
    earlier: Option<u64>,
}

pub struct SpareManifest {
    pub manifest: Manifest,
    bytes: Bytes,
}

impl From<BadManifest> for Error {
    fn from(bad: BadManifest) -> Self {
        let BadManifest { version, cause, .. } = bad;
        let from_spare = format!("`ndkeep restore TABLE {version}` brings it back from its spare copy");
        let hint = match (bad.spare.is_some(), bad.earlier) {
            (true, None) => from_spare,
            (true, Some(earlier)) => format!("{from_spare}; `ndkeep restore TABLE {earlier}` goes back before it"),
            (false, Some(earlier)) => {
                format!("`ndkeep restore TABLE {earlier}` sets it aside; the next run does its work again")
            }
            (false, None) => "a run with --rebuild --force builds the table again from its files".into(),
        };
        Error::stopped(format!("its newest version, {version}, {cause}")).hint(hint)
    }
}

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
    pub fn bad_newest_manifest(&self) -> Result<Option<BadManifest>> {
        // The spare is written after its manifest, so it is read before the listing.
        let mut spare = self.spare_manifest()?;
        let manifests = self.manifests()?;
        let newest = manifests.last().map(|(version, _)| *version);
        if let Some(spare) = spare.take_if(|spare| Some(spare.manifest.version) > newest)
            && let version = spare.manifest.version
            && self.read_own(&format!("torn/{version}.manifest"))?.is_none()
        {
            let known_name = manifests.last().and_then(|(_, file)| file.location.filename());
            let scheme = known_name.and_then(ManifestNamingScheme::detect_scheme).unwrap_or(ManifestNamingScheme::V2);
            let name = scheme.manifest_path(&self.base, version).filename().unwrap_or_default().into();
            let cause = "has lost its manifest";
            return Ok(Some(BadManifest { version, cause, name, spare: Some(spare), earlier: newest }));
        }
        let Some(((version, file), before)) = manifests.split_last() else { return Ok(None) };
        let Reading::Damaged(cause) = block_on(self.read_manifest(file))? else { return Ok(None) };
        Ok(Some(BadManifest {
            version: *version,
            cause,
            name: file.location.filename().unwrap_or_default().into(),
            spare: spare.filter(|spare| spare.manifest.version == *version),
            earlier: before.last().map(|(version, _)| *version),
        }))
    }

    pub(in crate::table) fn spare_manifest(&self) -> Result<Option<SpareManifest>> {
        let Some(bytes) = self.read_own(spares::NEWEST_MANIFEST)?.filter(|bytes| manifests::is_sealed(bytes)) else {
            return Ok(None);
        };
        Ok(match block_on(manifests::parse(bytes.clone(), None)) {
            Reading::Sound(contents) => Some(SpareManifest { manifest: contents.manifest, bytes }),
            _ => None,
        })
    }

    /// Goes on until the newest manifest is sound. One without a spare is an error unless it may be set aside.
    pub(in crate::table) fn mend_manifests(&self, may_set_aside: bool) -> Result<Vec<Mended>> {
        let mut mended = Vec::new();
        while let Some(bad) = self.bad_newest_manifest()? {
            let place = format!("{VERSIONS}/{}", bad.name);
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
    pub(in crate::table) fn mend_deletion_files(&self) -> Result<Vec<Mended>> {
        let mut mended = Vec::new();
        for file in self.fragments().iter().filter_map(records::deletion_file) {
            if let Some(record) = self.records().get(&file.path)
                && self.damage_to(&file)?.is_some()
                && let Some(spare) = self.store.read_own(&spares::name_for(&file.path))?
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
    /// Opens a table after mending what can be mended from within.
    pub fn open_mended(store: Arc<Store>, may_set_aside: bool) -> Result<(Self, Vec<Mended>)> {
        let mut mended = store.mend_manifests(may_set_aside)?;
        let table = Self::open(store)?;
        if let Some(current) = &table.current {
            mended.extend(current.mend_deletion_files()?);
        }
        Ok((table, mended))
    }
}
