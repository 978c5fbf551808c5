//! Growing a Lance schema, and saying how two layouts differ.

use arrow::datatypes::{FieldRef, Schema};
use lance_core::datatypes::{Field as LanceField, Schema as LanceSchema};
use ndkeep_decode::dataset::type_name;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::names::ATTRS;
use super::{AttributeFields, Layout, child, children, names};
use crate::error::{Error, Result};
use crate::table::read::snapshot::Snapshot;

fn positions(fields: &[LanceField]) -> FxHashMap<String, usize> {
    fields.iter().enumerate().map(|(position, field)| (field.name.clone(), position)).collect()
}

/// Makes room for a data file: adds the fields that `schema` lacks, without ids. Returns whether it changed.
pub fn grow(schema: &mut LanceSchema, wanted: &Schema) -> Result<bool> {
    fn add(known: &mut Vec<LanceField>, wanted: &[FieldRef]) -> Result<bool> {
        let (positions, mut grown) = (positions(known), false);
        for field in wanted {
            grown |= match positions.get(field.name()) {
                Some(&position) => add(&mut known[position].children, children(field.data_type()))?,
                None => {
                    known.push(LanceField::try_from(field.as_ref())?);
                    true
                }
            };
        }
        Ok(grown)
    }
    let attributes = |variable: &LanceField| variable.child(ATTRS).map_or(0, |attrs| attrs.children.len());
    let before: Vec<usize> = schema.fields.iter().map(attributes).collect();
    let mut grown = add(&mut schema.fields, wanted.fields())?;

    // Lance reads what a fragment lacks as null, and panics if that is an `attrs` that cannot be null.
    let written: FxHashMap<&str, &FieldRef> = wanted.fields().iter().map(|f| (f.name().as_str(), f)).collect();
    for (variable, before) in schema.fields.iter_mut().zip(before).filter(|(field, _)| names::is_variable(&field.name))
    {
        let Some(written) = written.get(variable.name.as_str()) else { continue };
        let written = child(written, ATTRS).map_or(0, |attrs| children(attrs.data_type()).len());
        if let Some(attrs) = variable.child_mut(ATTRS).filter(|attrs| attrs.children.len() > before.min(written)) {
            grown |= !std::mem::replace(&mut attrs.nullable, true);
        }
    }
    Ok(grown)
}

/// A file's schema with the ids that the table has for the same names.
pub fn with_ids_of(table: &LanceSchema, file: &Schema) -> Result<LanceSchema> {
    fn assign(fields: &mut [LanceField], known: &[LanceField], in_list: bool) -> Option<()> {
        let positions = positions(known);
        fields.iter_mut().try_for_each(|field| {
            let known = if in_list { known.first()? } else { &known[*positions.get(&field.name)?] };
            (field.id, field.parent_id) = (known.id, known.parent_id);
            (field.logical_type == known.logical_type).then_some(())?;
            assign(&mut field.children, &known.children, !field.logical_type.is_struct())
        })
    }
    let mut schema = LanceSchema::try_from(file)?;
    assign(&mut schema.fields, &table.fields, false)
        .ok_or_else(|| Error::stopped("a new data file does not fit the table's schema"))?;
    Ok(schema)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SchemaChange {
    /// A variable, or an attribute as `variable:name` or `:name`.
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

/// The name and type of everything in a layout, by its stored names.
fn contents(layout: &Layout) -> indexmap::IndexMap<(&str, &str), (String, String)> {
    let mut all = indexmap::IndexMap::new();
    let owners = layout
        .columns
        .all
        .iter()
        .map(|column| (column.field.as_str(), column.name.as_str(), Some(column.kind()), &column.attributes));
    for (field, name, kind, attributes) in owners.chain([("", "", None, &layout.globals as &AttributeFields)]) {
        all.extend(kind.map(|kind| ((field, ""), (name.to_owned(), type_name(kind)))));
        for attribute in &attributes.all {
            all.insert(
                (field, attribute.name()),
                (format!("{name}:{}", names::real(attribute)), type_name(attribute.data_type())),
            );
        }
    }
    all
}

/// The attributes of a variable that comes or goes are not listed.
pub fn changes(before: &Layout, after: &Layout) -> Vec<SchemaChange> {
    let (before, after) = (contents(before), contents(after));
    let in_both =
        |field: &str| field.is_empty() || before.contains_key(&(field, "")) && after.contains_key(&(field, ""));
    let all = after.iter().chain(before.iter().filter(|(place, _)| !after.contains_key(*place)));
    let listed = all.filter(|((field, attribute), _)| attribute.is_empty() || in_both(field));
    let change = |(place, (name, _)): (&(&str, &str), &(String, String))| {
        let [before, after] = [&before, &after].map(|side| side.get(place).map(|(_, kind)| kind.clone()));
        (before != after).then(|| SchemaChange { name: name.clone(), before, after })
    };
    listed.filter_map(change).collect()
}

impl Snapshot {
    pub fn schema_changes_since(&self, earlier: &Self) -> Vec<SchemaChange> {
        changes(&earlier.layout, &self.layout)
    }
}
