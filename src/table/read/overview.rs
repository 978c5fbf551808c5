//! What a table holds, told from its shapes, units and stats without reading a value.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use indexmap::IndexMap;
use ndkeep_decode::dataset::{json, type_name};
use serde::Serialize;
use serde_json::Value;

use super::decode;
use super::ledger::Ledger;
use super::snapshot::Snapshot;
use crate::error::Result;
use crate::table::layout::names::{ATTRS, DIM_SIZES};
use crate::table::layout::options::TableFormat;
use crate::table::layout::{Column, names, stats};

/// One of the three directions that `info` gives a range for, and how its variable is recognised.
struct Axis {
    /// Also the `standard_name` that marks it.
    name: &'static str,
    usual_names: &'static [&'static str],
    /// The starts of the units that mark it.
    units: &'static [&'static str],
    is_time: bool,
}

const AXES: [Axis; 3] = [
    Axis { name: "time", usual_names: &["time", "juld"], units: &[], is_time: true },
    Axis {
        name: "latitude",
        usual_names: &["latitude", "lat"],
        units: &["degree_n", "degrees_n", "degreen", "degreesn"],
        is_time: false,
    },
    Axis {
        name: "longitude",
        usual_names: &["longitude", "lon"],
        units: &["degree_e", "degrees_e", "degreee", "degreese"],
        is_time: false,
    },
];

/// What shows that a column is an axis, from the weakest sign to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sign {
    TypeOrUnits,
    StandardName,
    UsualName,
}

/// What `info` prints.
#[derive(Serialize)]
pub struct Overview {
    pub version: u64,
    pub datasets: usize,
    pub fragments: usize,
    pub bytes: u64,
    pub fields: usize,
    pub stats: bool,
    pub layout: TableFormat,
    pub extent: IndexMap<&'static str, Extent>,
    pub variables: Vec<VariableOverview>,
    pub holds: Vec<HoldOverview>,
}

/// A key that `undo` has put on hold.
#[derive(Serialize)]
pub struct HoldOverview {
    pub key: Box<str>,
    /// The run that was undone.
    pub run: Box<str>,
    pub path: Box<str>,
}

/// How far the table reaches along one axis, and which variables say so.
#[derive(Serialize)]
pub struct Extent {
    pub variables: Vec<String>,
    #[serde(flatten)]
    pub range: Range,
}

/// The least and the greatest value, or nulls if there is none.
#[derive(Clone, Default, Serialize)]
pub struct Range {
    pub min: Value,
    pub max: Value,
}

/// One column, as `info` lists it.
#[derive(Serialize)]
pub struct VariableOverview {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub units: BTreeSet<String>,
    /// How many rows have each of the `units`.
    pub unit_counts: BTreeMap<String, usize>,
    #[serde(flatten)]
    pub range: Range,
    pub datasets: usize,
}

/// What the rows so far have shown of one column.
#[derive(Default)]
struct Tally {
    datasets: usize,
    units: BTreeMap<String, usize>,
    standard_names: BTreeMap<String, usize>,
    /// The least and the greatest value of each batch.
    ends: Vec<ArrayRef>,
}

impl Tally {
    fn add(&mut self, column: &Column, batch: &RecordBatch) -> Result<()> {
        let Some(variable) = batch.column_by_name(&column.field).map(AsArray::as_struct) else { return Ok(()) };
        self.datasets += variable.len() - variable.null_count();
        for (name, found) in [("units", &mut self.units), ("standard_name", &mut self.standard_names)] {
            let values = variable.column_by_name(ATTRS).and_then(|attrs| attrs.as_struct().column_by_name(name));
            let texts = values.and_then(|values| values.as_string_opt::<i32>()).into_iter().flatten().enumerate();
            for text in texts.filter_map(|(row, text)| text.filter(|_| variable.is_valid(row))) {
                match found.get_mut(text) {
                    Some(count) => *count += 1,
                    None => drop(found.insert(text.into(), 1)),
                }
            }
        }
        let Some(stats) = batch.column_by_name(&names::of_stats(&column.field)) else { return Ok(()) };
        for bounds in stats.as_struct().columns() {
            self.ends.extend(stats::bounds(&decode::plain(bounds)?, &[0, bounds.len() as i32])?);
        }
        Ok(())
    }

    /// The strongest sign that the column is this axis, if there is any.
    fn sign_of(&self, column: &Column, axis: &Axis) -> Option<Sign> {
        let kind = column.kind();
        let has_suitable_type = if axis.is_time { matches!(kind, DataType::Timestamp(..)) } else { kind.is_numeric() };
        if !has_suitable_type || self.datasets == 0 {
            return None;
        }
        let name = column.name.rsplit('/').next().unwrap_or_default().to_lowercase();
        let marks_axis = |units: &String| axis.units.iter().any(|start| units.to_lowercase().starts_with(start));
        if axis.usual_names.contains(&name.as_str()) {
            Some(Sign::UsualName)
        } else if self.standard_names.contains_key(axis.name) {
            Some(Sign::StandardName)
        } else if axis.is_time || self.units.keys().any(marks_axis) {
            Some(Sign::TypeOrUnits)
        } else {
            None
        }
    }
}

