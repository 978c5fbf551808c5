//! Gives rows the fields that their fragment lacks. They read as not set, and a missing variable has empty lists.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, RecordBatch, RecordBatchOptions, StructArray, new_empty_array, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, Fields, SchemaRef};
use rustc_hash::FxHashMap;

use super::casting;
use super::names::{ATTRS, GLOBALS};
use crate::error::Result;

/// Gives a batch exactly this schema. Fields are matched by name, and values are cast to the type asked for.
pub fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = conform_all(schema.fields(), Some(&batch.clone().into()), batch.num_rows())?;
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &RecordBatchOptions::new().with_row_count(Some(batch.num_rows())),
    )?)
}

fn conform_all(fields: &Fields, found: Option<&StructArray>, rows: usize) -> Result<Vec<ArrayRef>> {
    let mut by_name = FxHashMap::default();
    if let Some(found) = found {
        by_name.extend(found.fields().iter().map(|field| field.name()).zip(found.columns()));
    }
    fields.iter().map(|field| conform_one(field, by_name.get(field.name()).copied(), rows)).collect()
}

fn conform_one(field: &Field, found: Option<&ArrayRef>, rows: usize) -> Result<ArrayRef> {
    let nulls = found.map_or_else(|| Some(NullBuffer::new_null(rows)), |found| found.nulls().cloned());
    let nulls = nulls.filter(|_| field.is_nullable());
    Ok(match (field.data_type(), found) {
        (DataType::Struct(fields), _) => {
            // Attributes are unset one by one, so that a variable's absence is the only null above a list.
            let is_attributes = matches!(field.name().as_str(), ATTRS | GLOBALS)
                && fields.iter().all(|attribute| attribute.is_nullable());
            let nulls = nulls.filter(|_| !is_attributes);
            let children = conform_all(fields, found.map(AsArray::as_struct), rows)?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), children, nulls, rows)?)
        }
        (DataType::List(item), Some(found)) => {
            let lists = found.as_list::<i32>();
            Arc::new(ListArray::try_new(
                item.clone(),
                lists.offsets().clone(),
                casting::cast(lists.values(), item.data_type())?,
                nulls,
            )?)
        }
        (DataType::List(item), None) => Arc::new(ListArray::try_new(
            item.clone(),
            OffsetBuffer::new_zeroed(rows),
            new_empty_array(item.data_type()),
            nulls,
        )?),
        (kind, Some(found)) => casting::cast(found, kind)?,
        (kind, None) => new_null_array(kind, rows),
    })
}
