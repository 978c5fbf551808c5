//! Builds the columns of many rows at once. Only the fields that these rows use are built.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, RecordBatch, StringBuilder, StructArray, UInt32Array, new_empty_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use ndkeep_decode::dataset::{Dataset, Values, Variable};
use ndkeep_decode::tiles::Shard;

use rustc_hash::FxHashMap;

use super::attributes;
use super::fit::Placement;
use crate::error::Result;
use crate::table::layout;
use crate::table::layout::options::Compression;
use crate::table::layout::source::Origin;
use crate::table::layout::{Column, Layout, casting, encoding, source, stats, tiles};

/// A dataset that has been fitted, and is ready to be written.
pub struct Row {
    pub dataset: Dataset,
    pub placement: Placement,
    pub origin: Option<Origin>,
}

/// One row's variable in a column.
#[derive(Clone, Copy)]
struct Cell<'a> {
    row: usize,
    variable: &'a Variable,
    /// The position of each of its attributes among the column's.
    places: &'a [u32],
}

impl Cell<'_> {
    fn is_tiled(&self) -> bool {
        self.variable.values.tiles().is_some()
    }
}

/// Rows as a batch, and what goes into their data file beside it.
pub struct Encoded {
    pub batch: RecordBatch,
    /// For each column that has tiles, the shard of each row.
    pub shards: FxHashMap<String, Vec<Option<Shard>>>,
}

/// Builds one batch of these rows, with their stats, source details and encoding records.
pub fn encode(rows: &[Row], layout: &Layout, compression: Compression) -> Result<Encoded> {
    let mut cells_by_column: Vec<Vec<Cell>> = vec![Vec::new(); layout.columns.all.len()];
    for (position, row) in rows.iter().enumerate() {
        for (variable, (column, places)) in row.dataset.variables.iter().zip(&row.placement.variables) {
            cells_by_column[*column].push(Cell { row: position, variable, places });
        }
    }

    let mut columns = Vec::new();
    let mut hidden_columns = Vec::new();
    let mut shards = FxHashMap::default();
    for (column, cells) in layout.columns.all.iter().zip(&cells_by_column).filter(|(_, cells)| !cells.is_empty()) {
        let array = variable_column(column, cells, rows.len())?;
        if column.has_stats {
            hidden_columns.push(stats_column(column, &array, cells)?);
        }
        if cells.iter().any(Cell::is_tiled) {
            let mut by_row = vec![None; rows.len()];
            cells.iter().for_each(|cell| by_row[cell.row] = cell.variable.values.tiles());
            hidden_columns.extend(tiles::encode(&column.field, &by_row, compression));
            shards.insert(
                column.field.clone(),
                by_row.iter().map(|tiles| tiles.map(|tiles| tiles.shard.clone())).collect(),
            );
        }
        columns.push((column.to_field(attribute_fields(&array)), Arc::new(array) as ArrayRef));
    }
    let owners =
        rows.iter().enumerate().map(|(position, row)| (position, &row.dataset.attributes, &row.placement.globals[..]));
    if let Some(globals) = attributes::encode(&layout.globals, owners, rows.len())? {
        columns.push((layout::globals_field(globals.fields().clone()), Arc::new(globals)));
    }
    let origins: Vec<Option<&Origin>> = rows.iter().map(|row| row.origin.as_ref()).collect();
    hidden_columns.push(source::encode(&origins, compression));
    let records: Vec<_> = rows.iter().map(|row| row.dataset.encoding.as_ref()).collect();
    hidden_columns.extend(encoding::encode(&records, compression));

    let (fields, arrays): (Vec<_>, Vec<_>) = columns.into_iter().chain(hidden_columns).unzip();
    Ok(Encoded {
        batch: RecordBatch::try_new(Schema::new_with_metadata(fields, layout.metadata()).into(), arrays)?,
        shards,
    })
}

fn attribute_fields(variable: &StructArray) -> Fields {
    variable.fields().get(3).map_or_else(Fields::empty, |attrs| layout::children(attrs.data_type()).into())
}

