//! The `zarr.json` of each group and array, as xarray writes them.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use ndkeep_decode::dataset::stored::arrow_type;
use ndkeep_decode::dataset::{Attribute, Item, type_name};
use ndkeep_decode::encoding::Codec;
use ndkeep_decode::failure::{Failure, FailureKind};
use ndkeep_decode::warning::Warning;
use ndkeep_plugin::Type;
use serde_json::{Map, Value, json};

use super::{METADATA, ZSTD_LEVEL, chunk_shape};
use crate::attributes::{self, FILL, is_text};
use crate::blueprint::{Blueprint, Extent, Variable};
use crate::{encloses, not_as_source, split_path};

/// Python writes these bare, though JSON has no such numbers. Until [`to_text`], they are text after a NUL.
const NON_FINITE: [&str; 3] = ["NaN", "-Infinity", "Infinity"];

/// The metadata by path. The root's path is empty, and it has a copy of all the others.
pub fn nodes(blueprint: &Blueprint, warnings: &mut Vec<Warning>) -> Result<BTreeMap<String, Value>, Failure> {
    let mut nodes = BTreeMap::new();
    for group in blueprint.groups.iter().filter(|_| blueprint.extent == Extent::Whole) {
        add_group(&mut nodes, group)?;
    }
    for variable in &blueprint.variables {
        check_path(&variable.name)?;
        add_group(&mut nodes, split_path(&variable.name).0)?;
        if nodes.insert(variable.name.clone(), array(variable, warnings)).is_some() {
            return Err(clash(&variable.name));
        }
    }
    add_group(&mut nodes, "")?;
    for attribute in &blueprint.attributes {
        let (group, name) = split_path(&attribute.name);
        let is_group = blueprint.format.is_none() || blueprint.groups.iter().any(|known| known == group);
        let (group, name) =
            if is_group && add_group(&mut nodes, group).is_ok() { (group, name) } else { ("", &*attribute.name) };
        nodes.get_mut(group).expect("just added")["attributes"][name] = value(&attribute.value);
    }
    let others: Map<String, Value> = nodes.iter().skip(1).map(|(path, node)| (path.clone(), node.clone())).collect();
    let consolidated = json!({"kind": "inline", "must_understand": false, "metadata": others});
    nodes.get_mut("").expect("just added")["consolidated_metadata"] = consolidated;
    Ok(nodes)
}

pub fn to_text(node: &Value) -> String {
    NON_FINITE.iter().fold(node.to_string(), |text, word| text.replace(&format!(r#""\u0000{word}""#), word))
}

fn clash(path: &str) -> Failure {
    Failure::new(FailureKind::Unwritable, format!("{path} is both a variable and a group"))
        .hint("export the two apart, with `project`")
}

/// A name becomes a folder, so it must not lead out of the store.
fn check_path(path: &str) -> Result<(), Failure> {
    let is_allowed = |name: &str| {
        !name.trim_matches('.').is_empty() && !name.starts_with("__") && name != METADATA && !name.contains('\0')
    };
    if path.split('/').all(is_allowed) {
        return Ok(());
    }
    Err(Failure::new(FailureKind::Unwritable, format!("Zarr does not allow the name {path}"))
        .hint("export it as NetCDF, or load it with `read.rename`"))
}

fn add_group(nodes: &mut BTreeMap<String, Value>, path: &str) -> Result<(), Failure> {
    match nodes.get(path) {
        Some(known) if known["node_type"] == "group" => return Ok(()),
        Some(_) => return Err(clash(path)),
        None if path.is_empty() => {}
        None => check_path(path).and_then(|()| add_group(nodes, split_path(path).0))?,
    }
    nodes.insert(path.into(), json!({"zarr_format": 3, "node_type": "group", "attributes": {}}));
    Ok(())
}

fn non_finite(real: f64) -> Option<&'static str> {
    (!real.is_finite()).then(|| NON_FINITE[if real.is_nan() { 0 } else { 1 + usize::from(real > 0.0) }])
}

fn value(attribute: &Attribute) -> Value {
    let item = |item: &Item| match item {
        Item::Float(real) => non_finite(*real).map_or(json!(real), |word| json!(format!("\0{word}"))),
        other => ndkeep_decode::dataset::json::attribute(&Attribute::One(other.clone())),
    };
    match attribute {
        Attribute::One(one) => item(one),
        Attribute::Many(many) => many.iter().map(item).collect(),
    }
}

fn fill_value(variable: &Variable) -> Value {
    let Codec::Numbers(codec) = &variable.codec else { return json!("") };
    let unused_bits = 64 - 8 * variable.kind.width().unwrap_or(8);
    let real = |real: f64| non_finite(real).map_or(json!(real), Value::from);
    match variable.kind {
        Type::Float32 => real(f32::from_bits(codec.gap as u32).into()),
        Type::Float64 => real(f64::from_bits(codec.gap)),
        Type::Int8 | Type::Int16 | Type::Int32 | Type::Int64 => json!((codec.gap << unused_bits) as i64 >> unused_bits),
        _ => json!(codec.gap),
    }
}

fn array_attributes(variable: &Variable, warnings: &mut Vec<Warning>) -> Map<String, Value> {
    let mut all = Map::new();
    for attribute in attributes::of_member(&variable.name, &variable.attributes) {
        let is_float = matches!(variable.kind, Type::Float32 | Type::Float64);
        let number = attribute.value.items().first().and_then(Item::number);
        let written = match (attribute.name.as_str(), number) {
            // Text is UTF-8 by now.
            ("_Encoding", _) => continue,
            (FILL, Some(fill)) if is_float => json!(BASE64_STANDARD.encode(fill.rounded().to_le_bytes())),
            _ => value(&attribute.value),
        };
        if attribute.name == "scale_factor" && attribute.kind == Type::Float32 {
            let name = &variable.name;
            warnings.push(not_as_source(format!("{name} unpacks to float64, as Zarr has no float32 attributes")));
        }
        all.insert(attribute.name, written);
    }
    // xarray cannot open strings that have a `_FillValue`. In a char array, NULs are a gap without any attribute.
    if is_text(variable.kind)
        && let Some(fill) = all.shift_remove(FILL).or((variable.kind == Type::Char).then(|| json!("")))
    {
        match all.entry("missing_value").or_insert(fill.clone()) {
            Value::Array(others) => others.insert(0, fill),
            other if *other != fill => *other = json!([fill, other]),
            _ => {}
        }
    }
    all
}

fn array(variable: &Variable, warnings: &mut Vec<Warning>) -> Value {
    let (data_type, serializer) = match is_text(variable.kind) {
        true => ("string".into(), json!({"name": "vlen-utf8", "configuration": {}})),
        false => {
            (type_name(&arrow_type(variable.kind)), json!({"name": "bytes", "configuration": {"endian": "little"}}))
        }
    };
    let dimension_name = |path: &String| match split_path(path) {
        (group, name) if encloses(group, split_path(&variable.name).0) => name.into(),
        _ => path.replace('/', "_"),
    };
    json!({
        "zarr_format": 3,
        "node_type": "array",
        "shape": variable.shape,
        "data_type": data_type,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk_shape(variable)}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "fill_value": fill_value(variable),
        "codecs": [serializer, {"name": "zstd", "configuration": {"level": ZSTD_LEVEL, "checksum": true}}],
        "attributes": array_attributes(variable, warnings),
        "dimension_names": variable.dimensions.iter().map(dimension_name).collect::<Vec<String>>(),
    })
}
