//! Where a row came from. It is committed with the row, so the table is its own ledger.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, StringArray, StructArray,
    TimestampNanosecondArray, UInt32Array, UInt64Array,
};
use arrow::datatypes::{Field, Int64Type, TimestampNanosecondType, UInt32Type, UInt64Type};
use rustc_hash::FxHashMap;

use super::fixed::{AppliedFix, Fixed};
use super::options::Compression;
use super::{REPAIR_HINT, compressed, names};
use crate::error::{Error, Result};
use crate::sources::{Digest, Fingerprint};

/// What the details count toward `max_fields`. It stays the same when one is added, so that a limit keeps its meaning.
pub const LEAVES: usize = 10;

/// The file that a dataset was read from, as it was then.
#[derive(Clone, Debug)]
pub struct Source {
    pub path: Box<str>,
    pub fingerprint: Fingerprint,
    pub digest: Digest,
    pub rank: i64,
    /// Whether a `correct` step has stored it.
    pub corrected: bool,
    /// A digest of the `read` options.
    pub options: Arc<str>,
    /// The place that `path` started from. `None` in rows of the first release.
    pub root: Option<Arc<str>>,
    /// Whether the rows hold all that the file does. `None` in rows of the first release.
    pub is_complete: Option<bool>,
    /// `None` if no fix has had anything to do with it.
    pub fixed: Option<Arc<Fixed>>,
}

impl Source {
    /// The fixes that its rows have got.
    pub fn applied_fixes(&self) -> &[AppliedFix] {
        self.fixed.as_ref().map_or(&[], |fixed| &fixed.applied)
    }

    /// Whether they have got one that does the same as this.
    pub fn has_fix(&self, fix: &AppliedFix) -> bool {
        self.applied_fixes().iter().any(|applied| applied.action == fix.action)
    }

    /// Whether two datasets are from one file, which was read and fixed in the same way.
    pub fn gives_same_rows_as(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|source| source.applied_fixes().iter().map(|fix| &fix.action));
        (self.digest, &self.path, self.rank, &self.options) == (other.digest, &other.path, other.rank, &other.options)
            && ours.eq(theirs)
    }
}

/// All source details of one row.
#[derive(Clone, Debug)]
pub struct Origin {
    pub key: Box<str>,
    pub source: Source,
    /// The row's number within a split file, from 0.
    pub part: u32,
}

/// Builds the column of source details. A row from Python has none.
///
/// The fields for fixes are left out where no row needs them, so a table without fixes does not have them.
pub fn encode(origins: &[Option<&Origin>], compression: Compression) -> (Field, ArrayRef) {
    let has_fixes = origins.iter().flatten().any(|origin| origin.source.fixed.is_some());
    encode_fields(origins, has_fixes, compression)
}

/// The column with every field that it can have.
pub fn whole_field() -> Field {
    encode_fields(&[], true, Compression::None).0
}

/// A text for each row that has a record of fixes. Most rows share theirs.
fn texts_of_fixes(origins: &[Option<&Origin>], text: fn(&Fixed) -> Option<String>) -> ArrayRef {
    let mut known: FxHashMap<*const Fixed, Option<Arc<str>>> = FxHashMap::default();
    let text_of = |origin: &Option<&Origin>| {
        let fixed = (*origin)?.source.fixed.as_ref()?;
        known.entry(Arc::as_ptr(fixed)).or_insert_with(|| text(fixed).map(Arc::from)).clone()
    };
    Arc::new(origins.iter().map(text_of).collect::<StringArray>())
}

