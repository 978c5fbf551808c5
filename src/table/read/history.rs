//! The versions that can be read, and who made each.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures::StreamExt;
use ndkeep_decode::warning::{Warning, WarningKind};
use serde::Serialize;

use super::damage::FileSizes;
use super::snapshot::Snapshot;
use crate::error::Result;
use crate::runtime::block_on;
use crate::table::layout::note::Note;
use crate::table::store::Store;
use crate::table::store::guard::guarded;
use crate::table::store::manifests::{Reading, version_of};
use crate::table::store::tags::Tag;

/// One version, as `history` lists it.
#[derive(Serialize)]
pub struct HistoryEntry {
    pub version: u64,
    pub time: DateTime<Utc>,
    #[serde(flatten)]
    pub note: Note,
    pub tags: Vec<String>,
}

/// All versions that a table has now.
#[derive(Default)]
pub struct History {
    /// Oldest first.
    pub entries: Vec<HistoryEntry>,
    /// One for each version that is left out because it cannot be read.
    pub warnings: Vec<Warning>,
}

impl History {
    /// Lists the versions. It needs no sound newest one, so that it can show the way back to an earlier one.
    pub fn of(store: &Arc<Store>) -> Result<Self> {
        let manifests = store.manifests()?;
        // A version's files are there before its manifest, and go after it.
        let sizes = FileSizes::list(store)?;
        let tags = store.all_tags()?;
        let mut history = Self::default();
        store.for_each_manifest(manifests.iter().map(|(_, file)| file), |file, reading| {
            let version = version_of(file).expect("listed by its version");
            match reading {
                Reading::Gone => {}
                Reading::Damaged(cause) => history.leave_out(version, format!("its manifest {cause}")),
                Reading::Sound(contents) => match sizes.damage_to(&contents.manifest) {
                    Some(damage) => history.leave_out(version, damage.to_string()),
                    None => history.add(version, contents.manifest.timestamp(), &tags),
                },
            }
            Ok(())
        })?;
        if manifests.is_empty() {
            // This gives the error that there is no table.
            Snapshot::newest(store)?;
        } else if history.entries.is_empty() && history.warnings.is_empty() {
            // A cleanup has freed all that was listed, so there is a newer version.
            return Self::of(store);
        }
        history.read_notes(store)?;
        Ok(history)
    }

    fn add(&mut self, version: u64, time: DateTime<Utc>, all_tags: &BTreeMap<String, Tag>) {
        let own = all_tags.iter().filter(|(_, tag)| matches!(tag, Tag::Version(tagged) if *tagged == version));
        let tags = own.map(|(name, _)| name.clone()).collect();
        self.entries.push(HistoryEntry { version, time, note: Note::default(), tags });
    }

    fn leave_out(&mut self, version: u64, cause: String) {
        let message = format!("version {version} is left out, as it cannot be read: {cause}");
        self.warnings.push(Warning::new(WarningKind::Damaged, message));
    }

    fn read_notes(&mut self, store: &Arc<Store>) -> Result<()> {
        let Some(latest) = self.entries.last() else { return Ok(()) };
        // A cleanup may have removed it meanwhile, and then there is a newer one.
        let dataset = Snapshot::at(store, latest.version).or_else(|_| Snapshot::newest(store))?.dataset;
        let versions = futures::stream::iter(self.entries.iter().map(|entry| entry.version));
        let reads = versions.map(|version| guarded(dataset.read_version_transaction(version))).buffered(8);
        let notes = reads.map(|found| {
            let transaction = found.ok()?.transaction?;
            let ours = transaction.transaction_properties.as_deref().and_then(Note::from_properties);
            Some(ours.unwrap_or_else(|| Note::of(&transaction.operation.name().to_lowercase())))
        });
        let notes: Vec<Option<Note>> = block_on(notes.collect());
        for (entry, note) in self.entries.iter_mut().zip(notes) {
            entry.note = note.unwrap_or_default();
        }
        Ok(())
    }
}
