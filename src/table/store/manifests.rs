//! The files that each describe one version, and the checksum that we give them.
//!
//! Lance finds the parts of a manifest by their offsets, and never looks at what comes before the first. So ours
//! start with a seal: a mark, and the checksum of all that follows. No other writer inherits it.

use bytes::Bytes;
use futures::StreamExt;
use lance_file::format::{MAGIC, MAJOR_VERSION, MINOR_VERSION};
use lance_io::object_store::ObjectStore;
use lance_io::traits::{WriteExt, Writer};
use lance_table::format::{IndexMetadata, Manifest, Transaction};
use lance_table::io::commit::{ManifestLocation, ManifestNamingScheme};
use lance_table::io::manifest::{read_manifest, read_manifest_indexes, write_manifest};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};
use tokio::io::AsyncWriteExt;

use super::Store;
use super::checksums::Checksum;
use super::guard::guarded;
use crate::error::Result;
use crate::runtime::{block_on, check_interrupt};

/// The folder of the manifests.
pub const VERSIONS: &str = "_versions";
const SEAL_MARK: &[u8] = b"ndkeep:checksum=";
const SEAL_BYTES: usize = SEAL_MARK.len() + 32;
const READS_AT_ONCE: usize = 8;

/// What a manifest's file holds.
pub struct Contents {
    pub manifest: Manifest,
    pub indices: Vec<IndexMetadata>,
}

/// What came of reading a manifest that was listed.
pub enum Reading {
    Sound(Box<Contents>),
    /// With a cause that completes "the version ...".
    Damaged(&'static str),
    /// It has been cleaned up since it was listed.
    Gone,
}

/// The number in a manifest's name. A detached version of pylance has none.
pub fn version_of(file: &ObjectMeta) -> Option<u64> {
    let name = file.location.filename()?;
    ManifestNamingScheme::detect_scheme(name)?.parse_version(name)
}

/// Whether a file is a manifest, with or without a version's number.
pub fn is_manifest(file: &ObjectMeta) -> bool {
    file.location.extension() == Some("manifest")
}

/// Encodes a manifest as Lance would, with our seal in front.
pub async fn to_sealed_bytes(
    manifest: &mut Manifest,
    indices: Option<Vec<IndexMetadata>>,
    transaction: Option<Transaction>,
) -> lance::Result<Bytes> {
    let memory = ObjectStore::memory();
    let path = Path::from("manifest");
    let mut writer = memory.create(&path).await?;
    writer.write_all(&[0; SEAL_BYTES]).await?;
    let position = write_manifest(writer.as_mut(), manifest, indices, transaction).await?;
    writer.write_magics(position, MAJOR_VERSION, MINOR_VERSION, MAGIC).await?;
    Writer::shutdown(writer.as_mut()).await?;
    let written = memory.read_one_all(&path).await?;
    let body = &written[SEAL_BYTES..];
    Ok([SEAL_MARK, Checksum::of(body).as_bytes(), body].concat().into())
}

/// Whether a manifest starts with our seal, which those of other writers do not.
pub fn is_sealed(bytes: &[u8]) -> bool {
    bytes.starts_with(SEAL_MARK)
}

/// What is wrong with a manifest, as far as that shows without parsing it.
pub fn plain_damage(bytes: &[u8]) -> Option<&'static str> {
    if !bytes.ends_with(MAGIC) {
        return Some("is torn, as after a power cut");
    }
    let (seal, body) = bytes.split_at_checked(SEAL_BYTES).filter(|_| is_sealed(bytes))?;
    (seal[SEAL_MARK.len()..] != *Checksum::of(body).as_bytes()).then_some("is damaged: its checksum is wrong")
}

/// Checks and parses a manifest. It does so in memory, so that a failure means damage and never a failed request.
pub async fn parse(bytes: Bytes, expected_version: Option<u64>) -> Reading {
    if let Some(cause) = plain_damage(&bytes) {
        return Reading::Damaged(cause);
    }
    let parsed = guarded(async {
        let memory = ObjectStore::memory();
        let path = Path::from("manifest");
        let size = Some(bytes.len() as u64);
        memory.inner.put(&path, bytes.into()).await?;
        let manifest = read_manifest(&memory, &path, size).await?;
        // Lance takes any name for a type, and panics at an unknown one only when it is used.
        drop(arrow::datatypes::Schema::from(&manifest.schema));
        let naming_scheme = ManifestNamingScheme::V2;
        let location =
            ManifestLocation { version: manifest.version, path, size, naming_scheme, e_tag: None, identity: None };
        let indices = read_manifest_indexes(&memory, &location, &manifest).await?;
        Ok(Contents { manifest, indices })
    });
    match parsed.await {
        Ok(contents) if expected_version.is_none_or(|version| version == contents.manifest.version) => {
            Reading::Sound(Box::new(contents))
        }
        _ => Reading::Damaged("is damaged: it cannot be parsed"),
    }
}

impl Store {
    /// Each version's number and manifest, oldest first.
    pub(in crate::table) fn manifests(&self) -> Result<Vec<(u64, ObjectMeta)>> {
        let files = self.list_children(VERSIONS)?.into_iter();
        let mut manifests: Vec<_> = files.filter_map(|file| Some((version_of(&file)?, file))).collect();
        manifests.sort_by_key(|(version, _)| *version);
        Ok(manifests)
    }

    /// Fetches and checks one manifest. An error means a failed request, and never damage.
    pub(in crate::table) async fn read_manifest(&self, file: &ObjectMeta) -> Result<Reading> {
        Ok(match self.fetch(&file.location).await? {
            Some(bytes) => parse(bytes, version_of(file)).await,
            None => Reading::Gone,
        })
    }

    /// Reads several at once, and hands them over in order.
    pub(in crate::table) fn for_each_manifest<'a>(
        &self,
        files: impl IntoIterator<Item = &'a ObjectMeta>,
        mut each: impl FnMut(&'a ObjectMeta, Reading) -> Result<()>,
    ) -> Result<()> {
        let reads = futures::stream::iter(files).map(|file| async move { (file, self.read_manifest(file).await) });
        let mut readings = reads.buffered(READS_AT_ONCE);
        while let Some((file, reading)) = block_on(readings.next()) {
            check_interrupt()?;
            each(file, reading?)?;
        }
        Ok(())
    }
}
