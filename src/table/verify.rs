//! Reads a whole table, and checks that it keeps the layout's rules.

use arrow::array::{Array, AsArray, RecordBatch};
use rustc_hash::FxHashMap;

use super::names::{self, SOURCE, VALUES};
use super::snapshot::BatchLimits;
use super::{Address, Snapshot, decode, source, stats};
use crate::dataset::{Dataset, SOURCE_FILE, find, json};
use crate::error::{ErrorKind, Result};
use crate::sources::Digest;

impl Snapshot {
    /// Reports each problem as the name of a row and what is wrong with it.
    pub fn verify(&self, mut problem: impl FnMut(&str, String)) -> Result<()> {
        let everything = self.project(|_| true);
        let mut parts: FxHashMap<Box<str>, Vec<(u32, Option<Digest>)>> = FxHashMap::default();
        for fragment in self.fragments() {
            let check = |rows: &[u32], batch: RecordBatch| {
                let origins = batch
                    .column_by_name(SOURCE)
                    .map_or_else(|| Ok(vec![None; rows.len()]), |column| source::decode(column))?;
                let mut wrong_stats = self.wrong_stats(&batch)?;
                for (index, (dataset, origin)) in decode::datasets(&batch)?.iter().zip(origins).enumerate() {
                    let file =
                        find(&dataset.attributes, SOURCE_FILE).map(|name| json::plain(&json::attribute(name)).into());
                    let part = origin.as_ref().map_or((0, None), |origin| (origin.part, Some(origin.source.digest)));
                    let key: Option<Box<str>> = origin.map(|origin| origin.key).or(file);
                    let address = Address { fragment: fragment.id as u32, row: rows[index] };
                    let label = key.as_deref().map_or_else(|| address.to_string(), String::from);
                    wrong_shapes(dataset)
                        .into_iter()
                        .chain(wrong_stats[index].drain(..))
                        .for_each(|fault| problem(&label, fault));
                    key.into_iter().for_each(|key| parts.entry(key).or_default().push(part));
                }
                Ok(())
            };
            match self
                .live_rows(fragment)
                .and_then(|rows| self.read_stored(fragment, &everything, &rows, BatchLimits::default(), check))
            {
                Err(error) if error.kind == ErrorKind::Stopped => {
                    problem(&format!("fragment {}", fragment.id), format!("it cannot be read: {error}"))
                }
                other => other?,
            }
        }
        let mut parts: Vec<_> = parts.into_iter().collect();
        parts.sort_unstable_by(|left, right| left.0.cmp(&right.0));
        for (key, mut rows) in parts {
            rows.sort_unstable_by_key(|(part, _)| *part);
            if !rows.iter().zip(0..).all(|(&(part, digest), expected)| part == expected && digest == rows[0].1) {
                problem(
                    &key,
                    format!(
                        "its {} row(s) are not the parts of one file: the key is doubled, or a part is missing",
                        rows.len()
                    ),
                );
            }
        }
        Ok(())
    }

    fn wrong_stats(&self, batch: &RecordBatch) -> Result<Vec<Vec<String>>> {
        let mut faults = vec![Vec::new(); batch.num_rows()];
        for column in self.layout.columns.all.iter().filter(|column| column.has_stats) {
            let Some(variable) = batch.column_by_name(&column.field).map(AsArray::as_struct) else { continue };
            let Some(lists) = variable.column_by_name(VALUES).map(|lists| lists.as_list::<i32>()) else { continue };
            let expected = stats::bounds(lists.values(), lists.value_offsets())?;
            let stored = batch.column_by_name(&names::of_stats(&column.field)).map(AsArray::as_struct);
            for row in (0..batch.num_rows()).filter(|&row| variable.is_valid(row)) {
                let agrees = |end: usize| {
                    stored
                        .is_some_and(|stored| json::value(stored.column(end), row) == json::value(&expected[end], row))
                };
                if !agrees(0) || !agrees(1) {
                    faults[row].push(format!("the stats of {} are not those of its values", column.name));
                }
            }
        }
        Ok(faults)
    }
}

fn wrong_shapes(dataset: &Dataset) -> Vec<String> {
    let (mut faults, mut sizes) = (Vec::new(), FxHashMap::default());
    for variable in &dataset.variables {
        let (name, dimensions) = (variable.name(), &variable.header.dimensions);
        let length = variable.shape.iter().fold(1usize, |all, &size| all.saturating_mul(size as usize));
        if dimensions.len() != variable.shape.len() || length != variable.values.len() {
            faults.push(format!(
                "{name} has {} values, the dimensions {dimensions:?} and the shape {:?}",
                variable.values.len(),
                variable.shape
            ));
        }
        for (axis, (dimension, size)) in dimensions.iter().zip(&variable.shape).enumerate() {
            if dimensions[..axis].contains(dimension) {
                faults.push(format!("{name} has the dimension {dimension} twice"));
            } else if *sizes.entry(dimension).or_insert(size) != size {
                faults.push(format!("the dimension {dimension} has two sizes"));
            }
        }
    }
    faults
}
