//! Datasets and single values as JSON and as plain text.

use std::io::{Result, Write};

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Float32Type};
use serde_json::{Map, Value, json};

use super::numbers::Number;
use super::{Attribute, Attributes, Dataset, Item, time};

fn real(value: f64) -> Value {
    match value {
        f64::INFINITY => "inf".into(),
        f64::NEG_INFINITY => "-inf".into(),
        _ => value.into(),
    }
}

/// One value of an array. A float32 gets the shortest decimal that gives it back.
pub fn value(array: &dyn Array, index: usize) -> Value {
    let nanos = |unit| i128::from(time::ticks(&array.slice(index, 1)).value(0)) * time::nanos_per(unit);
    match (array.data_type(), Number::at(array, index)) {
        _ if array.is_null(index) => Value::Null,
        (DataType::Float32, _) => {
            real(array.as_primitive::<Float32Type>().value(index).to_string().parse().unwrap_or(f64::NAN))
        }
        (_, Some(Number::Real(value))) => real(value),
        (_, Some(Number::Whole(value))) => serde_json::Number::from_i128(value).map_or(Value::Null, Value::Number),
        (DataType::Boolean, _) => array.as_boolean().value(index).into(),
        (DataType::Utf8, _) => array.as_string::<i32>().value(index).into(),
        (DataType::Timestamp(unit, _), _) => time::format_timestamp(nanos(*unit)).into(),
        (DataType::Duration(unit), _) => time::format_duration(nanos(*unit)).into(),
        _ => arrow::util::display::array_value_to_string(array, index).unwrap_or_default().into(),
    }
}

/// A value without the quotes of JSON. Null is empty.
pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// An attribute as a JSON value or array.
pub fn attribute(attribute: &Attribute) -> Value {
    let item = |item: &Item| match item {
        Item::Int(value) => json!(value),
        Item::UInt(value) => json!(value),
        Item::Float(value) => real(*value),
        Item::Bool(value) => json!(value),
        Item::Text(value) => json!(value),
    };
    match attribute {
        Attribute::One(one) => item(one),
        Attribute::Many(many) => many.iter().map(item).collect(),
    }
}

/// Attributes as a JSON object, in their order.
pub fn attributes(all: &Attributes) -> Value {
    Value::Object(all.iter().map(|(name, value)| (name.clone(), attribute(value))).collect::<Map<_, _>>())
}

/// Writes a dataset as one line, value by value, so that a large one takes no extra memory.
pub fn write_line(dataset: &Dataset, out: &mut impl Write) -> Result<()> {
    write_line_with([], dataset, out)
}

/// As `write_line`, with more fields first.
pub fn write_line_with<'a>(
    fields: impl IntoIterator<Item = (&'a String, &'a Value)>,
    dataset: &Dataset,
    out: &mut impl Write,
) -> Result<()> {
    out.write_all(b"{")?;
    fields.into_iter().try_for_each(|(name, value)| write!(out, "{}:{value},", json!(name)))?;
    write!(out, r#""attrs":{},"variables":{{"#, attributes(&dataset.attributes))?;
    for (position, variable) in dataset.variables.iter().enumerate() {
        let name = json!(variable.name());
        let dims = json!(variable.header.dimensions);
        let shape = json!(variable.shape);
        let comma = if position > 0 { "," } else { "" };
        let attrs = attributes(&variable.header.attributes);
        write!(out, r#"{comma}{name}:{{"dims":{dims},"shape":{shape},"attrs":{attrs},"values":["#)?;
        let mut separator: &[u8] = b"";
        for piece in variable.values.pieces() {
            let piece = piece?;
            for index in 0..piece.len() {
                out.write_all(std::mem::replace(&mut separator, b","))?;
                serde_json::to_writer(&mut *out, &value(&piece, index))?;
            }
        }
        out.write_all(b"]}")?;
    }
    out.write_all(b"}}\n")
}