fn encode_fields(origins: &[Option<&Origin>], with_fixes: bool, compression: Compression) -> (Field, ArrayRef) {
    fn column<'a, A: FromIterator<Option<T>> + Array + 'static, T>(
        origins: &[Option<&'a Origin>],
        value: impl Fn(&'a Origin) -> Option<T>,
    ) -> ArrayRef {
        Arc::new(origins.iter().map(|origin| origin.and_then(&value)).collect::<A>())
    }
    let mut columns = vec![
        ("key", column::<StringArray, _>(origins, |origin| Some(&origin.key))),
        ("path", column::<StringArray, _>(origins, |origin| Some(&origin.source.path))),
        ("size", column::<UInt64Array, _>(origins, |origin| Some(origin.source.fingerprint.bytes()))),
        ("modified", column::<TimestampNanosecondArray, _>(origins, |origin| Some(origin.source.fingerprint.modified))),
        ("etag", column::<StringArray, _>(origins, |origin| origin.source.fingerprint.etag.as_ref())),
        ("digest", column::<StringArray, _>(origins, |origin| Some(String::from(origin.source.digest)))),
        ("rank", column::<Int64Array, _>(origins, |origin| Some(origin.source.rank))),
        ("corrected", column::<BooleanArray, _>(origins, |origin| Some(origin.source.corrected))),
        ("options", column::<StringArray, _>(origins, |origin| Some(&origin.source.options))),
        ("part", column::<UInt32Array, _>(origins, |origin| Some(origin.part))),
        ("root", column::<StringArray, _>(origins, |origin| origin.source.root.as_ref())),
        ("complete", column::<BooleanArray, _>(origins, |origin| origin.source.is_complete)),
    ];
    if with_fixes {
        columns.push(("fixes", texts_of_fixes(origins, Fixed::shown)));
        columns.push(("fixing", texts_of_fixes(origins, |fixed| serde_json::to_string(fixed).ok())));
    }
    let field = |(name, array): &(&str, ArrayRef)| {
        let is_varied_text = matches!(*name, "key" | "path" | "digest" | "fixes" | "fixing");
        compressed(
            Field::new(*name, array.data_type().clone(), true),
            if is_varied_text { compression } else { Compression::None },
        )
    };
    let present = origins.iter().map(Option::is_some).collect();
    let fields = columns.iter().map(field).collect();
    let array = StructArray::new(fields, columns.into_iter().map(|(_, array)| array).collect(), Some(present));
    (Field::new(names::SOURCE, array.data_type().clone(), true), Arc::new(array))
}

/// The source details of each row of a batch. Without their column, no row has any.
pub fn of_rows(batch: &RecordBatch) -> Result<Vec<Option<Origin>>> {
    let Some(column) = batch.column_by_name(names::SOURCE) else { return Ok(vec![None; batch.num_rows()]) };
    try_decode(column)
        .ok_or_else(|| Error::stopped(format!("the column {} is damaged", names::SOURCE)).hint(REPAIR_HINT))
}

fn try_decode(column: &dyn Array) -> Option<Vec<Option<Origin>>> {
    let all = column.as_struct_opt()?;
    let text = |name| all.column_by_name(name)?.as_string_opt::<i32>();
    let key = text("key")?;
    let path = text("path")?;
    let etag = text("etag")?;
    let digest = text("digest")?;
    let options = text("options")?;
    let size = all.column_by_name("size")?.as_primitive_opt::<UInt64Type>()?;
    let modified = all.column_by_name("modified")?.as_primitive_opt::<TimestampNanosecondType>()?;
    let rank = all.column_by_name("rank")?.as_primitive_opt::<Int64Type>()?;
    let part = all.column_by_name("part")?.as_primitive_opt::<UInt32Type>()?;
    let corrected = all.column_by_name("corrected")?.as_boolean_opt()?;
    let root = text("root");
    let complete = all.column_by_name("complete").and_then(|column| column.as_boolean_opt());
    let fixing = text("fixing");
    let mut shared_fixes: FxHashMap<&str, Arc<Fixed>> = FxHashMap::default();
    // Neighbouring rows mostly have the same options and root, so they share the text.
    let mut shared_options: Arc<str> = "".into();
    let mut shared_root: Option<Arc<str>> = None;
    let origin = |row| {
        if all.is_null(row) || key.is_null(row) {
            return Some(None);
        }
        if *shared_options != *options.value(row) {
            shared_options = options.value(row).into();
        }
        let root = root.filter(|root| root.is_valid(row)).map(|root| root.value(row));
        if shared_root.as_deref() != root {
            shared_root = root.map(Arc::from);
        }
        let etag = etag.is_valid(row).then(|| etag.value(row).into());
        let fixed = match fixing.filter(|fixing| fixing.is_valid(row)).map(|fixing| fixing.value(row)) {
            Some(json) if !shared_fixes.contains_key(json) => {
                Some(shared_fixes.entry(json).or_insert(serde_json::from_str(json).ok()?).clone())
            }
            json => json.map(|json| shared_fixes[json].clone()),
        };
        let source = Source {
            path: path.value(row).into(),
            fingerprint: Fingerprint { size: Some(size.value(row)), modified: modified.value(row), etag },
            digest: Digest::from_hex(digest.value(row))?,
            rank: rank.value(row),
            corrected: corrected.value(row),
            options: shared_options.clone(),
            root: shared_root.clone(),
            is_complete: complete.filter(|complete| complete.is_valid(row)).map(|complete| complete.value(row)),
            fixed,
        };
        Some(Some(Origin { key: key.value(row).into(), source, part: part.value(row) }))
    };
    (0..all.len()).map(origin).collect()
}
