//! Datasets as one flat table of points: the variables broadcast by dimension name.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, StringArray, UInt32Array, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use indexmap::IndexSet;
use ndkeep_decode::dataset::{self, Attribute, Dataset, Item, SOURCE_FILE, SPLIT_OFFSET, Variable, find, json};
use ndkeep_decode::warning::{Warning, WarningKind};

use super::repeats::Repeats;
use crate::error::{Error, Result};
use crate::table::{Detail, Predicate, Scan};

const BATCH_POINTS: usize = 65_536;
const BATCH_TEXT_BYTES: usize = 32 << 20;
const MIXED: &str = "ndkeep:mixed";

/// Whether a column is text only because its datasets have the variable in different types.
pub fn is_mixed(field: &Field) -> bool {
    field.metadata().contains_key(MIXED)
}

#[derive(Clone, PartialEq)]
enum Content {
    SourceFile,
    Index(String),
    Values(String),
}

struct Column {
    content: Content,
    field: Field,
}

/// A scan as a table with a row for each point, and a column for each dimension and variable.
pub struct Points {
    scan: Scan,
    /// Those that are shown, and then those that only the condition needs.
    columns: Vec<Column>,
    pub schema: SchemaRef,
    /// With the column of each of its inputs.
    condition: Option<(Predicate, Vec<usize>)>,
    pub warnings: Vec<Warning>,
}

impl Points {
    /// Reads the shapes first, so that the columns are known and nothing is refused halfway.
    pub fn new(mut scan: Scan, condition: Option<&str>) -> Result<Self> {
        let shown = scan.variables.clone();
        let named = condition.map(Predicate::names).transpose().map_err(|error| error.context("where"))?;
        let named = named.unwrap_or_default();
        for name in &named {
            if scan.has_variable(name) && !scan.variables.contains(name) {
                scan.variables.push(name.clone());
            }
        }
        scan.remember_rows()?;
        let mut dimensions = IndexSet::new();
        scan.for_each_dataset(Detail::Shapes, |dataset| {
            for name in widest(&dataset)?.into_iter().flat_map(|variable| &variable.header.dimensions) {
                if !dimensions.contains(name) {
                    dimensions.insert(name.clone());
                }
            }
            Ok(())
        })?;

        let mut taken = IndexSet::new();
        let mut own = |content, name: &str, kind, suffix| {
            let mut name = name.to_owned();
            while scan.has_variable(&name) || !taken.insert(name.clone()) {
                name += suffix;
            }
            Column { content, field: Field::new(name, kind, true) }
        };
        let mut columns = vec![own(Content::SourceFile, SOURCE_FILE, DataType::Utf8, "_name")];
        let mut warnings = Vec::new();
        if scan.has_variable(SOURCE_FILE) && named.iter().any(|name| name == SOURCE_FILE) {
            let message = format!(
                "in this table {SOURCE_FILE} is a variable, and the condition tests that; the file's name is {}",
                columns[0].field.name()
            );
            warnings.push(Warning::new(WarningKind::ShadowedName, message));
        }
        columns
            .extend(dimensions.iter().map(|name| own(Content::Index(name.clone()), name, DataType::Int64, "_index")));
        let shown = columns.len() + shown.len();
        for name in &scan.variables {
            let field = match <[_; 1]>::try_from(scan.chosen_types(name)?) {
                Ok([only]) => Field::new(name, only, true),
                Err(_) => Field::new(name, DataType::Utf8, true).with_metadata([(MIXED.into(), String::new())].into()),
            };
            columns.push(Column { content: Content::Values(name.clone()), field });
        }
        let schema =
            Arc::new(Schema::new(columns[..shown].iter().map(|column| column.field.clone()).collect::<Vec<_>>()));
        // Without a dataset there are no dimensions to check the condition's names against.
        let condition = match condition.map(|text| compile(text, &columns, &scan)).transpose() {
            Err(_) if scan.addresses()?.is_empty() => None,
            compiled => compiled.map_err(|error| error.context("where"))?,
        };
        Ok(Self { scan, columns, schema, condition, warnings })
    }

