//! Builds the columns of many rows at once. Only the fields that these rows use are built.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, ListArray, PrimitiveArray, RecordBatch, StringArray, StringBuilder, StructArray,
    UInt32Array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, FieldRef, Fields, Schema};
use ndkeep_decode::dataset::numbers::{Native, with_number_type};
use ndkeep_decode::dataset::{Attribute, Attributes, Dataset, Item, Variable, json};

use super::fit::Placement;
use crate::error::Result;
use crate::table::layout::source::Origin;
use crate::table::layout::{AttributeFields, Column, Layout, casting, source, stats};
use crate::table::{Compression, layout};

pub struct Row {
    pub dataset: Dataset,
    pub placement: Placement,
    pub origin: Option<Origin>,
}

/// A variable in a column: its row, and the positions of its attributes.
type Cell<'a> = (usize, &'a Variable, &'a [u32]);

pub fn encode(rows: &[Row], layout: &Layout, compression: Compression) -> Result<RecordBatch> {
    let mut cells: Vec<Vec<Cell>> = vec![Vec::new(); layout.columns.all.len()];
    for (position, row) in rows.iter().enumerate() {
        for (variable, (column, places)) in row.dataset.variables.iter().zip(&row.placement.variables) {
            cells[*column].push((position, variable, places));
        }
    }
    let (mut columns, mut hidden) = (Vec::new(), Vec::new());
    for (column, cells) in layout.columns.all.iter().zip(&cells).filter(|(_, cells)| !cells.is_empty()) {
        let (array, bounds) = variable_column(column, cells, rows.len())?;
        columns.push((column.to_field(attribute_fields(&array)), Arc::new(array) as ArrayRef));
        hidden.extend(bounds.map(|bounds| (column.stats_field(), bounds)));
    }
    let owners =
        rows.iter().enumerate().map(|(position, row)| (position, &row.dataset.attributes, &row.placement.globals[..]));
    if let Some(globals) = attributes(&layout.globals, owners, rows.len())? {
        columns.push((layout::globals_field(globals.fields().clone()), Arc::new(globals)));
    }
    hidden.push(source::encode(&rows.iter().map(|row| row.origin.as_ref()).collect::<Vec<_>>(), compression));
    let (fields, arrays): (Vec<_>, Vec<_>) = columns.into_iter().chain(hidden).unzip();
    Ok(RecordBatch::try_new(Schema::new_with_metadata(fields, layout::schema_metadata(layout.stats)).into(), arrays)?)
}

fn attribute_fields(variable: &StructArray) -> Fields {
    variable.fields().get(3).map_or_else(Fields::empty, |attrs| layout::children(attrs.data_type()).into())
}

fn variable_column(column: &Column, cells: &[Cell], rows: usize) -> Result<(StructArray, Option<ArrayRef>)> {
    let (mut present, mut lengths, mut ranks) = (vec![false; rows], vec![0; rows], vec![0; rows]);
    let (mut names, mut sizes, mut pieces) = (StringBuilder::new(), Vec::<u32>::new(), Vec::with_capacity(cells.len()));
    for &(row, variable, _) in cells {
        (present[row], lengths[row], ranks[row]) = (true, variable.values.len(), variable.shape.len());
        variable.header.dimensions.iter().for_each(|name| names.append_value(name));
        sizes.extend(&variable.shape);
        let piece = casting::cast(&variable.values, column.kind())?;
        // Arrow's cast makes a null of a value that does not fit.
        assert_eq!(piece.null_count(), variable.values.null_count(), "the column of {} holds its values", column.name);
        pieces.push(piece);
    }
    let values = arrow::compute::concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
    let present = Some(NullBuffer::from(present)).filter(|present| present.null_count() > 0);
    let (offsets, ranks) = (OffsetBuffer::<i32>::from_lengths(lengths), OffsetBuffer::from_lengths(ranks));
    let bounds = column.has_stats.then(|| -> Result<ArrayRef> {
        let fields = layout::children(column.stats_field().data_type()).into();
        Ok(Arc::new(StructArray::try_new(fields, stats::bounds(&values, &offsets)?.into(), present.clone())?))
    });

    let owners = cells.iter().map(|&(row, variable, places)| (row, &variable.header.attributes, places));
    let attributes = attributes(&column.attributes, owners, rows)?;
    let field =
        column.to_field(attributes.as_ref().map_or_else(Fields::empty, |attributes| attributes.fields().clone()));
    let fields: Fields = layout::children(field.data_type()).into();
    let lists: [(_, ArrayRef); 3] =
        [(offsets, values), (ranks.clone(), Arc::new(names.finish())), (ranks, Arc::new(UInt32Array::from(sizes)))];
    let mut parts: Vec<ArrayRef> = Vec::new();
    for (field, (offsets, items)) in fields.iter().zip(lists) {
        let DataType::List(item) = field.data_type() else { unreachable!("a variable starts with three lists") };
        parts.push(Arc::new(ListArray::try_new(item.clone(), offsets, items, None)?));
    }
    parts.extend(attributes.map(|attributes| Arc::new(attributes) as ArrayRef));
    Ok((StructArray::try_new(fields, parts, present)?, bounds.transpose()?))
}

