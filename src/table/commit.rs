//! Publishes one version, if and only if it directly follows the version that it was prepared for.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use lance::dataset::transaction::{Operation, TransactionBuilder};
use lance::dataset::{CommitBuilder, WriteDestination};
use lance_file::version::LanceFileVersion;
use lance_io::object_store::ObjectStore;
use lance_table::format::{Fragment, IndexMetadata, Manifest, Transaction};
use lance_table::io::commit::{
    CommitError, CommitHandler, ConditionalPutCommitHandler, ManifestLocation, ManifestNamingScheme, ManifestWriter,
};
use lance_table::io::deletion::{relative_deletion_file_path, write_deletion_file};
use object_store::path::Path;
use serde::{Deserialize, Serialize};

use super::store::sync;
use super::{Address, Snapshot, Table};
use crate::error::{Error, Result};
use crate::runtime::{block_on, stage};
use crate::storage::disk_error;

const NOTE_KEY: &str = "ndkeep";

/// What `history` says about a version.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    pub action: String,
    pub run_id: Option<String>,
    pub recipe: Option<String>,
    pub step: Option<String>,
    pub counts: BTreeMap<String, u64>,
}

impl Note {
    pub fn of(action: &str) -> Self {
        Self { action: action.into(), ..Self::default() }
    }

    pub fn counting<const N: usize>(&self, counts: [(&str, usize); N]) -> Self {
        Self { counts: counts.map(|(name, count)| (name.into(), count as u64)).into(), ..self.clone() }
    }

    pub(super) fn read(properties: &HashMap<String, String>) -> Option<Self> {
        serde_json::from_str(properties.get(NOTE_KEY)?).ok()
    }
}

impl Table {
    /// Returns false, having changed nothing, when another writer came first.
    pub(super) fn commit(&mut self, operation: Operation, note: &Note) -> Result<bool> {
        let (store, read_version) = (&self.store, self.version().unwrap_or(0));
        let local =
            store.lease()?.zip(store.folder()).map(|(lease, table)| Folders { table, scratch: lease.folder.clone() });
        let properties = HashMap::from([(NOTE_KEY.into(), serde_json::to_string(note)?)]);
        let is_overwrite = matches!(operation, Operation::Overwrite { .. });
        let transaction =
            TransactionBuilder::new(read_version, operation).transaction_properties(Some(properties.into()));
        let destination = match &self.current {
            Some(current) => WriteDestination::Dataset(current.dataset.clone()),
            None => WriteDestination::Uri(&store.uri),
        };
        let mut builder = CommitBuilder::new(destination)
            .with_commit_handler(Arc::new(Successor { version: read_version + 1, local }))
            .with_store_params(store.parameters.clone())
            .with_session(store.session.clone())
            .with_skip_auto_cleanup(true)
            // Lance counts attempts here. With none, an overwrite would not look for newer versions.
            .with_max_retries(1);
        if is_overwrite {
            builder = builder.with_storage_format(LanceFileVersion::V2_2);
        }
        stage("before-commit");
        use lance::Error::{CommitConflict, DatasetAlreadyExists, IncompatibleTransaction, RetryableCommitConflict};
        match block_on(builder.execute(transaction.build())) {
            Ok(dataset) => self.current = Some(Snapshot::new(dataset)?),
            Err(
                CommitConflict { .. }
                | RetryableCommitConflict { .. }
                | IncompatibleTransaction { .. }
                | DatasetAlreadyExists { .. },
            ) => {
                return Ok(false);
            }
            Err(error) => return Err(Error::from(error).context("the commit failed")),
        }
        self.commits += 1;
        stage("after-commit");
        Ok(true)
    }

    /// Returns false when another writer came first.
    pub fn remove_rows(&mut self, rows: &[Address], note: &Note) -> Result<bool> {
        self.update(rows, Vec::new(), note)
    }

    /// Takes rows out and puts fragments in, in one version.
    pub(super) fn update(&mut self, rows: &[Address], new_fragments: Vec<Fragment>, note: &Note) -> Result<bool> {
        let current = self.snapshot()?;
        let mut by_fragment: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
        rows.iter().for_each(|address| by_fragment.entry(address.fragment).or_default().push(address.row));
        let (mut emptied, mut updated) = (Vec::new(), Vec::new());
        for fragment in current.fragments() {
            let Some(rows) = by_fragment.remove(&(fragment.id as u32)) else { continue };
            let mut deleted = current.deleted(fragment)?;
            deleted.extend(rows);
            if deleted.len() == current.physical_rows(fragment)? {
                emptied.push(fragment.id);
                continue;
            }
            let file = block_on(write_deletion_file(
                &self.store.base,
                fragment.id,
                current.version(),
                &deleted,
                &self.store.objects,
            ))?;
            if let Some((file, folder)) = file.as_ref().zip(self.store.folder()) {
                sync(&folder.join(relative_deletion_file_path(fragment.id, file)))?;
            }
            updated.push(Fragment { deletion_file: file, ..fragment.clone() });
        }
        assert!(by_fragment.is_empty(), "the addresses are from this version");
        self.commit(replacement(emptied, updated, new_fragments), note)
    }
}