    /// Hands over the points that match, in table order.
    pub fn for_each_batch(&self, mut each: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        let mut pieces = vec![Vec::new(); self.columns.len()];
        let mut points = 0;
        let mut text_bytes = 0;
        let mut repeats = Repeats::default();
        self.scan.for_each_dataset(Detail::Values, |dataset| {
            let grid = widest(&dataset)?;
            let is_repeat = repeats.is_next(&self.scan, &dataset, grid)?;
            let Some(grid) = grid.filter(|_| !is_repeat) else { return Ok(()) };
            let step = (BATCH_TEXT_BYTES / repeated_text_bytes(&dataset, grid).max(1)).clamp(1, BATCH_POINTS);
            for start in (0..grid.values.len()).step_by(step) {
                let range = start..grid.values.len().min(start + step);
                for (column, pieces) in self.columns.iter().zip(&mut pieces) {
                    let piece = column.fill(&dataset, grid, range.clone())?;
                    text_bytes += piece.as_string_opt::<i32>().map_or(0, dataset::text_bytes);
                    pieces.push(piece);
                }
                points += range.len();
                if points >= BATCH_POINTS || text_bytes >= BATCH_TEXT_BYTES {
                    text_bytes = 0;
                    each(self.assemble(&mut pieces, std::mem::take(&mut points))?)?;
                }
            }
            Ok(())
        })?;
        if points > 0 { each(self.assemble(&mut pieces, points)?) } else { Ok(()) }
    }

    fn assemble(&self, pieces: &mut [Vec<ArrayRef>], points: usize) -> Result<RecordBatch> {
        let join =
            |pieces: Vec<ArrayRef>| arrow::compute::concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>());
        let columns: Vec<ArrayRef> = pieces.iter_mut().map(std::mem::take).map(join).collect::<Result<_, _>>()?;
        let batch = RecordBatch::try_new(self.schema.clone(), columns[..self.schema.fields().len()].to_vec())?;
        let Some((predicate, inputs)) = &self.condition else { return Ok(batch) };
        let kept = predicate.evaluate(inputs.iter().map(|&column| columns[column].clone()).collect(), points)?;
        Ok(arrow::compute::filter_record_batch(&batch, &kept)?)
    }
}

fn compile(text: &str, columns: &[Column], scan: &Scan) -> Result<(Predicate, Vec<usize>)> {
    let position = |name: &str| columns.iter().position(|column| column.field.name() == name);
    let mut inputs = Vec::new();
    let predicate = Predicate::compile(
        text,
        |name| position(name).is_some() || scan.has_variable(name),
        |reference| {
            let name = reference.parts.join(".");
            let column = position(&name).filter(|_| reference.parts.len() == 1).ok_or_else(|| {
                match scan.value_types(&name) {
                    _ if reference.parts.len() > 1 => Error::usage(format!("a point has no `{name}`"))
                        .hint("name variables directly, as in TEMP > 10, and put a name with a dot in backticks"),
                    Err(unknown) => {
                        let own = columns.iter().map(|column| column.field.name().as_str());
                        unknown.suggest(&name, own.chain(scan.all_variables()))
                    }
                    Ok(_) => unreachable!("every variable in the condition has a column"),
                }
            })?;
            if is_mixed(&columns[column].field) {
                return Err(Error::usage(format!("{name} has siblings, and these datasets differ in its type"))
                    .hint(format!("choose those of one type with the filter `{name}` IS NOT NULL, or IS NULL")));
            }
            inputs.push(column);
            Ok(columns[column].field.data_type().clone())
        },
    )?;
    Ok((predicate, inputs))
}