fn range<'a>(ends: impl IntoIterator<Item = &'a ArrayRef>) -> Result<Range> {
    let ends: Vec<&ArrayRef> = ends.into_iter().collect();
    let Some(first) = ends.first() else { return Ok(Range::default()) };
    let alike = ends.iter().all(|end| end.data_type() == first.data_type());
    let kind = if alike || !first.data_type().is_numeric() { first.data_type().clone() } else { DataType::Float64 };
    let ends = ends.iter().map(|end| crate::table::layout::casting::cast(end, &kind)).collect::<Result<Vec<_>>>()?;
    let all = arrow::compute::concat(&ends.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
    let [min, max] = stats::bounds(&all, &[0, all.len() as i32])?.map(|end| json::value(&end, 0));
    Ok(Range { min, max })
}

/// The extent along an axis, from the columns with the strongest sign of being it.
fn extent_along(axis: &Axis, tallies: &[(&Column, Tally)]) -> Result<Option<Extent>> {
    let Some(strongest) = tallies.iter().filter_map(|(column, tally)| tally.sign_of(column, axis)).max() else {
        return Ok(None);
    };
    let chosen = tallies.iter().filter(|(column, tally)| tally.sign_of(column, axis) == Some(strongest));
    let range = range(chosen.clone().flat_map(|(_, tally)| &tally.ends))?;
    let variables = chosen.map(|(column, _)| column.name.clone()).collect();
    Ok((!range.min.is_null()).then_some(Extent { variables, range }))
}

/// A row's range in the first of these stats columns that has one.
fn range_of_row(batch: &RecordBatch, stats_columns: &[String], row: usize) -> Option<Range> {
    let mut found = stats_columns.iter().filter_map(|column| batch.column_by_name(column)).map(AsArray::as_struct);
    let stats = found.find(|stats| stats.is_valid(row) && stats.column(0).is_valid(row))?;
    Some(Range { min: json::value(stats.column(0), row), max: json::value(stats.column(1), row) })
}

impl Snapshot {
    /// Describes the table and each of its columns.
    pub fn overview(&self) -> Result<Overview> {
        let mut tallies: Vec<(&Column, Tally)> =
            self.layout.columns.all.iter().map(|column| (column, Tally::default())).collect();
        let stats_prefix = names::of_stats("");
        let projection = self.project(|path| {
            let is_telling = matches!(path[1..], [DIM_SIZES, _] | [ATTRS, "units" | "standard_name"]);
            path[0].starts_with(&stats_prefix) || names::is_variable(path[0]) && is_telling
        });
        self.read_all(&projection, |batch| {
            tallies.iter_mut().try_for_each(|(column, tally)| tally.add(column, &batch))
        })?;

        let mut extent = IndexMap::new();
        for axis in &AXES {
            if let Some(along) = extent_along(axis, &tallies)? {
                extent.insert(axis.name, along);
            }
        }
        let mut variables = Vec::new();
        for (column, tally) in tallies {
            variables.push(VariableOverview {
                name: column.name.clone(),
                kind: type_name(column.kind()),
                range: range(&tally.ends)?,
                units: tally.units.keys().cloned().collect(),
                unit_counts: tally.units,
                datasets: tally.datasets,
            });
        }
        Ok(Overview {
            version: self.version(),
            datasets: self.count_rows()?,
            fragments: self.fragments().len(),
            bytes: self.fragments().iter().map(|fragment| self.bytes_on_disk(fragment)).sum::<Result<_>>()?,
            fields: self.layout.leaves(),
            stats: self.layout.stats,
            layout: self.format(),
            extent,
            variables,
            holds: self.holds_in_force()?,
        })
    }

    fn holds_in_force(&self) -> Result<Vec<HoldOverview>> {
        if self.holds()?.is_empty() {
            return Ok(Vec::new());
        }
        let holds = Ledger::of(self)?.holds_in_force().into_iter();
        Ok(holds.map(|(key, hold)| HoldOverview { key, run: hold.run, path: hold.path }).collect())
    }

    /// Hands over each dataset's range along the axes of the overview's extent.
    pub fn for_each_extent(
        &self,
        overview: &Overview,
        mut each: impl FnMut(IndexMap<&'static str, Range>) -> Result<()>,
    ) -> Result<()> {
        let mut stats_by_axis: Vec<(&'static str, Vec<String>)> = Vec::new();
        for (axis, extent) in &overview.extent {
            let columns = extent.variables.iter().flat_map(|name| self.layout.columns.called(name));
            stats_by_axis.push((axis, columns.map(|column| names::of_stats(&column.field)).collect()));
        }
        let projection =
            self.project(|path| stats_by_axis.iter().flat_map(|(_, columns)| columns).any(|column| column == path[0]));
        self.read_all(&projection, |batch| {
            for row in 0..batch.num_rows() {
                let ranges = stats_by_axis
                    .iter()
                    .filter_map(|(axis, columns)| Some((*axis, range_of_row(&batch, columns, row)?)));
                each(ranges.collect())?;
            }
            Ok(())
        })
    }
}
