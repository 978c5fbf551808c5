//! Turns rows back into datasets, with real names and with siblings folded.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray, new_empty_array};
use arrow::datatypes::{DataType, UInt32Type};
use ndkeep_decode::dataset::numbers::Number;
use ndkeep_decode::dataset::{Attribute, Attributes, Dataset, Header, Item, Variable, json};

use crate::error::Result;
use crate::table::layout::names::{ATTRS, DIM_NAMES, DIM_SIZES, ENCODING, GLOBALS, VALUES};
use crate::table::layout::{encoding, names};

/// Gives a dataset for each row. A variable whose values were not read, or are in tiles, has an empty array.
pub fn datasets(batch: &RecordBatch) -> Result<Vec<Dataset>> {
    typed_datasets(batch, |_| DataType::Null)
}

/// As [`datasets`]. Such an empty array has the type that `type_of` gives for the name of its column.
pub fn typed_datasets(batch: &RecordBatch, type_of: impl Fn(&str) -> DataType) -> Result<Vec<Dataset>> {
    let mut datasets = vec![Dataset::default(); batch.num_rows()];
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        if field.name() == GLOBALS {
            for (row, dataset) in datasets.iter_mut().enumerate() {
                dataset.attributes = attributes(column.as_struct(), row);
            }
        } else if field.name() == ENCODING {
            for (row, dataset) in datasets.iter_mut().enumerate() {
                dataset.encoding = encoding::of_row(column, row);
            }
        } else if names::is_variable(field.name()) {
            add_variables(names::real(field), column.as_struct(), &type_of(field.name()), &mut datasets)?;
        }
    }
    Ok(datasets)
}

/// Gives each dataset its variable from one column, if its row has one.
fn add_variables(name: &str, column: &StructArray, kind: &DataType, datasets: &mut [Dataset]) -> Result<()> {
    let list = |name| column.column_by_name(name).map(|list| list.as_list::<i32>());
    let Some(dimensions) = list(DIM_NAMES) else { return Ok(()) };
    let Some(sizes) = list(DIM_SIZES) else { return Ok(()) };
    let all_names = dimensions.values().as_string::<i32>();
    let all_sizes = sizes.values().as_primitive::<UInt32Type>().values();
    let all_values = match list(VALUES) {
        Some(lists) => Some((plain(lists.values())?, lists.value_offsets())),
        None => None,
    };
    let unread = new_empty_array(kind);
    let attrs = column.column_by_name(ATTRS);

    let mut previous_header: Option<Arc<Header>> = None;
    for (row, dataset) in datasets.iter_mut().enumerate().filter(|(row, _)| column.is_valid(*row)) {
        let range_in = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        let names = range_in(dimensions.value_offsets()).map(|at| all_names.value(at));
        let attributes = attrs.map_or_else(Vec::new, |attrs| attributes(attrs.as_struct(), row));
        let header = match previous_header {
            Some(header) if header.attributes == attributes && header.dimensions.iter().eq(names.clone()) => header,
            _ => Arc::new(Header { name: name.into(), dimensions: names.map(String::from).collect(), attributes }),
        };
        previous_header = Some(header.clone());
        let values = match &all_values {
            Some((values, offsets)) => values.slice(range_in(offsets).start, range_in(offsets).len()),
            None => unread.clone(),
        };
        dataset.variables.push(Variable {
            header,
            shape: all_sizes[range_in(sizes.value_offsets())].to_vec(),
            values: values.into(),
        });
    }
    Ok(())
}

/// The type in which we hand out stored values. It differs only for types that we do not write ourselves.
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

/// Casts stored values to their [`plain_type`].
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