fn variable_column(column: &Column, cells: &[Cell], rows: usize) -> Result<StructArray> {
    let mut is_present = vec![false; rows];
    let mut dimension_counts = vec![0; rows];
    let mut dimension_names = StringBuilder::new();
    let mut dimension_sizes: Vec<u32> = Vec::new();
    for &Cell { row, variable, .. } in cells {
        is_present[row] = true;
        dimension_counts[row] = variable.shape.len();
        for name in &variable.header.dimensions {
            dimension_names.append_value(name);
        }
        dimension_sizes.extend(&variable.shape);
    }
    let (value_offsets, values) = join(column, cells, rows, |_| Ok(new_empty_array(column.kind())))?;

    let owners = cells.iter().map(|cell| (cell.row, &cell.variable.header.attributes, cell.places));
    let attributes = attributes::encode(&column.attributes, owners, rows)?;
    let used_attributes = attributes.as_ref().map_or_else(Fields::empty, |attributes| attributes.fields().clone());
    let fields: Fields = layout::children(column.to_field(used_attributes).data_type()).into();

    let dimension_offsets = OffsetBuffer::from_lengths(dimension_counts);
    let mut children = vec![
        list(&fields[0], value_offsets, values)?,
        list(&fields[1], dimension_offsets.clone(), Arc::new(dimension_names.finish()))?,
        list(&fields[2], dimension_offsets, Arc::new(UInt32Array::from(dimension_sizes)))?,
    ];
    if let Some(attributes) = attributes {
        children.push(Arc::new(attributes));
    }
    let nulls = Some(NullBuffer::from(is_present)).filter(|nulls| nulls.null_count() > 0);
    Ok(StructArray::try_new(fields, children, nulls)?)
}

/// Where each row starts, and all values in the column's type. `instead_of_tiles` gives those of a tiled cell.
fn join(
    column: &Column,
    cells: &[Cell],
    rows: usize,
    instead_of_tiles: impl Fn(&Cell) -> std::io::Result<ArrayRef>,
) -> Result<(OffsetBuffer<i32>, ArrayRef)> {
    let mut counts = vec![0; rows];
    let mut pieces = Vec::with_capacity(cells.len());
    for cell in cells {
        let mut values = match &cell.variable.values {
            Values::Array(array) => Cow::Borrowed(array),
            Values::Tiles(_) => Cow::Owned(instead_of_tiles(cell)?),
        };
        counts[cell.row] = values.len();
        if values.data_type() != column.kind() {
            let cast = casting::cast(&values, column.kind())?;
            // Arrow's cast makes a null of a value that does not fit.
            assert_eq!(cast.null_count(), values.null_count(), "the column of {} holds its values", column.name);
            values = Cow::Owned(cast);
        }
        pieces.push(values);
    }
    let values = arrow::compute::concat(&pieces.iter().map(|piece| &***piece).collect::<Vec<_>>())?;
    Ok((OffsetBuffer::from_lengths(counts), values))
}

fn list(field: &FieldRef, offsets: OffsetBuffer<i32>, items: ArrayRef) -> Result<ArrayRef> {
    let DataType::List(item) = field.data_type() else { unreachable!("a variable starts with three lists") };
    Ok(Arc::new(ListArray::try_new(item.clone(), offsets, items, None)?))
}

fn stats_column(column: &Column, variable: &StructArray, cells: &[Cell]) -> Result<(Field, ArrayRef)> {
    let field = column.stats_field();
    let lists = variable.column(0).as_list::<i32>();
    let (offsets, values) = match cells.iter().any(Cell::is_tiled) {
        true => join(column, cells, lists.len(), |cell| cell.variable.values.with_same_bounds())?,
        false => (lists.offsets().clone(), lists.values().clone()),
    };
    let bounds = stats::bounds(&values, &offsets)?;
    let stats =
        StructArray::try_new(layout::children(field.data_type()).into(), bounds.into(), variable.nulls().cloned())?;
    Ok((field, Arc::new(stats)))
}