/// The variable whose dimensions include those of all the others.
fn widest(dataset: &Dataset) -> Result<Option<&Variable>> {
    let Some(grid) = dataset.variables.iter().rev().max_by_key(|variable| variable.shape.len()) else {
        return Ok(None);
    };
    let size_in_grid = |name: &String| {
        grid.header.dimensions.iter().position(|known| known == name).and_then(|axis| grid.shape.get(axis))
    };
    let nests = |variable: &&Variable| {
        variable.header.dimensions.iter().zip(&variable.shape).all(|(name, size)| size_in_grid(name) == Some(size))
    };
    let Some(stray) = dataset.variables.iter().find(|variable| !nests(variable)) else { return Ok(Some(grid)) };
    let [grid, stray] =
        [grid, stray].map(|variable| format!("{}({})", variable.name(), variable.header.dimensions.join(", ")));
    Err(Error::usage(format!("{grid} and {stray} do not make one list of points, as their dimensions do not nest"))
        .hint("project variables whose dimensions are all among those of one of them"))
}

/// The most text that one point gets from the variables that are repeated along the grid.
fn repeated_text_bytes(dataset: &Dataset, grid: &Variable) -> usize {
    let repeated = dataset.variables.iter().filter(|variable| variable.values.len() < grid.values.len());
    let texts = repeated.filter_map(|variable| variable.values.as_string_opt::<i32>());
    texts.map(|texts| texts.offsets().lengths().max().unwrap_or(0)).sum()
}

/// Adds to each point of the range its index along an axis of the grid, times `weight`.
fn add_indices(into: &mut [u32], grid: &Variable, axis: usize, weight: u32, first: usize) {
    let size = grid.shape[axis];
    let repeats: usize = grid.shape[axis + 1..].iter().map(|&size| size as usize).product();
    let mut index = (first / repeats % size as usize) as u32;
    let mut repeated = first % repeats;
    for point in into {
        *point += index * weight;
        repeated += 1;
        if repeated == repeats {
            (index, repeated) = (if index + 1 == size { 0 } else { index + 1 }, 0);
        }
    }
}

impl Column {
    fn fill(&self, dataset: &Dataset, grid: &Variable, points: std::ops::Range<usize>) -> Result<ArrayRef> {
        let axis_of = |name: &String| grid.header.dimensions.iter().position(|known| known == name);
        let nulls = || Ok(new_null_array(self.field.data_type(), points.len()));
        match &self.content {
            Content::SourceFile => match find(&dataset.attributes, SOURCE_FILE).and_then(Attribute::as_text) {
                Some(name) => Ok(Arc::new(StringArray::new_repeated(name, points.len()))),
                None => nulls(),
            },
            Content::Index(name) => {
                let Some(axis) = axis_of(name) else { return nulls() };
                let offset = match find(&dataset.attributes, &format!("{SPLIT_OFFSET}{name}")) {
                    Some(Attribute::One(Item::Int(offset))) => *offset,
                    _ => 0,
                };
                let mut indices = vec![0; points.len()];
                add_indices(&mut indices, grid, axis, 1, points.start);
                Ok(Arc::new(Int64Array::from_iter_values(indices.into_iter().map(|index| offset + i64::from(index)))))
            }
            Content::Values(name) => {
                let Some(variable) = dataset.variable(name) else { return nulls() };
                let values = if variable.header.dimensions == grid.header.dimensions {
                    variable.values.slice(points.start, points.len())
                } else {
                    let mut indices = vec![0; points.len()];
                    let mut weight = 1;
                    for (name, size) in variable.header.dimensions.iter().zip(&variable.shape).rev() {
                        add_indices(
                            &mut indices,
                            grid,
                            axis_of(name).expect("the dimensions nest"),
                            weight,
                            points.start,
                        );
                        weight *= size;
                    }
                    arrow::compute::take(&variable.values, &UInt32Array::from(indices), None)?
                };
                if values.data_type() == self.field.data_type() {
                    return Ok(values);
                }
                let text = |at| values.is_valid(at).then(|| json::plain(&json::value(&values, at)));
                Ok(Arc::new((0..values.len()).map(text).collect::<StringArray>()))
            }
        }
    }
}
