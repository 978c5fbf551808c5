//! Looking at earlier versions, naming them, and going back to one.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt};
use lance::dataset::transaction::Operation;
use object_store::ObjectStoreExt;
use serde::Serialize;

use super::scan::{Query, Scan};
use super::{Note, Snapshot, Store, Table};
use crate::error::{Error, Result};
use crate::failure::Warning;
use crate::runtime::block_on;

#[derive(Serialize)]
pub struct HistoryEntry {
    pub version: u64,
    pub time: DateTime<Utc>,
    #[serde(flatten)]
    pub note: Note,
    pub tags: Vec<String>,
}

pub fn tag_name(text: &str) -> Result<String> {
    if text.chars().all(|character| character.is_ascii_digit()) {
        return Err(
            Error::usage(format!("the tag `{text}` would pass for a version number")).hint("add a letter, as in v1")
        );
    }
    if text.len() > 200 || lance::dataset::refs::check_valid_tag(text).is_err() {
        let hint = "use up to 200 letters, digits, `-`, `_` and single dots between them";
        return Err(Error::usage(format!("`{text}` cannot be a tag")).hint(hint));
    }
    Ok(text.into())
}

impl Table {
    /// The version with this number or tag, or else the newest.
    pub fn checkout(&self, reference: Option<&str>) -> Result<Snapshot> {
        let current = self.snapshot()?;
        let Some(reference) = reference else { return Ok(current) };
        let version = match reference.parse() {
            Ok(version) => version,
            Err(_) => {
                let tags = self.tags()?;
                *tags.get(reference).ok_or_else(|| unknown_tag(reference, &tags))?
            }
        };
        if version == current.version() {
            return Ok(current);
        }
        if !block_on(current.dataset.version_refs())?.iter().any(|known| known.version == version) {
            let cause =
                if (1..current.version()).contains(&version) { "has been cleaned up" } else { "does not exist" };
            return Err(Error::usage(format!("version {version} {cause}")).hint("`ndkeep history` lists the versions"));
        }
        Snapshot::new(block_on(current.dataset.checkout_version(version))?)
    }

    pub fn tags(&self) -> Result<BTreeMap<String, u64>> {
        let tags = block_on(self.snapshot()?.dataset.tags().list())?;
        Ok(tags.into_iter().map(|(name, tag)| (name, tag.version)).collect())
    }

    /// Returns the version that keeps the tag instead, if it is taken and may not move.
    pub fn tag(&self, name: &str, version: u64, may_move: bool) -> Result<Option<u64>> {
        let dataset = self.snapshot()?.dataset;
        let mut holder = self.tags()?.get(name).copied();
        if holder.is_none()
            && let Err(error) = block_on(dataset.tags().create(name, version))
        {
            // Another run may have made it in the same moment.
            holder = Some(self.tags()?.get(name).copied().ok_or(error)?);
        }
        match holder.filter(|&holder| holder != version) {
            Some(_) if may_move => block_on(dataset.tags().update(name, version))?,
            Some(holder) => return Ok(Some(holder)),
            None => {}
        }
        Ok(None)
    }

    pub fn remove_tag(&self, name: &str) -> Result<u64> {
        let tags = self.tags()?;
        let version = *tags.get(name).ok_or_else(|| unknown_tag(name, &tags))?;
        block_on(self.snapshot()?.dataset.tags().delete(name))?;
        Ok(version)
    }

    /// Oldest first.
    pub fn history(&self) -> Result<Vec<HistoryEntry>> {
        let (dataset, tags) = (self.snapshot()?.dataset, self.tags()?);
        let versions = futures::stream::iter(block_on(dataset.version_refs())?);
        let entries =
            versions.map(|known| dataset.read_version_transaction(known.version)).buffered(8).map_ok(|found| {
                let note = found.transaction.map(|transaction| {
                    let ours = transaction.transaction_properties.as_deref().and_then(Note::read);
                    ours.unwrap_or_else(|| Note::of(&transaction.operation.name().to_lowercase()))
                });
                let tags = tags.iter().filter(|(_, version)| **version == found.version).map(|(name, _)| name.clone());
                HistoryEntry {
                    version: found.version,
                    time: found.timestamp,
                    note: note.unwrap_or_default(),
                    tags: tags.collect(),
                }
            });
        let still_there =
            entries.filter(|entry| std::future::ready(!entry.as_ref().is_err_and(lance::Error::is_not_found)));
        Ok(block_on(still_there.try_collect())?)
    }

    /// Makes an earlier version the newest. Returns the table, the version restored, and a torn one that was set aside.
    pub fn restore(store: Arc<Store>, reference: &str) -> Result<(Self, u64, Option<u64>)> {
        let torn = store.torn_version().filter(|(version, _)| *version > 1);
        if let Some((version, path)) = &torn {
            block_on(store.objects.inner.rename(path, &store.path(&format!("_ndkeep/torn/{version}.manifest"))))?;
        }
        let mut table = Self::open(store)?;
        let version = table.checkout(Some(reference))?.version();
        let note = Note::of("restore").counting([("version", version as usize)]);
        table.retrying(|table| {
            Ok((table.version() == Some(version) || table.commit(Operation::Restore { version }, &note)?).then_some(()))
        })?;
        Ok((table, version, torn.map(|(version, _)| version)))
    }

    /// Deletes the datasets that match, with the other rows of a split file. Returns their labels, a row each.
    pub fn delete(&mut self, filter: &str) -> Result<(Vec<String>, Vec<Warning>)> {
        self.retrying(|table| {
            let current = table.snapshot()?;
            let scan = Scan::new(&current, &Query { filter: Some(filter.into()), ..Query::default() })?;
            let matched: rustc_hash::FxHashSet<_> = scan.addresses()?.into_iter().collect();
            let ledger = super::Ledger::of(&current)?;
            let files = ledger
                .entries
                .values()
                .filter(|entry| entry.source.is_some() && entry.rows.iter().any(|row| matched.contains(row)));
            let mut rows: Vec<_> = files.flat_map(|entry| &entry.rows).chain(&matched).copied().collect();
            rows.sort_unstable();
            rows.dedup();
            let (labels, note) = (current.labels(&rows)?, Note::of("delete").counting([("removed", rows.len())]));
            Ok((rows.is_empty() || table.remove_rows(&rows, &note)?).then_some((labels, scan.warnings)))
        })
    }
}

fn unknown_tag(name: &str, tags: &BTreeMap<String, u64>) -> Error {
    let error =
        Error::usage(format!("the table has no tag `{name}`")).hint("`ndkeep history` lists the versions and tags");
    error.suggest(name, tags.keys().map(String::as_str))
}