pub fn replacement(
    removed_fragment_ids: Vec<u64>,
    updated_fragments: Vec<Fragment>,
    new_fragments: Vec<Fragment>,
) -> Operation {
    Operation::Update {
        removed_fragment_ids,
        updated_fragments,
        new_fragments,
        fields_modified: Vec::new(),
        compacted_sstables: Vec::new(),
        fields_for_preserving_frag_bitmap: Vec::new(),
        update_mode: None,
        inserted_rows_filter: None,
        updated_fragment_offsets: None,
    }
}

#[derive(Debug)]
struct Folders {
    table: std::path::PathBuf,
    scratch: std::path::PathBuf,
}

/// Refuses every version but one, so that Lance cannot rebase a commit onto work that we have not seen.
#[derive(Debug)]
struct Successor {
    version: u64,
    local: Option<Folders>,
}

#[async_trait::async_trait]
impl CommitHandler for Successor {
    fn is_version_not_found_definitive(&self) -> bool {
        true
    }

    /// A commit whose reply was lost counts when Lance finds it in the store. On a disk, the error was a failed sync.
    fn propagate_commit_error_after_success(&self) -> bool {
        self.local.is_some()
    }

    async fn commit(
        &self,
        manifest: &mut Manifest,
        indices: Option<Vec<IndexMetadata>>,
        base: &Path,
        store: &ObjectStore,
        write: ManifestWriter,
        naming_scheme: ManifestNamingScheme,
        transaction: Option<Transaction>,
    ) -> Result<ManifestLocation, CommitError> {
        if manifest.version != self.version {
            return Err(CommitError::CommitConflict);
        }
        let Some(folders) = &self.local else {
            return ConditionalPutCommitHandler
                .commit(manifest, indices, base, store, write, naming_scheme, transaction)
                .await;
        };
        let (memory, path) = (ObjectStore::memory(), naming_scheme.manifest_path(base, manifest.version));
        write(&memory, manifest, indices, &path, transaction).await?;
        let bytes = memory.read_one_all(&path).await?;
        let failed = |error: Error| CommitError::OtherError(lance::Error::io(error.message));
        let draft = folders.prepare(&bytes, manifest.transaction_file.as_deref()).map_err(failed)?;
        stage("manifest-written");
        // A cleanup may have freed this version's name again, so a free name alone proves nothing.
        if self.resolve_latest_location(base, store).await.is_ok_and(|latest| latest.version >= self.version)
            || !folders.publish(&draft, path.filename().unwrap_or_default()).map_err(failed)?
        {
            return Err(CommitError::CommitConflict);
        }
        let size = Some(bytes.len() as u64);
        Ok(ManifestLocation { version: manifest.version, path, size, naming_scheme, e_tag: None, identity: None })
    }
}

impl Folders {
    /// Writes a manifest under a private name, and syncs it and the names of all that it refers to.
    fn prepare(&self, manifest: &[u8], transaction_file: Option<&str>) -> Result<tempfile::NamedTempFile> {
        use std::io::Write;
        use std::os::unix::fs::PermissionsExt;
        let draft = || {
            std::fs::create_dir_all(self.table.join("_versions"))?;
            let mut draft = tempfile::Builder::new()
                .permissions(std::fs::Permissions::from_mode(0o666))
                .tempfile_in(&self.scratch)?;
            draft.write_all(manifest)?;
            draft.as_file().sync_all().map(|()| draft)
        };
        let draft = draft().map_err(|error| disk_error(&self.table, error))?;
        let transaction = format!("_transactions/{}", transaction_file.unwrap_or_default());
        let paths = [&transaction, "_transactions", "_deletions", "data", "."].map(|name| self.table.join(name));
        paths.iter().filter(|path| path.exists()).try_for_each(|path| sync(path))?;
        // The folder above need not be readable.
        let _ = sync(&self.table.join(".."));
        Ok(draft)
    }

    /// A hard link appears whole or not at all, and never replaces a file.
    fn publish(&self, draft: &tempfile::NamedTempFile, name: &str) -> Result<bool> {
        let versions = self.table.join("_versions");
        match std::fs::hard_link(draft.path(), versions.join(name)) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => return Ok(false),
            linked => linked.map_err(|error| disk_error(&versions, error))?,
        }
        stage("manifest-linked");
        sync(&versions).map(|()| true)
    }
}
