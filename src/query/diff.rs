//! How two versions differ.

use serde::Serialize;

use crate::error::Result;
use crate::table::{Address, Detail, Entry, Ledger, Query, Scan, SchemaChange, Snapshot};

/// The keys and fields that differ between two versions.
#[derive(Default, Serialize)]
pub struct Diff {
    pub from: u64,
    pub to: u64,
    pub added: Vec<String>,
    pub replaced: Vec<String>,
    pub removed: Vec<String>,
    /// The number of rows without a key, before and after.
    pub keyless: [usize; 2],
    pub schema_changes: Vec<SchemaChange>,
}

impl Diff {
    /// Compares two versions of one table. A row that compaction has only moved is no difference.
    pub fn between(before: &Snapshot, after: &Snapshot) -> Result<Self> {
        let old = Ledger::of(before)?;
        let new = Ledger::of(after)?;
        let mut diff = Self {
            from: before.version(),
            to: after.version(),
            keyless: [old.keyless().count(), new.keyless().count()],
            schema_changes: after.schema_changes_since(before),
            ..Self::default()
        };
        diff.removed.extend(old.entries.keys().filter(|key| !new.entries.contains_key(*key)).map(ToString::to_string));
        let mut moved: Vec<(&str, [&Entry; 2])> = Vec::new();
        for (key, now) in &new.entries {
            match old.entries.get(key).map(|then| (then, &then.source, &now.source)) {
                None => diff.added.push(key.to_string()),
                Some((_, Some(then), Some(now))) if then.gives_same_rows_as(now) => {}
                Some((then, None, None)) if then.rows == now.rows => {}
                Some((then, None, None)) => moved.push((key, [then, now])),
                Some(_) => diff.replaced.push(key.to_string()),
            }
        }
        // Without source details, only the content tells a replaced row from a compacted one.
        let rows = |side: usize| moved.iter().flat_map(move |(_, entries)| entries[side].rows.iter().copied());
        let digests = [content_digests(before, rows(0))?, content_digests(after, rows(1))?];
        let content = |entries: &[&Entry; 2], side: usize| {
            entries[side].rows.iter().map(|row| digests[side][row]).collect::<Vec<_>>()
        };
        diff.replaced.extend(
            moved
                .iter()
                .filter(|(_, entries)| content(entries, 0) != content(entries, 1))
                .map(|(key, _)| key.to_string()),
        );
        [&mut diff.added, &mut diff.replaced, &mut diff.removed].into_iter().for_each(|keys| keys.sort_unstable());
        Ok(diff)
    }
}

fn content_digests(
    snapshot: &Snapshot,
    rows: impl Iterator<Item = Address>,
) -> Result<rustc_hash::FxHashMap<Address, blake3::Hash>> {
    let mut scan = Scan::new(snapshot, &Query::default())?;
    scan.restrict_to(rows);
    let mut digests = Vec::new();
    scan.for_each_dataset(Detail::Everything, |dataset| {
        digests.push(ndkeep_decode::dataset::compare::fingerprint(&dataset, &[])?);
        Ok(())
    })?;
    Ok(scan.addresses()?.into_iter().zip(digests).collect())
}
