//! Makes an earlier version the newest.

use std::sync::Arc;

use lance::dataset::transaction::Operation;

use super::claims::Claim;
use super::mend::Mended;
use crate::error::{Error, ErrorKind, Result};
use crate::table::layout::note::Note;
use crate::table::read::snapshot::Snapshot;
use crate::table::store::Store;
use crate::table::write::handle::{Attempt, Table};

/// What a restore has done.
pub struct Restored {
    /// The version whose content is back.
    pub restored: u64,
    /// The newest version now.
    pub version: u64,
    pub mended: Vec<Mended>,
}

impl Table {
    /// Restores the version with this number or tag. It reads all its files first, so that a damaged version never
    /// becomes the newest.
    pub fn restore(store: Arc<Store>, reference: &str) -> Result<Restored> {
        let restored = store.version_named(reference)?;
        let mut mended = Vec::new();
        if let Some(bad) = store.bad_newest_manifest()?
            && bad.version == restored
            && let Some(spare) = bad.spare
        {
            store.ensure_files_exist(&spare.manifest)?;
            mended = store.mend_manifests(false)?;
        }
        // This comes before the claim, which would make a folder where there is no table.
        let snapshot = Snapshot::at(&store, restored)?;
        let _held = Claim::hold(&store, restored)?;
        if store.manifests()?.iter().all(|(version, _)| *version != restored) {
            let error = Error::usage(format!("version {restored} has been cleaned up"));
            return Err(error.hint("`ndkeep history` lists the versions"));
        }
        mended.extend(snapshot.mend_deletion_files()?);
        for fragment in snapshot.fragments() {
            snapshot.ensure_intact(fragment).map_err(|error| match error.kind {
                ErrorKind::Stopped => error.context(format_args!("version {restored} cannot be restored")).hint(
                    "restore another version, or mend the newest with `ndkeep verify TABLE --recipe RECIPE --repair`",
                ),
                _ => error,
            })?;
        }
        mended.extend(store.mend_manifests(true)?);

        let mut table = Self::open(store)?;
        let note = Note::of("restore").with_counts([("version", restored as usize)]);
        table.retrying(|table| {
            if table.version() == Some(restored) {
                return Ok(Attempt::Done(()));
            }
            table.commit(Operation::Restore { version: restored }, &note)
        })?;
        Ok(Restored { restored, version: table.snapshot()?.version(), mended })
    }
}
