//! Gives stored columns a wider type, in a version that changes no row.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use lance::dataset::transaction::Operation;
use lance_core::datatypes::Field as LanceField;
use lance_table::format::Fragment;
use rustc_hash::FxHashSet;

use super::data_file::{FileDraft, NewFile, Paging, commit_files, file_format};
use super::handle::{Attempt, Table};
use crate::error::Result;
use crate::log::Phase;
use crate::table::layout::conform::conform;
use crate::table::layout::note::Note;
use crate::table::layout::{Column, names};
use crate::table::read::projection::Projection;
use crate::table::read::snapshot::{BatchLimits, Snapshot};

/// What Lance puts in the place of a field that a data file no longer provides.
const TOMBSTONE: i32 = -2;

impl Table {
    /// Rewrites these columns with the types that they now have, and leaves all others as they are.
    ///
    /// Lance wants new field ids for a new type, and data for them in every fragment.
    pub(in crate::table) fn widen(&mut self, columns: &[Column], note: &Note) -> Result<Attempt> {
        let _phase = Phase::start(format!("widening {} column(s)", columns.len()));
        let current = self.snapshot()?;
        let wider = fields_of(columns);
        // Tiles keep their own type and stay where they are. With their columns projected, they are not decoded either.
        let narrower =
            current.project(|path| wider.column_with_name(names::owner_of_tiles(path[0]).unwrap_or(path[0])).is_some());
        let mut schema = current.dataset.schema().clone();
        for field in &mut schema.fields {
            if let Some((_, replacement)) = wider.column_with_name(&field.name) {
                *field = LanceField::try_from(replacement)?;
            }
        }
        schema.try_set_field_id(Some(current.dataset.manifest.max_field_id()))?;
        let field_ids: FxHashSet<i32> = schema.fields_pre_order().map(|field| field.id).collect();

        let mut files = Vec::new();
        let mut fragments = current.fragments().to_vec();
        for fragment in &mut fragments {
            let file = rewrite_columns(&current, fragment, &narrower, &wider)?;
            for old in &mut fragment.files {
                old.fields = old.fields.iter().map(|id| if field_ids.contains(id) { *id } else { TOMBSTONE }).collect();
            }
            fragment.files.retain(|old| old.fields.iter().any(|&id| id != TOMBSTONE));
            fragment.files.push(file.bind(&schema)?);
            files.push(file);
        }
        let note = Note { action: "widen".into(), ..note.with_counts([("columns", columns.len())]) };
        let operation = Operation::Merge { fragments, schema, preserves_nullability: true };
        commit_files(&mut files, || self.commit(operation, &note))
    }
}

/// The columns with all their attributes, each followed by its stats.
fn fields_of(columns: &[Column]) -> SchemaRef {
    let mut fields = Vec::new();
    for column in columns {
        fields.push(column.to_field(column.attributes.all.clone().into()));
        if column.has_stats {
            fields.push(column.stats_field());
        }
    }
    Arc::new(Schema::new(fields))
}

/// Writes some columns of a fragment to a new file. It has the deleted rows too, so that it lines up with the others.
fn rewrite_columns(current: &Snapshot, fragment: &Fragment, old: &Projection, new: &SchemaRef) -> Result<NewFile> {
    current.ensure_intact(fragment)?;
    let rows: Vec<u32> = (0..current.physical_rows(fragment)? as u32).collect();
    let paging = Paging::for_rows(&current.decoded_size(fragment, old, &rows)?);
    let mut draft = FileDraft::create(&current.store, new.clone(), file_format(Some(current)), paging)?;
    current.read_stored(fragment, old, &rows, BatchLimits::default(), |_, batch| {
        draft.write(&conform(&batch, new)?, |_| Ok(Vec::new()))
    })?;
    draft.finish()
}
