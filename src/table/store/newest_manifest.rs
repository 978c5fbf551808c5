//! Finds out whether the newest manifest is damaged or missing, and whether its spare can stand in.

use bytes::Bytes;
use lance_table::format::Manifest;
use lance_table::io::commit::ManifestNamingScheme;

use super::manifests::Reading;
use super::{Store, manifests, spares};
use crate::error::{Error, Result};
use crate::runtime::block_on;

/// The newest version, when its manifest is damaged or missing.
pub struct BadManifest {
    pub version: u64,
    /// Completes "the version ...".
    cause: &'static str,
    pub file_name: String,
    /// The copy of this very version's manifest, if that is sound.
    pub spare: Option<SpareManifest>,
    /// The version before it.
    earlier: Option<u64>,
}

/// The second copy of the newest manifest, which each commit leaves among the side files.
pub struct SpareManifest {
    pub manifest: Manifest,
    pub bytes: Bytes,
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

impl Store {
    /// Says what is wrong with the newest manifest, if anything is.
    pub(in crate::table) fn bad_newest_manifest(&self) -> Result<Option<BadManifest>> {
        // The spare is written after its manifest, so it is read before the listing.
        let spare = self.spare_manifest()?;
        let spare_version = spare.as_ref().map(|spare| spare.manifest.version);
        let manifests = self.manifests()?;
        let newest_listed = manifests.last().map(|(version, _)| *version);

        if let Some(version) = spare_version
            && spare_version > newest_listed
            && !self.was_set_aside(version)?
        {
            let known_name = manifests.last().and_then(|(_, file)| file.location.filename());
            let scheme = known_name.and_then(ManifestNamingScheme::detect_scheme).unwrap_or(ManifestNamingScheme::V2);
            let file_name = scheme.manifest_path(&self.base, version).filename().unwrap_or_default().into();
            let cause = "has lost its manifest";
            return Ok(Some(BadManifest { version, cause, file_name, spare, earlier: newest_listed }));
        }

        let Some(((version, file), before)) = manifests.split_last() else { return Ok(None) };
        let Reading::Damaged(cause) = block_on(self.read_manifest(file))? else { return Ok(None) };
        Ok(Some(BadManifest {
            version: *version,
            cause,
            file_name: file.location.filename().unwrap_or_default().into(),
            spare: spare.filter(|spare| spare.manifest.version == *version),
            earlier: before.last().map(|(version, _)| *version),
        }))
    }

    fn was_set_aside(&self, version: u64) -> Result<bool> {
        Ok(self.read_side_file(&format!("torn/{version}.manifest"))?.is_some())
    }

    /// Reads the spare of the newest manifest, if there is a sound one.
    pub(in crate::table) fn spare_manifest(&self) -> Result<Option<SpareManifest>> {
        let Some(bytes) = self.read_side_file(spares::NEWEST_MANIFEST)?.filter(|bytes| manifests::is_sealed(bytes))
        else {
            return Ok(None);
        };
        Ok(match block_on(manifests::parse(bytes.clone(), None)) {
            Reading::Sound(contents) => Some(SpareManifest { manifest: contents.manifest, bytes }),
            Reading::Damaged(_) | Reading::Gone => None,
        })
    }
}
