//! Growing a Lance schema, and saying how two layouts differ.

use arrow::datatypes::{FieldRef, Schema};
use indexmap::IndexMap;
use lance_core::datatypes::{Field as LanceField, Schema as LanceSchema};
use ndkeep_decode::dataset::type_name;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::names::ATTRS;
use super::{Layout, child, children, names, tiles};
use crate::error::{Error, Result};

fn positions(fields: &[LanceField]) -> FxHashMap<String, usize> {
    fields.iter().enumerate().map(|(position, field)| (field.name.clone(), position)).collect()
}

/// Makes room for a data file: adds the fields that `schema` lacks, without ids. Returns whether it changed.
pub fn grow(schema: &mut LanceSchema, file: &Schema) -> Result<bool> {
    let count_attributes = |variable: &LanceField| variable.child(ATTRS).map_or(0, |attrs| attrs.children.len());
    let attributes_before: Vec<usize> = schema.fields.iter().map(count_attributes).collect();
    let as_in_table = |field: &FieldRef| match names::owner_of_shards(field.name()) {
        Some(_) => tiles::blob_field(field.name()).into(),
        None => field.clone(),
    };
    let mut has_grown = add_missing(&mut schema.fields, &file.fields().iter().map(as_in_table).collect::<Vec<_>>())?;

    // Lance reads what a fragment lacks as null, and panics if that is an `attrs` that cannot be null.
    let in_file: FxHashMap<&str, &FieldRef> =
        file.fields().iter().map(|field| (field.name().as_str(), field)).collect();
    for (column, before) in schema.fields.iter_mut().zip(attributes_before) {
        let Some(written) = in_file.get(column.name.as_str()).filter(|_| names::is_variable(&column.name)) else {
            continue;
        };
        let written = child(written, ATTRS).map_or(0, |attrs| children(attrs.data_type()).len());
        if let Some(attrs) = column.child_mut(ATTRS)
            && attrs.children.len() > before.min(written)
            && !attrs.nullable
        {
            attrs.nullable = true;
            has_grown = true;
        }
    }
    Ok(has_grown)
}

fn add_missing(known: &mut Vec<LanceField>, wanted: &[FieldRef]) -> Result<bool> {
    let positions = positions(known);
    let mut has_grown = false;
    for field in wanted {
        match positions.get(field.name()) {
            Some(&position) => has_grown |= add_missing(&mut known[position].children, children(field.data_type()))?,
            None => {
                known.push(LanceField::try_from(field.as_ref())?);
                has_grown = true;
            }
        }
    }
    Ok(has_grown)
}

/// A file's schema with the ids that the table has for the same names.
pub fn with_ids_of(table: &LanceSchema, file: &Schema) -> Result<LanceSchema> {
    fn assign(fields: &mut [LanceField], known: &[LanceField], in_list: bool) -> Option<()> {
        let positions = positions(known);
        for field in fields {
            // The one child of a list may have any name.
            let known = if in_list { known.first()? } else { &known[*positions.get(&field.name)?] };
            if field.logical_type != known.logical_type {
                return None;
            }
            field.id = known.id;
            field.parent_id = known.parent_id;
            // A blob is one column of the file, whatever parts the table gives it.
            if !known.is_blob() {
                assign(&mut field.children, &known.children, !field.logical_type.is_struct())?;
            }
        }
        Some(())
    }
    let mut schema = LanceSchema::try_from(file)?;
    assign(&mut schema.fields, &table.fields, false)
        .ok_or_else(|| Error::stopped("a new data file does not fit the table's schema"))?;
    Ok(schema)
}

/// A variable or attribute that is new, is gone, or has another type.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SchemaChange {
    /// A variable, an attribute as `variable:name` or `:name`, or `table.layout`.
    pub name: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl std::fmt::Display for SchemaChange {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match (&self.before, &self.after) {
            (Some(before), Some(after)) => write!(f, "{} goes from {before} to {after}", self.name),
            (Some(before), None) => write!(f, "{} ({before}) is gone", self.name),
            (None, after) => write!(f, "{} ({}) is new", self.name, after.as_deref().unwrap_or_default()),
        }
    }
}

/// Where something is stored: the field of its column, and its own field if it is an attribute.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Slot<'a> {
    /// `None` for a global attribute.
    column: Option<&'a str>,
    attribute: Option<&'a str>,
}

/// What users see of it.
struct Description {
    name: String,
    kind: String,
}

fn describe(layout: &Layout) -> IndexMap<Slot<'_>, Description> {
    let describe_attribute = |owner: &str, field: &FieldRef| Description {
        name: format!("{owner}:{}", names::real(field)),
        kind: type_name(field.data_type()),
    };
    let mut all = IndexMap::new();
    for column in &layout.columns.all {
        let slot = Slot { column: Some(&column.field), attribute: None };
        all.insert(slot, Description { name: column.name.clone(), kind: type_name(column.kind()) });
        for field in &column.attributes.all {
            all.insert(Slot { attribute: Some(field.name()), ..slot }, describe_attribute(&column.name, field));
        }
    }
    for field in &layout.globals.all {
        all.insert(Slot { column: None, attribute: Some(field.name()) }, describe_attribute("", field));
    }
    all
}

/// How two layouts differ. The attributes of a variable that comes or goes are not listed.
pub fn changes(before: &Layout, after: &Layout) -> Vec<SchemaChange> {
    let mut changes = Vec::new();
    if before.format != after.format {
        let [before, after] = [before, after].map(|layout| Some(layout.format.to_string()));
        changes.push(SchemaChange { name: "table.layout".into(), before, after });
    }
    let before = describe(before);
    let after = describe(after);
    let gone = before.iter().filter(|(slot, _)| !after.contains_key(*slot));
    for (slot, Description { name, .. }) in after.iter().chain(gone) {
        let owner = Slot { attribute: None, ..*slot };
        let has_lasting_owner = slot.column.is_none() || before.contains_key(&owner) && after.contains_key(&owner);
        let old_kind = before.get(slot).map(|old| old.kind.clone());
        let new_kind = after.get(slot).map(|new| new.kind.clone());
        if old_kind != new_kind && (slot.attribute.is_none() || has_lasting_owner) {
            changes.push(SchemaChange { name: name.clone(), before: old_kind, after: new_kind });
        }
    }
    changes
}
