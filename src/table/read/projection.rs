//! Chooses some of a table's fields, down to single leaves.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::SchemaRef;
use lance_core::datatypes::{BlobHandling, Field as LanceField, Schema as LanceSchema};
use lance_table::format::Fragment;
use rustc_hash::FxHashSet;

use crate::error::Result;

/// Some fields of a table, as Lance and as Arrow know them.
pub struct Projection {
    pub fields: LanceSchema,
    pub schema: SchemaRef,
}

impl Projection {
    /// The leaves that `keep` takes. It gets the names on the way down to each, and the leaf itself.
    pub fn select(all: &LanceSchema, keep: impl Fn(&[&str], &LanceField) -> bool) -> Self {
        let mut path = Vec::new();
        let kept = all.fields.iter().filter_map(|field| select_within(field, &mut path, &keep)).collect();
        let fields = LanceSchema { fields: kept, metadata: all.metadata.clone() };
        Self { schema: Arc::new((&fields).into()), fields }
    }

    /// One without any field.
    pub fn empty() -> Self {
        Self::select(&LanceSchema::default(), |_, _| false)
    }

    /// The part of it that these fragments have data for.
    pub fn within<'a>(&self, fragments: impl IntoIterator<Item = &'a Fragment>) -> Self {
        let files = fragments.into_iter().flat_map(|fragment| &fragment.files);
        let present: FxHashSet<i32> = files.flat_map(|file| file.fields.iter().copied()).collect();
        Self::select(&self.fields, |_, leaf| present.contains(&leaf.id))
    }

    /// Whether it has no field at all.
    pub fn is_empty(&self) -> bool {
        self.fields.fields.is_empty()
    }
}

/// The array at a path of stored names, null wherever something above it is. `None` if the batch lacks it.
pub fn array_at(batch: &RecordBatch, path: &[String]) -> Result<Option<ArrayRef>> {
    let mut found = batch.column_by_name(&path[0]);
    let mut nulls_above = None;
    for name in &path[1..] {
        nulls_above = NullBuffer::union(nulls_above.as_ref(), found.and_then(|owner| owner.nulls()));
        found = found.and_then(|owner| owner.as_struct().column_by_name(name));
    }
    Ok(match (found, nulls_above) {
        (Some(array), Some(nulls)) => Some(arrow::compute::nullif(array, &BooleanArray::new(!nulls.inner(), None))?),
        (found, _) => found.cloned(),
    })
}

fn select_within<'a>(
    field: &'a LanceField,
    path: &mut Vec<&'a str>,
    keep: &impl Fn(&[&str], &LanceField) -> bool,
) -> Option<LanceField> {
    path.push(&field.name);
    if field.is_blob() {
        let is_kept = keep(path, field);
        path.pop();
        // Only the places of blobs are read.
        return is_kept.then(|| BlobHandling::BlobsDescriptions.unload_if_needed(field.clone()));
    }
    let children: Vec<_> = field.children.iter().filter_map(|child| select_within(child, path, keep)).collect();
    let is_kept = if field.children.is_empty() { keep(path, field) } else { !children.is_empty() };
    path.pop();
    // Cloning the whole field would also copy all the children that are left out.
    is_kept.then(|| LanceField {
        children,
        name: field.name.clone(),
        logical_type: field.logical_type.clone(),
        metadata: field.metadata.clone(),
        encoding: field.encoding.clone(),
        dictionary: field.dictionary.clone(),
        ..*field
    })
}
