//! Zarr's JSON, as Python writes it.

use ndkeep_plugin::{Type, Values};
use serde_json::Value;

/// Python writes these bare, though JSON has no such numbers. They are parsed as text after a NUL.
const NON_FINITE: [&str; 3] = ["NaN", "-Infinity", "Infinity"];

pub fn parse(bytes: &[u8]) -> serde_json::Result<Value> {
    let mut mended = Vec::with_capacity(bytes.len());
    let mut rest = bytes;
    let mut in_text = false;
    while let Some(&byte) = rest.first() {
        if let Some(word) = NON_FINITE.iter().find(|word| !in_text && rest.starts_with(word.as_bytes())) {
            mended.extend(format!(r#""\u0000{word}""#).bytes());
            rest = &rest[word.len()..];
            continue;
        }
        in_text ^= byte == b'"';
        let (taken, after) = rest.split_at(if byte == b'\\' { rest.len().min(2) } else { 1 });
        mended.extend(taken);
        rest = after;
    }
    serde_json::from_slice(&mended)
}

pub fn real(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.strip_prefix('\0')?.parse().ok())
}

/// What is neither a value nor a list of like values becomes its JSON text.
pub fn attribute(value: &Value) -> Values {
    fn fixed<const WIDTH: usize>(
        items: &[Value],
        kind: Type,
        bytes: impl Fn(&Value) -> Option<[u8; WIDTH]>,
    ) -> Option<Values> {
        Some(Values::fixed(kind, items.iter().map(bytes).collect::<Option<Vec<_>>>()?.into_flattened()))
    }
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    fixed(items, Type::Int64, |item| item.as_i64().map(i64::to_ne_bytes))
        .or_else(|| fixed(items, Type::UInt64, |item| item.as_u64().map(u64::to_ne_bytes)))
        .or_else(|| fixed(items, Type::Float64, |item| real(item).map(f64::to_ne_bytes)))
        .or_else(|| fixed(items, Type::Bool, |item| item.as_bool().map(|flag| [flag.into()])))
        .or_else(|| Some(Values::text(Type::Utf8, items.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?)))
        .unwrap_or_else(|| {
            let bare = |text: String, word: &&str| text.replace(&format!(r#""\u0000{word}""#), word);
            Values::text(Type::Utf8, [NON_FINITE.iter().fold(value.to_string(), bare)])
        })
}
