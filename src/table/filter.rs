//! `--filter`: a condition on whole datasets, in the names that users see.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, FieldRef, Schema};
use lance_table::format::Fragment;

use super::layout::children;
use super::names::{self, DIM_SIZES, GLOBALS};
use super::snapshot::Projection;
use super::sql::Reference;
use super::{Predicate, Snapshot};
use crate::error::{Error, Result};
use crate::failure::Warning;

pub struct Filter {
    predicate: Predicate,
    /// The stored names along each path that the condition uses.
    paths: Vec<Vec<String>>,
    projection: Projection,
}

impl Filter {
    pub fn new(snapshot: &Snapshot, text: &str, warnings: &mut Vec<Warning>) -> Result<Self> {
        let (schema, mut paths) = (Schema::from(snapshot.dataset.schema()), Vec::new());
        let is_name = |name: &str| name == GLOBALS || !snapshot.layout.columns.positions(name).is_empty();
        let predicate = Predicate::compile(text, is_name, |reference| {
            let (path, kind) = resolve(schema.fields(), reference, warnings)?;
            paths.push(path);
            Ok(kind)
        })?;
        // Whether a dataset has a variable shows in any of its leaves, and the shape is the cheapest.
        let needs = |path: &Vec<String>, leaf: &[&str]| {
            path.iter().zip(leaf).all(|(wanted, name)| wanted == name)
                && (path.len() > 1 || !names::is_variable(leaf[0]) || leaf[1] == DIM_SIZES)
        };
        let projection = snapshot.project(|leaf| paths.iter().any(|path| needs(path, leaf)));
        Ok(Self { predicate, paths, projection })
    }

    pub fn apply(&self, snapshot: &Snapshot, fragment: &Fragment, rows: &[u32]) -> Result<Vec<u32>> {
        let mut kept = Vec::new();
        snapshot.read(fragment, &self.projection, rows, |rows, batch| {
            let inputs = self.paths.iter().map(|path| input(&batch, path)).collect::<Result<_>>()?;
            kept.extend(self.predicate.evaluate(inputs, rows.len())?.values().set_indices().map(|index| rows[index]));
            Ok(())
        })?;
        Ok(kept)
    }
}

/// The array at a path, null wherever something above it is. A struct only tells whether it is there.
fn input(batch: &RecordBatch, path: &[String]) -> Result<ArrayRef> {
    let mut array = batch.column_by_name(&path[0]).expect("projected");
    let mut nulls = array.nulls().cloned();
    for name in &path[1..] {
        array = array.as_struct().column_by_name(name).expect("projected");
        nulls = NullBuffer::union(nulls.as_ref(), array.nulls());
    }
    Ok(match (array.data_type(), nulls) {
        (DataType::Struct(_), nulls) => Arc::new(BooleanArray::new(vec![true; array.len()].into(), nulls)),
        (_, Some(nulls)) => arrow::compute::nullif(array, &BooleanArray::new(!nulls.inner(), None))?,
        (_, None) => array.clone(),
    })
}

fn resolve(
    columns: &[FieldRef],
    reference: &Reference,
    warnings: &mut Vec<Warning>,
) -> Result<(Vec<String>, DataType)> {
    let (mut fields, mut path, mut kind) = (columns, Vec::new(), &DataType::Null);
    for (depth, part) in reference.parts.iter().enumerate() {
        let mut called = fields.iter().filter(|field| names::real(field) == part);
        let Some(field) = called.next().or_else(|| fields.iter().find(|field| field.name() == part)) else {
            return Err(unknown(columns, fields, &reference.parts[..depth], part));
        };
        let siblings: Vec<String> = called.map(|sibling| format!("`{}`", sibling.name())).collect();
        let warning =
            Warning::new("sibling", format!("the filter on {part} does not see the values in {}", siblings.join(", ")));
        if !siblings.is_empty() && !warnings.contains(&warning) {
            warnings.push(warning);
        }
        path.push(field.name().clone());
        (fields, kind) = (children(field.data_type()), field.data_type());
    }
    match fields.first() {
        None => Ok((path, kind.clone())),
        Some(_) if reference.is_null_test => Ok((path, DataType::Boolean)),
        Some(first) => {
            let (name, index) = (reference.parts.join("."), if first.name() == names::VALUES { "[1]" } else { "" });
            let hint = format!("name a part of it, such as {name}.{}{index}, or ask IS NOT NULL", names::real(first));
            Err(Error::usage(format!("{name} is not one value")).hint(hint))
        }
    }
}

fn unknown(columns: &[FieldRef], known: &[FieldRef], owner: &[String], name: &str) -> Error {
    let known = known.iter().map(|field| names::real(field)).filter(|name| !name.starts_with(names::HIDDEN));
    if !owner.is_empty() {
        let error = Error::usage(format!("{} has no `{name}`", owner.join(".")));
        return error.hint("`ndkeep scan --limit 1 --format jsonl` shows what a dataset has").suggest(name, known);
    }
    let error = Error::usage(format!("the table has no variable `{name}`"));
    let globals =
        columns.iter().filter(|column| column.name() == GLOBALS).flat_map(|column| children(column.data_type()));
    if globals.into_iter().any(|field| names::real(field) == name) {
        return error.hint(format!("write {GLOBALS}.{name} for the global attribute"));
    }
    error.hint("`ndkeep info` lists the variables; text goes in single quotes").suggest(name, known)
}
