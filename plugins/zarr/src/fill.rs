//! What an array's `fill_value` says about missing values.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ndkeep_plugin::{Type, Values};
use serde_json::{Value, json};

use crate::element::{Element, Leaf, Scalar};
use crate::json;

/// Some writers give a number as text, or an integer's fill as `0.0`.
pub fn respell_number(fill: &mut Value, element: &Element) {
    let [Leaf { scalar: scalar @ (Scalar::Plain(_) | Scalar::Half), .. }] = element.leaves[..] else { return };
    if let Some(number) = fill.as_str().and_then(|text| text.trim().parse::<serde_json::Number>().ok()) {
        *fill = number.into();
    }
    let is_float = matches!(scalar, Scalar::Half | Scalar::Plain(Type::Float32 | Type::Float64));
    if let Some(real) = fill.as_f64().filter(|real| fill.is_f64() && real.fract() == 0.0 && !is_float) {
        *fill = if real < 0.0 { (real as i64).into() } else { (real as u64).into() };
    }
}

/// What xarray takes for `_FillValue` in v2: the `fill_value`. An attribute of that name is not lost over it,
/// and one that is null says that there is no fill.
pub fn of_v2(fill_value: &Value, attribute: Option<&Value>, element: &Element) -> Option<Value> {
    let (Some(attribute), [Leaf { scalar: Scalar::Plain(_) | Scalar::Half, .. }]) = (attribute, &element.leaves[..])
    else {
        return Some(fill_value.clone());
    };
    let mut declared = match attribute.as_array().map(Vec::as_slice) {
        Some([only]) => only.clone(),
        _ => attribute.clone(),
    };
    respell_number(&mut declared, element);
    // A `fill_value` of 0 is only zarr-python's default, and one of NaN needs no attribute.
    match fill_value.as_f64().filter(|&fill| fill != 0.0 && !declared.is_null()) {
        None => Some(declared),
        Some(fill) if declared.as_f64().is_some_and(|declared| declared != fill) => Some(json!([fill_value, declared])),
        Some(_) => Some(fill_value.clone()),
    }
}

/// A v2 `fill_value`, or a v3 `_FillValue` that xarray has encoded, as an attribute of one leaf.
pub fn attribute(element: &Element, leaf: &Leaf, fill: &Value) -> Option<Values> {
    if !leaf.suffix.is_empty() {
        // A record of zeros is only zarr-python's default.
        let record = Some(element.fill_bytes(fill)).filter(|record| record.iter().any(|&byte| byte != 0))?;
        let is_time = matches!(leaf.scalar, Scalar::Instant(_) | Scalar::Months(_) | Scalar::Duration(_));
        return leaf.values(record, element.width).ok().filter(|_| element.is_raw && !is_time);
    }
    let decoded = || BASE64_STANDARD.decode(fill.as_str()?).ok();
    let real = || {
        let spelled = fill.as_str().and_then(|text| text.parse().ok());
        json::real(fill).or(spelled).or_else(|| Some(f64::from_le_bytes(decoded()?.try_into().ok()?)))
    };
    match leaf.scalar {
        Scalar::Half | Scalar::Plain(_) if fill.is_array() => Some(json::attribute(fill)),
        Scalar::Half => Some(Values::fixed(Type::Float32, half::f16::from_f64(real()?).to_f32().to_ne_bytes().into())),
        Scalar::Plain(Type::Float32) => Some(Values::fixed(Type::Float32, (real()? as f32).to_ne_bytes().into())),
        Scalar::Plain(Type::Float64) => Some(Values::fixed(Type::Float64, real()?.to_ne_bytes().into())),
        Scalar::Plain(_) => fill.is_number().then(|| json::attribute(fill)),
        Scalar::Bytes | Scalar::VariableLength(Type::Bytes) => Some(Values::text(Type::Bytes, [decoded()?])),
        Scalar::Utf32 | Scalar::VariableLength(_) => fill.is_string().then(|| json::attribute(fill)),
        Scalar::Instant(_) | Scalar::Months(_) | Scalar::Duration(_) => None,
    }
}
