//! The versions that can be read, and who made each.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures::StreamExt;
use lance_table::format::Manifest;
use ndkeep_decode::failure::Warning;
use serde::Serialize;

use super::snapshot::Snapshot;
use crate::error::{Error, Result};
use crate::runtime::block_on;
use crate::table::layout::records;
use crate::table::store::Store;
use crate::table::store::checksums::{Damage, Fault};
use crate::table::store::guard::guarded;
use crate::table::store::manifests::{Reading, version_of};
use crate::table::store::tags::Tag;
use crate::table::write::commit::Note;

#[derive(Serialize)]
pub struct HistoryEntry {
    pub version: u64,
    pub time: DateTime<Utc>,
    #[serde(flatten)]
    pub note: Note,
    pub tags: Vec<String>,
}

#[derive(Default)]
pub struct History {
    /// Oldest first.
    pub entries: Vec<HistoryEntry>,
    /// One for each version that is left out because it cannot be read.
    pub warnings: Vec<Warning>,
}

/// The sizes of the table's data and deletion files, by their paths within it.
struct Sizes(HashMap<String, u64>);

impl Sizes {
    fn list(store: &Store) -> Result<Self> {
        let mut sizes = HashMap::new();
        for folder in ["data", "_deletions"] {
            for file in store.list_children(folder)? {
                sizes.insert(format!("{folder}/{}", file.location.filename().unwrap_or_default()), file.size);
            }
        }
        Ok(Self(sizes))
    }

    /// The first of a version's files that is missing or has the wrong size.
    fn damage_to(&self, manifest: &Manifest) -> Option<Damage> {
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
    /// Looks at names and sizes only, so it is quick for a table of any size.
    pub(in crate::table) fn ensure_files_exist(&self, manifest: &Manifest) -> Result<()> {
        match Sizes::list(self)?.damage_to(manifest) {
            Some(damage) => {
                Err(Error::from(damage).context(format_args!("version {} cannot be read", manifest.version)))
            }
            None => Ok(()),
        }
    }
}

impl History {
    /// Needs no sound newest version, so that it can show the way back to one.
    pub fn of(store: &Arc<Store>) -> Result<Self> {
        let manifests = store.manifests()?;
        // A version's files are there before its manifest, and go after it.
        let sizes = Sizes::list(store)?;
        let tags = store.all_tags()?;
        let mut history = Self::default();
        store.for_each_manifest(manifests.iter().map(|(_, file)| file), |file, reading| {
            let version = version_of(file).expect("listed by its version");
            let cause = match reading {
                Reading::Gone => return Ok(()),
                Reading::Damaged(cause) => format!("its manifest {cause}"),
                Reading::Sound(contents) => match sizes.damage_to(&contents.manifest) {
                    Some(damage) => damage.to_string(),
                    None => {
                        let own = tags.iter().filter(|(_, tag)| matches!(tag, Tag::Version(own) if *own == version));
                        let tags = own.map(|(name, _)| name.clone()).collect();
                        let time = contents.manifest.timestamp();
                        history.entries.push(HistoryEntry { version, time, note: Note::default(), tags });
                        return Ok(());
                    }
                },
            };
            let message = format!("version {version} is left out, as it cannot be read: {cause}");
            history.warnings.push(Warning::new("damaged", message));
            Ok(())
        })?;
        if history.entries.is_empty() && history.warnings.is_empty() {
            return if manifests.is_empty() { Snapshot::newest(store).map(|_| history) } else { Self::of(store) };
        }
        history.read_notes(store)?;
        Ok(history)
    }

    fn read_notes(&mut self, store: &Arc<Store>) -> Result<()> {
        let Some(latest) = self.entries.last() else { return Ok(()) };
        // A cleanup may have removed it meanwhile, and then there is a newer one.
        let dataset = Snapshot::at(store, latest.version).or_else(|_| Snapshot::newest(store))?.dataset;
        let versions = futures::stream::iter(self.entries.iter().map(|entry| entry.version));
        let reads = versions.map(|version| guarded(dataset.read_version_transaction(version))).buffered(8);
        let notes = reads.map(|found| {
            let transaction = found.ok()?.transaction?;
            let ours = transaction.transaction_properties.as_deref().and_then(Note::read);
            Some(ours.unwrap_or_else(|| Note::of(&transaction.operation.name().to_lowercase())))
        });
        let notes: Vec<Option<Note>> = block_on(notes.collect());
        for (entry, note) in self.entries.iter_mut().zip(notes) {
            entry.note = note.unwrap_or_default();
        }
        Ok(())
    }
}
