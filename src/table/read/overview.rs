//! What a table holds, told from its shapes, units and stats without reading a value.

use std::collections::BTreeSet;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use indexmap::IndexMap;
use ndkeep_decode::dataset::{json, type_name};
use serde::Serialize;
use serde_json::Value;

use super::decode;
use super::snapshot::Snapshot;
use crate::error::Result;
use crate::table::layout::names::{ATTRS, DIM_SIZES};
use crate::table::layout::{Column, names, stats};

const MAX_LISTED_TEXTS: usize = 10;
/// An axis, the usual names of its variable, and the starts of the units that mark one.
const AXES: [(&str, &[&str], &[&str]); 3] = [
    ("time", &["time", "juld"], &[]),
    ("latitude", &["latitude", "lat"], &["degree_n", "degrees_n", "degreen", "degreesn"]),
    ("longitude", &["longitude", "lon"], &["degree_e", "degrees_e", "degreee", "degreese"]),
];

#[derive(Serialize)]
pub struct Overview {
    pub version: u64,
    pub datasets: usize,
    pub fragments: usize,
    pub bytes: u64,
    pub fields: usize,
    pub stats: bool,
    pub extent: IndexMap<&'static str, Extent>,
    pub variables: Vec<VariableOverview>,
}

#[derive(Serialize)]
pub struct Extent {
    pub variables: Vec<String>,
    #[serde(flatten)]
    pub range: Range,
}

#[derive(Clone, Default, Serialize)]
pub struct Range {
    pub min: Value,
    pub max: Value,
}

#[derive(Serialize)]
pub struct VariableOverview {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub units: BTreeSet<String>,
    #[serde(flatten)]
    pub range: Range,
    pub datasets: usize,
}

#[derive(Default)]
struct Tally {
    datasets: usize,
    units: BTreeSet<String>,
    standard_names: BTreeSet<String>,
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
                if found.len() < MAX_LISTED_TEXTS && !found.contains(text) {
                    found.insert(text.into());
                }
            }
        }
        for bounds in
            batch.column_by_name(&names::of_stats(&column.field)).iter().flat_map(|stats| stats.as_struct().columns())
        {
            self.ends.extend(stats::bounds(&decode::plain(bounds)?, &[0, bounds.len() as i32])?);
        }
        Ok(())
    }

    /// How surely the column is this axis; 0 for not at all.
    fn marks(&self, column: &Column, (axis, names, units): (&str, &[&str], &[&str])) -> u8 {
        let name = column.name.rsplit('/').next().unwrap_or_default().to_lowercase();
        let has_units = |text: &String| units.iter().any(|start| text.to_lowercase().starts_with(start));
        let suits =
            if axis == "time" { matches!(column.kind(), DataType::Timestamp(..)) } else { column.kind().is_numeric() };
        match () {
            _ if !suits || self.datasets == 0 => 0,
            _ if names.contains(&name.as_str()) => 3,
            _ if self.standard_names.contains(axis) => 2,
            _ => u8::from(axis == "time" || self.units.iter().any(has_units)),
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

impl Snapshot {
    pub fn overview(&self) -> Result<Overview> {
        let columns = &self.layout.columns.all;
        let mut tallies: Vec<Tally> = columns.iter().map(|_| Tally::default()).collect();
        let projection = self.project(|path| {
            path[0].starts_with("__stats__:")
                || names::is_variable(path[0])
                    && matches!(path[1..], [DIM_SIZES, _] | [ATTRS, "units" | "standard_name"])
        });
        self.read_all(&projection, |batch| {
            columns.iter().zip(&mut tallies).try_for_each(|(column, tally)| tally.add(column, &batch))
        })?;
        let mut extent = IndexMap::new();
        for axis in AXES {
            let surest =
                columns.iter().zip(&tallies).map(|(column, tally)| tally.marks(column, axis)).max().unwrap_or(0).max(1);
            let chosen = columns.iter().zip(&tallies).filter(|(column, tally)| tally.marks(column, axis) == surest);
            let range = range(chosen.clone().flat_map(|(_, tally)| &tally.ends))?;
            if !range.min.is_null() {
                extent.insert(
                    axis.0,
                    Extent { variables: chosen.map(|(column, _)| column.name.clone()).collect(), range },
                );
            }
        }
        let variable = |(column, tally): (&Column, Tally)| {
            let (name, kind) = (column.name.clone(), type_name(column.kind()));
            Ok(VariableOverview {
                name,
                kind,
                range: range(&tally.ends)?,
                units: tally.units,
                datasets: tally.datasets,
            })
        };
        Ok(Overview {
            version: self.version(),
            datasets: self.count_rows()?,
            fragments: self.fragments().len(),
            bytes: self.fragments().iter().map(|fragment| self.bytes_on_disk(fragment)).sum::<Result<_>>()?,
            fields: self.layout.leaves(),
            stats: self.layout.stats,
            extent,
            variables: columns.iter().zip(tallies).map(variable).collect::<Result<_>>()?,
        })
    }

    /// Each dataset's range along the axes of the overview's extent.
    pub fn for_each_extent(
        &self,
        overview: &Overview,
        mut each: impl FnMut(IndexMap<&'static str, Range>) -> Result<()>,
    ) -> Result<()> {
        let stats_of = |extent: &Extent| -> Vec<String> {
            extent
                .variables
                .iter()
                .flat_map(|name| self.layout.columns.called(name))
                .map(|column| names::of_stats(&column.field))
                .collect()
        };
        let axes: Vec<(&'static str, Vec<String>)> =
            overview.extent.iter().map(|(axis, extent)| (*axis, stats_of(extent))).collect();
        self.read_all(
            &self.project(|path| axes.iter().flat_map(|(_, columns)| columns).any(|column| column == path[0])),
            |batch| {
                (0..batch.num_rows()).try_for_each(|row| {
                    let along = |(axis, columns): &(&'static str, Vec<String>)| {
                        let found =
                            columns.iter().filter_map(|column| batch.column_by_name(column)).map(AsArray::as_struct);
                        let stats =
                            found.into_iter().find(|stats| stats.is_valid(row) && stats.column(0).is_valid(row))?;
                        Some((
                            *axis,
                            Range { min: json::value(stats.column(0), row), max: json::value(stats.column(1), row) },
                        ))
                    };
                    each(axes.iter().filter_map(along).collect())
                })
            },
        )
    }
}
