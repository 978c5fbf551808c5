//! The shapes, types and attributes of the datasets that a query chooses.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, new_empty_array};
use arrow::datatypes::{DataType, TimeUnit};
use indexmap::{IndexMap, IndexSet};
use ndkeep_decode::dataset::numbers::Number;
use ndkeep_decode::dataset::{Dataset, Header, SOURCE_FILE, SPLIT_OFFSET, Variable, find, flat, json, time};
use ndkeep_decode::encoding::{Structure, patches};
use ndkeep_decode::warning::Warning;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use serde_json::Value;

use super::agreement::{AgreedAttributes, AgreedEncoding};
use crate::error::Result;
use crate::table::{Address, Choice, Detail, Query, Scan, Snapshot};

/// The attributes that say what a variable's values mean, and which variables belong to it.
const MEANINGFUL: &[&str] = &[
    "units",
    "calendar",
    "dtype",
    "coordinates",
    "bounds",
    "climatology",
    "grid_mapping",
    "flag_meanings",
    // These are still there if they were not applied.
    "scale_factor",
    "add_offset",
    "_FillValue",
    "missing_value",
    "_Unsigned",
];
const PORTION_ROWS: usize = 16_384;

/// Lists that have no owner named have an item for each row.
#[derive(Default, Serialize)]
pub struct Outline {
    version: u64,
    identity: String,
    warnings: Vec<Warning>,
    /// For each dataset, in the order of the keys.
    labels: Vec<String>,
    names: Vec<Option<Box<str>>>,
    /// Each row's dataset, and its address.
    datasets: Vec<usize>,
    addresses: Vec<[u32; 2]>,
    /// By split dimension.
    offsets: BTreeMap<String, Vec<u64>>,
    /// The values of the global attribute `coordinates`.
    coordinates: IndexSet<String>,
    variables: IndexMap<String, VariableOutline>,
    /// The attributes on which all agree, with a variable that has no values for each of the others.
    #[serde(skip)]
    pub agreed: Dataset,
}

/// What may make two datasets unfit for one cube.
#[derive(PartialEq, Eq, Hash, Serialize)]
struct Kind {
    dimensions: Vec<String>,
    /// A position in the flat format's types.
    code: usize,
    attributes: BTreeMap<&'static str, String>,
}

#[derive(Default, Serialize)]
struct VariableOutline {
    kinds: IndexSet<Kind>,
    /// Each a position in `kinds`, and a shape.
    forms: IndexSet<(usize, Vec<u32>)>,
    /// Each row's position in `forms`, or -1.
    rows: Vec<i32>,
    has_missing_integers: bool,
    /// Whether nanoseconds cannot hold all its times, or a float all its integers.
    has_far_values: bool,
    /// Its entry in the encoding records, if they agree.
    stored: Option<Value>,
    #[serde(skip)]
    seen: Seen,
}

#[derive(Default)]
struct Seen {
    attributes: AgreedAttributes,
    encoding: AgreedEncoding,
    /// The latest header and type, and their position in `kinds`.
    latest: Option<(Arc<Header>, DataType, usize)>,
    /// The rows with integers and without a record, which would tell whether any is missing.
    unrecorded: Vec<Address>,
}

