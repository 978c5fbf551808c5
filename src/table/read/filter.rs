//! `--filter`: a condition on whole datasets, in the names that users see.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow::datatypes::{DataType, FieldRef, Schema};
use lance_table::format::Fragment;
use ndkeep_decode::warning::{Warning, WarningKind};

use super::predicate::Predicate;
use super::projection::{Projection, array_at};
use super::snapshot::Snapshot;
use super::sql::Reference;
use crate::error::{Error, Result};
use crate::table::layout::names::{DIM_SIZES, GLOBALS};
use crate::table::layout::{children, names};

/// A compiled `--filter`, which is applied fragment by fragment.
pub struct Filter {
    predicate: Predicate,
    /// The stored names along each path that the condition uses.
    paths: Vec<Vec<String>>,
    projection: Projection,
    /// The paths of the siblings of what it names, unless it names those too.
    unseen_siblings: Vec<Vec<String>>,
}

impl Filter {
    /// Compiles a condition for this version. Naming something that has siblings gives a warning.
    pub fn new(snapshot: &Snapshot, text: &str, warnings: &mut Vec<Warning>) -> Result<Self> {
        let schema = Schema::from(snapshot.dataset.schema());
        let mut paths = Vec::new();
        let mut unseen_siblings = Vec::new();
        let is_name = |name: &str| name == GLOBALS || !snapshot.layout.columns.positions(name).is_empty();
        let predicate = Predicate::compile(text, is_name, |reference| {
            let (path, kind) = resolve(schema.fields(), reference, &mut unseen_siblings, warnings)?;
            paths.push(path);
            Ok(kind)
        })?;
        unseen_siblings.retain(|sibling| paths.iter().all(|path| !path.starts_with(sibling)));
        Ok(Self { predicate, projection: project(snapshot, &paths), paths, unseen_siblings })
    }

    /// The first of these rows that has a value in a sibling which the filter does not see, and that sibling's name.
    pub fn first_unseen_value(
        &self,
        snapshot: &Snapshot,
        fragment: &Fragment,
        rows: &[u32],
    ) -> Result<Option<(u32, String)>> {
        let mut first = None;
        if self.unseen_siblings.is_empty() {
            return Ok(None);
        }
        snapshot.read(fragment, &project(snapshot, &self.unseen_siblings), rows, |rows, batch| {
            for path in &self.unseen_siblings {
                let values = input(&batch, path)?;
                if first.is_none()
                    && let Some(index) = (0..rows.len()).find(|&index| values.is_valid(index))
                {
                    let quoted: Vec<String> = path.iter().map(|part| format!("`{part}`")).collect();
                    first = Some((rows[index], quoted.join(".")));
                }
            }
            Ok(())
        })?;
        Ok(first)
    }

    /// Gives those of a fragment's rows that match.
    pub fn apply(&self, snapshot: &Snapshot, fragment: &Fragment, rows: &[u32]) -> Result<Vec<u32>> {
        let mut kept = Vec::new();
        snapshot.read(fragment, &self.projection, rows, |rows, batch| {
            let inputs = self.paths.iter().map(|path| input(&batch, path)).collect::<Result<_>>()?;
            let matches = self.predicate.evaluate(inputs, rows.len())?;
            kept.extend(matches.values().set_indices().map(|index| rows[index]));
            Ok(())
        })?;
        Ok(kept)
    }
}

fn project(snapshot: &Snapshot, paths: &[Vec<String>]) -> Projection {
    // Whether a dataset has a variable shows in any of its leaves, and the shape is the cheapest.
    let needs = |path: &Vec<String>, leaf: &[&str]| {
        path.iter().zip(leaf).all(|(wanted, name)| wanted == name)
            && (path.len() > 1 || !names::is_variable(leaf[0]) || leaf[1] == DIM_SIZES)
    };
    snapshot.project(|leaf| paths.iter().any(|path| needs(path, leaf)))
}

/// The array at a path that was projected. A struct only tells whether it is there.
fn input(batch: &RecordBatch, path: &[String]) -> Result<ArrayRef> {
    let array = array_at(batch, path)?.expect("projected");
    Ok(match array.data_type() {
        DataType::Struct(_) => Arc::new(BooleanArray::new(vec![true; array.len()].into(), array.nulls().cloned())),
        _ => array,
    })
}

/// Finds the stored path and the type for a dotted name, and notes the siblings that it passes by.
fn resolve(
    columns: &[FieldRef],
    reference: &Reference,
    unseen: &mut Vec<Vec<String>>,
    warnings: &mut Vec<Warning>,
) -> Result<(Vec<String>, DataType)> {
    let mut fields = columns;
    let mut path = Vec::new();
    let mut kind = &DataType::Null;
    for (depth, part) in reference.parts.iter().enumerate() {
        let mut called = fields.iter().filter(|field| names::real(field) == part);
        let Some(field) = called.next().or_else(|| fields.iter().find(|field| field.name() == part)) else {
            return Err(unknown(columns, fields, &reference.parts[..depth], part));
        };
        unseen.extend(called.clone().map(|sibling| [&path[..], &[sibling.name().clone()]].concat()));
        let siblings: Vec<String> = called.map(|sibling| format!("`{}`", sibling.name())).collect();
        let warning = Warning::new(
            WarningKind::Sibling,
            format!("the filter on {part} does not see the values in {}", siblings.join(", ")),
        );
        if !siblings.is_empty() && !warnings.contains(&warning) {
            warnings.push(warning);
        }
        path.push(field.name().clone());
        kind = field.data_type();
        fields = children(kind);
    }
    match fields.first() {
        None => Ok((path, kind.clone())),
        Some(_) if reference.is_null_test => Ok((path, DataType::Boolean)),
        Some(first) => {
            let name = reference.parts.join(".");
            let index = if first.name() == names::VALUES { "[1]" } else { "" };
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