fn attributes<'a>(
    known: &AttributeFields,
    owners: impl Iterator<Item = (usize, &'a Attributes, &'a [u32])>,
    rows: usize,
) -> Result<Option<StructArray>> {
    let mut values: Vec<Vec<Option<&Attribute>>> = vec![Vec::new(); known.all.len()];
    for (row, attributes, places) in owners {
        for ((_, value), &place) in attributes.iter().zip(places) {
            let values = &mut values[place as usize];
            values.resize(rows, None);
            values[row] = Some(value);
        }
    }
    let used = known.all.iter().zip(&values).filter(|(_, values)| !values.is_empty());
    let built = used.map(|(field, values)| Ok((field.clone(), attribute_array(field.data_type(), values)?)));
    let built: Vec<(FieldRef, ArrayRef)> = built.collect::<Result<_>>()?;
    Ok((!built.is_empty()).then(|| built.into()))
}

fn attribute_array(kind: &DataType, values: &[Option<&Attribute>]) -> Result<ArrayRef> {
    if let DataType::List(field) = kind {
        let items = items_array(field.data_type(), values.iter().flatten().flat_map(|value| value.items()).map(Some))?;
        let offsets =
            OffsetBuffer::from_lengths(values.iter().map(|value| value.map_or(0, |value| value.items().len())));
        let present = values.iter().map(Option::is_some).collect();
        return Ok(Arc::new(ListArray::try_new(field.clone(), offsets, items, Some(present))?));
    }
    if values.iter().any(|value| matches!(value, Some(Attribute::Many(_)))) {
        let text = |value: &Attribute| json::plain(&json::attribute(value));
        return Ok(Arc::new(values.iter().map(|value| value.map(text)).collect::<StringArray>()));
    }
    items_array(kind, values.iter().map(|value| value.and_then(|value| value.items().first())))
}

fn items_array<'a>(kind: &DataType, items: impl Iterator<Item = Option<&'a Item>>) -> Result<ArrayRef> {
    Ok(with_number_type!(kind, T => {
        let numbers: Vec<_> = items.map(|item| Native::exactly(item?.number()?)).collect();
        Arc::new(PrimitiveArray::<T>::from_iter::<Vec<Option<<T as arrow::datatypes::ArrowPrimitiveType>::Native>>>(numbers))
    }, _ => if *kind == DataType::Boolean {
        Arc::new(BooleanArray::from(items.map(|item| item.map(|item| *item == Item::Bool(true))).collect::<Vec<_>>()))
    } else {
        let texts = items.map(|item| if let Some(Item::Text(text)) = item { Some(text) } else { None });
        arrow::compute::cast(&texts.collect::<StringArray>(), kind)?
    }))
}