impl Outline {
    /// `along` is read even if it is not projected, and the variables in `drop` are not.
    pub fn of(snapshot: &Snapshot, mut query: Query, along: &str, drop: &[String]) -> Result<Self> {
        if let Some(project) = query.project.as_mut().filter(|_| snapshot.variables().contains(&along)) {
            project.push(along.into());
        }
        let Choice { mut scan, files, mut chosen } = Choice::new(snapshot, &query)?;
        scan.variables.retain(|name| !drop.contains(name));
        chosen.sort_by_key(|&at| (files[at].key.is_none(), &files[at].key));
        let mut rows: Vec<_> = chosen
            .iter()
            .enumerate()
            .flat_map(|(dataset, &at)| files[at].rows.iter().map(move |row| (row, dataset)))
            .collect();
        rows.sort_by_key(|(row, _)| row.address);
        let mut outline = Self {
            version: snapshot.version(),
            identity: snapshot.identity(),
            warnings: scan.warnings.clone(),
            labels: chosen.iter().map(|&at| files[at].label()).collect(),
            names: chosen.iter().map(|&at| files[at].name.clone()).collect(),
            datasets: rows.iter().map(|(_, dataset)| *dataset).collect(),
            addresses: rows.iter().map(|(row, _)| [row.address.fragment, row.address.row]).collect(),
            variables: scan.variables.iter().map(|name| (name.clone(), VariableOutline::default())).collect(),
            ..Self::default()
        };
        for (position, (row, _)) in
            rows.iter().enumerate().filter(|(_, (_, dataset))| files[chosen[*dataset]].rows.len() > 1)
        {
            for (dimension, offset) in &row.offsets {
                outline.offsets.entry(dimension.clone()).or_insert_with(|| vec![0; rows.len()])[position] = *offset;
            }
        }
        let addresses: Vec<Address> = rows.iter().map(|(row, _)| row.address).collect();
        outline.read_headers(&scan, &addresses)?;
        outline.variables.retain(|_, variable| !variable.forms.is_empty());
        scan.restrict_to(addresses.iter().copied());
        for (name, variable) in &mut outline.variables {
            outline.agreed.variables.push(variable.finish(name, &scan, addresses.len())?);
        }
        Ok(outline)
    }

    fn read_headers(&mut self, scan: &Scan, addresses: &[Address]) -> Result<()> {
        let mut globals = AgreedAttributes::default();
        // The names of the variables in each structure.
        let mut structures: FxHashMap<Box<[u8]>, Option<Vec<String>>> = FxHashMap::default();
        let mut position = 0;
        scan.for_each_at(addresses, Detail::Headers, |mut row| {
            let listed = find(&row.attributes, "coordinates").into_iter().flat_map(|listed| listed.items());
            self.coordinates.extend(listed.filter_map(text_of));
            row.attributes.retain(|(name, _)| name != SOURCE_FILE && !name.starts_with(SPLIT_OFFSET));
            globals.add(&row.attributes);

            let compressed = row.encoding.as_ref().map_or(&[][..], |record| &record.structure);
            if !structures.contains_key(compressed) {
                structures.insert(compressed.into(), self.add_structure(&row, Structure::inflate(compressed).ok()));
            }
            let entries = row.encoding.as_ref().and_then(|record| patches::parse(&record.patches).ok());
            let names = structures[compressed].as_ref().filter(|_| entries.is_some());
            let with_gaps = entries.iter().flatten().filter(|(_, patch)| patch.has_missing_integers);
            let with_gaps: FxHashSet<&str> = with_gaps.filter_map(|(at, _)| Some(names?.get(*at)?.as_str())).collect();
            for variable in &row.variables {
                let outline = &mut self.variables[variable.name()];
                outline.add(position, variable);
                outline.has_missing_integers |= with_gaps.contains(variable.name());
                let kind = variable.values.data_type();
                if names.is_none() {
                    outline.seen.encoding.add(None);
                }
                if *kind == DataType::Boolean || names.is_none() && kind.is_integer() {
                    outline.seen.unrecorded.push(addresses[position]);
                }
            }
            position += 1;
            Ok(())
        })?;
        self.agreed.attributes = globals.finish();
        Ok(())
    }

    /// Gives the names of its variables.
    fn add_structure(&mut self, row: &Dataset, structure: Option<Structure>) -> Option<Vec<String>> {
        let structure = structure?;
        let entries: FxHashMap<&str, _> =
            structure.variables.iter().map(|entry| (entry.name.as_str(), entry)).collect();
        for variable in &row.variables {
            self.variables[variable.name()].seen.encoding.add(entries.get(variable.name()).copied());
        }
        Some(structure.variables.into_iter().map(|entry| entry.name).collect())
    }
}

