//! Turns rows back into datasets, with real names and with siblings folded.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray, new_empty_array};
use arrow::datatypes::{DataType, UInt32Type};
use ndkeep_decode::dataset::numbers::Number;
use ndkeep_decode::dataset::{Attribute, Attributes, Dataset, Header, Item, Variable, json};

use crate::error::Result;
use crate::table::layout::names;
use crate::table::layout::names::{ATTRS, DIM_NAMES, DIM_SIZES, GLOBALS, VALUES};

/// Values that were not read are empty.
pub fn datasets(batch: &RecordBatch) -> Result<Vec<Dataset>> {
    let mut datasets = vec![Dataset::default(); batch.num_rows()];
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        if field.name() == GLOBALS {
            let rows = datasets.iter_mut().enumerate();
            rows.for_each(|(row, dataset)| dataset.attributes = attributes(column.as_struct(), row));
        } else if names::is_variable(field.name()) {
            add_variables(names::real(field), column.as_struct(), &mut datasets)?;
        }
    }
    Ok(datasets)
}

fn add_variables(name: &str, column: &StructArray, datasets: &mut [Dataset]) -> Result<()> {
    let list = |name| column.column_by_name(name).map(|list| list.as_list::<i32>());
    let (Some(dimensions), Some(sizes)) = (list(DIM_NAMES), list(DIM_SIZES)) else { return Ok(()) };
    let (all_names, all_sizes) = (dimensions.values().as_string::<i32>(), sizes.values().as_primitive::<UInt32Type>());
    let values =
        list(VALUES).map(|list| plain(list.values()).map(|values| (values, list.value_offsets()))).transpose()?;
    let (attrs, unread) = (column.column_by_name(ATTRS), new_empty_array(&DataType::Null));
    let mut latest: Option<Arc<Header>> = None;
    for (row, dataset) in datasets.iter_mut().enumerate().filter(|(row, _)| column.is_valid(*row)) {
        let run = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        let names = run(dimensions.value_offsets()).map(|at| all_names.value(at));
        let attributes = attrs.map_or_else(Vec::new, |attrs| attributes(attrs.as_struct(), row));
        let repeated = latest
            .take()
            .filter(|header| header.attributes == attributes && header.dimensions.iter().eq(names.clone()));
        let header = repeated.unwrap_or_else(|| {
            Header { name: name.into(), dimensions: names.map(String::from).collect(), attributes }.into()
        });
        dataset.variables.push(Variable {
            header: latest.insert(header).clone(),
            shape: all_sizes.values()[run(sizes.value_offsets())].to_vec(),
            values: values
                .as_ref()
                .map_or(unread.clone(), |(values, offsets)| values.slice(run(offsets).start, run(offsets).len())),
        });
    }
    Ok(())
}

/// The type in which we hand out values that another writer stored in a type that we do not write.
pub fn plain_type(kind: &DataType) -> DataType {
    match kind {
        DataType::Float16 => DataType::Float32,
        DataType::Timestamp(unit, _) => DataType::Timestamp(*unit, None),
        DataType::Date32 | DataType::Date64 => ndkeep_decode::dataset::TIMESTAMP,
        kind if kind.is_integer()
            || kind.is_floating()
            || matches!(kind, DataType::Boolean | DataType::Duration(_)) =>
        {
            kind.clone()
        }
        _ => DataType::Utf8,
    }
}

pub fn plain(values: &ArrayRef) -> Result<ArrayRef> {
    crate::table::layout::casting::cast(values, &plain_type(values.data_type()))
}

fn attributes(owner: &StructArray, row: usize) -> Attributes {
    let set =
        owner.fields().iter().zip(owner.columns()).filter(|(_, values)| owner.is_valid(row) && values.is_valid(row));
    let attribute = |values: &ArrayRef| match values.as_list_opt::<i32>().map(|lists| lists.value(row)) {
        Some(items) => Attribute::Many((0..items.len()).map(|at| item(&items, at)).collect()),
        None => Attribute::One(item(values, row)),
    };
    set.map(|(field, values)| (names::real(field).into(), attribute(values))).collect()
}

fn item(values: &dyn Array, at: usize) -> Item {
    match (values.data_type(), Number::at(values, at)) {
        (DataType::Utf8, _) => Item::Text(values.as_string::<i32>().value(at).into()),
        (DataType::Boolean, _) => Item::Bool(values.as_boolean().value(at)),
        (_, Some(Number::Real(value))) => Item::Float(value),
        (_, Some(Number::Whole(value))) => i64::try_from(value).map_or(Item::UInt(value as u64), Item::Int),
        (kind, None) if kind.is_floating() && values.is_null(at) => Item::Float(f64::NAN),
        _ => Item::Text(json::plain(&json::value(values, at))),
    }
}
