//! Gives stored columns a wider type, in a version that changes no row.

use std::sync::Arc;

use arrow::datatypes::Schema;
use lance::dataset::transaction::Operation;
use lance_core::datatypes::Field as LanceField;

use super::commit::Note;
use super::data_file::{FileDraft, NewFile, file_version, offering};
use super::handle::Table;
use crate::error::Result;
use crate::table::layout::Column;
use crate::table::layout::conform::conform;
use crate::table::read::snapshot::BatchLimits;

/// What Lance puts in the place of a field that a data file no longer provides.
const TOMBSTONE: i32 = -2;

impl Table {
    /// Lance wants new field ids for a new type, and data for them in every fragment.
    pub(in crate::table) fn widen(&mut self, columns: &[Column], note: &Note) -> Result<bool> {
        let current = self.snapshot()?;
        let fields = columns.iter().flat_map(|column| {
            [
                Some(column.to_field(column.attributes.all.clone().into())),
                column.has_stats.then(|| column.stats_field()),
            ]
        });
        let rewritten = Arc::new(Schema::new(fields.flatten().collect::<Vec<_>>()));
        let old = current.project(|path| rewritten.column_with_name(path[0]).is_some());
        let mut schema = current.dataset.schema().clone();
        for field in &mut schema.fields {
            if let Some((_, wider)) = rewritten.column_with_name(&field.name) {
                *field = LanceField::try_from(wider)?;
            }
        }
        schema.try_set_field_id(Some(current.dataset.manifest.max_field_id()))?;
        let alive: rustc_hash::FxHashSet<i32> = schema.fields_pre_order().map(|field| field.id).collect();

        let (mut files, mut fragments): (Vec<NewFile>, _) = (Vec::new(), current.fragments().to_vec());
        for fragment in &mut fragments {
            current.ensure_intact(fragment)?;
            let rows: Vec<u32> = (0..current.physical_rows(fragment)? as u32).collect();
            let paging = current.census(fragment, &old, &rows)?.paging();
            let mut draft = FileDraft::create(&self.store, rewritten.clone(), file_version(Some(&current)), paging)?;
            current.read_stored(fragment, &old, &rows, BatchLimits::default(), |_, batch| {
                draft.write(&conform(&batch, &rewritten)?)
            })?;
            let file = draft.finish()?;
            for old in &mut fragment.files {
                old.fields = old.fields.iter().map(|id| if alive.contains(id) { *id } else { TOMBSTONE }).collect();
            }
            fragment.files.retain(|old| old.fields.iter().any(|&id| id != TOMBSTONE));
            fragment.files.push(file.bind(&schema)?);
            files.push(file);
        }
        let note = Note { action: "widen".into(), ..note.counting([("columns", columns.len())]) };
        offering(&mut files, || self.commit(Operation::Merge { fragments, schema, preserves_nullability: true }, &note))
    }
}
