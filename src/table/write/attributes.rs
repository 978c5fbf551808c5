//! Builds the struct of a variable's or a dataset's attributes, for many rows at once.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ListArray, PrimitiveArray, StringArray, StringBuilder, StructArray,
    UInt32Array,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{ArrowPrimitiveType, DataType, FieldRef};
use ndkeep_decode::dataset::numbers::{Native, with_number_type};
use ndkeep_decode::dataset::{Attribute, Attributes, Item, json};

use crate::error::Result;
use crate::table::layout::AttributeFields;

/// Neighbouring rows that share a header, as most do. Their attributes are looked at once.
struct Run<'a> {
    rows: Range<usize>,
    attributes: &'a Attributes,
    places: &'a [u32],
}

/// One attribute in all rows: its value or its absence in each stretch of rows, and the stretches' lengths.
#[derive(Clone, Default)]
struct Stretches<'a> {
    values: Vec<Option<&'a Attribute>>,
    lengths: Vec<usize>,
    end: usize,
}

impl<'a> Stretches<'a> {
    fn extend_to(&mut self, end: usize, value: Option<&'a Attribute>) {
        if end > self.end {
            self.values.push(value);
            self.lengths.push(end - std::mem::replace(&mut self.end, end));
        }
    }
}

/// Builds the struct of the attributes that any row has. `owners` gives each row's position, its attributes, and their
/// positions in `known`.
pub fn encode<'a>(
    known: &AttributeFields,
    owners: impl Iterator<Item = (usize, &'a Attributes, &'a [u32])>,
    rows: usize,
) -> Result<Option<StructArray>> {
    let mut runs: Vec<Run> = Vec::new();
    for (row, attributes, places) in owners {
        match runs.last_mut() {
            Some(run) if run.rows.end == row && std::ptr::eq(run.attributes, attributes) && run.places == places => {
                run.rows.end += 1;
            }
            _ => runs.push(Run { rows: row..row + 1, attributes, places }),
        }
    }
    let mut by_place = vec![Stretches::default(); known.all.len()];
    for run in &runs {
        // Of two attributes with one name, the last counts.
        for ((_, value), &place) in run.attributes.iter().zip(run.places).rev() {
            by_place[place as usize].extend_to(run.rows.start, None);
            by_place[place as usize].extend_to(run.rows.end, Some(value));
        }
    }
    let mut built: Vec<(FieldRef, ArrayRef)> = Vec::new();
    for (field, stretches) in known.all.iter().zip(&mut by_place).filter(|(_, stretches)| stretches.end > 0) {
        stretches.extend_to(rows, None);
        let values = attribute_array(field.data_type(), &stretches.values)?;
        built.push((field.clone(), if values.len() == rows { values } else { repeat(&values, &stretches.lengths)? }));
    }
    Ok((!built.is_empty()).then(|| built.into()))
}

/// Each value as many times as its count says.
fn repeat(values: &dyn Array, counts: &[usize]) -> Result<ArrayRef> {
    let Some(texts) = values.as_string_opt::<i32>() else {
        let positions = (0..).zip(counts).flat_map(|(position, &count)| std::iter::repeat_n(position, count));
        return Ok(arrow::compute::take(values, &UInt32Array::from_iter_values(positions), None)?);
    };
    let bytes = texts.offsets().lengths().zip(counts).map(|(length, count)| length * count).sum();
    let mut repeated = StringBuilder::with_capacity(counts.iter().sum(), bytes);
    for (text, &count) in texts.iter().zip(counts) {
        match text {
            Some(text) => repeated.append_value_n(text, count),
            None => repeated.append_nulls(count),
        }
    }
    Ok(Arc::new(repeated.finish()))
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
        let numbers = items.map(|item| <T as ArrowPrimitiveType>::Native::exactly(item?.number()?));
        Arc::new(numbers.collect::<PrimitiveArray<T>>())
    }, _ => if *kind == DataType::Boolean {
        Arc::new(BooleanArray::from(items.map(|item| item.map(|item| *item == Item::Bool(true))).collect::<Vec<_>>()))
    } else {
        let texts = items.map(|item| if let Some(Item::Text(text)) = item { Some(text) } else { None });
        arrow::compute::cast(&texts.collect::<StringArray>(), kind)?
    }))
}