fn text_of(item: &ndkeep_decode::dataset::Item) -> Option<String> {
    if let ndkeep_decode::dataset::Item::Text(text) = item { Some(text.clone()) } else { None }
}

impl Kind {
    fn of(variable: &Variable) -> Self {
        let meaning = |name: &&'static str| {
            let value = find(&variable.header.attributes, name)?;
            let texts: Option<Vec<String>> = value.items().iter().map(text_of).collect();
            Some((*name, texts.map_or_else(|| json::attribute(value).to_string(), |texts| texts.join(" "))))
        };
        Self {
            dimensions: variable.header.dimensions.clone(),
            code: flat::TYPES.iter().position(|kind| kind == variable.values.data_type()).expect("a plain type"),
            attributes: MEANINGFUL.iter().filter_map(meaning).collect(),
        }
    }
}

impl VariableOutline {
    fn add(&mut self, row: usize, variable: &Variable) {
        let value_type = variable.values.data_type();
        let kind = match &self.seen.latest {
            Some((header, known, kind)) if Arc::ptr_eq(header, &variable.header) && known == value_type => *kind,
            _ => {
                self.seen.attributes.add(&variable.header.attributes);
                let (kind, _) = self.kinds.insert_full(Kind::of(variable));
                self.seen.latest = Some((variable.header.clone(), value_type.clone(), kind));
                kind
            }
        };
        self.rows.resize(row, -1);
        self.rows.push(self.forms.insert_full((kind, variable.shape.clone())).0 as i32);
    }

    /// Gives the variable with its agreed attributes. `scan` chooses the outline's rows.
    fn finish(&mut self, name: &str, scan: &Scan, rows: usize) -> Result<Variable> {
        let Seen { attributes, encoding, unrecorded, .. } = std::mem::take(&mut self.seen);
        self.rows.resize(rows, -1);
        self.stored = encoding.finish();
        self.has_missing_integers = self.has_missing_integers || has_nulls(scan.snapshot(), name, &unrecorded)?;
        self.has_far_values = has_far_values(scan, name)?;
        let header = Header { name: name.into(), dimensions: Vec::new(), attributes: attributes.finish() };
        Ok(Variable { header: header.into(), shape: Vec::new(), values: new_empty_array(&DataType::Int8).into() })
    }
}

fn has_nulls(snapshot: &Snapshot, name: &str, rows: &[Address]) -> Result<bool> {
    let scan = Scan::new(snapshot, &Query { project: Some(vec![name.into()]), ..Query::default() })?;
    let mut has_nulls = false;
    for in_fragment in rows.chunk_by(|one, next| one.fragment == next.fragment) {
        scan.for_each_at(in_fragment, Detail::Everything, |row| {
            for piece in row.variables.iter().flat_map(|variable| variable.values.pieces()) {
                has_nulls |= piece?.null_count() > 0;
            }
            Ok(())
        })?;
        if has_nulls {
            break;
        }
    }
    Ok(has_nulls)
}

/// Goes by the stats.
fn has_far_values(scan: &Scan, name: &str) -> Result<bool> {
    for column in scan.snapshot().columns_of(name) {
        let (unit, limit) = match (time::unit_of(column.kind()), column.kind()) {
            (Some(unit), _) if unit != TimeUnit::Nanosecond => {
                (Some(unit), i128::from(i64::MAX) / time::nanos_per(unit))
            }
            (_, DataType::Int64 | DataType::UInt64) => (None, 1 << f64::MANTISSA_DIGITS),
            _ => continue,
        };
        for portion in scan.portions(PORTION_ROWS)? {
            for bounds in portion.bounds(&column)? {
                let bounds = if unit.is_some() { Arc::new(time::ticks(&bounds)) } else { bounds };
                let mut all = (0..bounds.len()).filter_map(|at| Number::at(&bounds, at)?.whole());
                if all.any(|bound| bound.abs() > limit) {
                    return Ok(true);
                }
            }
        }
    }
    Ok(false)
}
