//! The filters of numcodecs that hold strings. Where the array has objects, they give the bytes of `vlen-utf8`.

use ndkeep_plugin::{Error, Result};
use serde_json::Value;

use super::samples::SampleType;
use super::{Named, unsupported};

/// `categorize`: each string is the number of its label, from 1. Any other number is the empty string.
#[derive(Debug)]
pub struct Categories {
    stored: SampleType,
    /// The bytes of each label as the array's type has them, after those of the empty string.
    labels: Vec<Vec<u8>>,
    holds_objects: bool,
}

impl Categories {
    pub(super) fn new(codec: &Named) -> Result<Self> {
        let stored = SampleType::parse(codec.settings["astype"].as_str().unwrap_or("u1"));
        let stored = stored.ok_or_else(|| codec.lacks("astype"))?;
        let dtype = codec.settings["dtype"].as_str().ok_or_else(|| codec.lacks("dtype"))?;
        let texts = codec.settings["labels"].as_array().ok_or_else(|| codec.lacks("labels"))?;
        let texts = [""].into_iter().chain(texts.iter().map(|label| label.as_str().unwrap_or_default()));
        if dtype.ends_with('O') {
            return Ok(Self { stored, labels: texts.map(with_length).collect(), holds_objects: true });
        }
        let characters = dtype.split_once('U').and_then(|(_, count)| count.parse::<u16>().ok());
        let characters = characters.ok_or_else(|| unsupported(format_args!("categorize on {dtype}")))?;
        let to_bytes = if dtype.starts_with('>') { u32::to_be_bytes } else { u32::to_le_bytes };
        let utf32 = |text: &str| {
            let codes = text.chars().map(u32::from).chain(std::iter::repeat(0));
            codes.take(characters.into()).flat_map(to_bytes).collect()
        };
        Ok(Self { stored, labels: texts.map(utf32).collect(), holds_objects: false })
    }

    pub fn undo(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        let numbers = self.stored.read(bytes)?;
        let mut texts = Vec::new();
        if self.holds_objects {
            texts.extend((numbers.size_hint().0 as u32).to_le_bytes());
        }
        for number in numbers {
            texts.extend(self.labels.get(number.whole() as usize).unwrap_or(&self.labels[0]));
        }
        Ok(texts)
    }
}

fn with_length(text: &str) -> Vec<u8> {
    [&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat()
}

/// `json2`: nested lists of the items, and then their type and shape. What is no string becomes its JSON text.
pub fn from_json(bytes: &[u8]) -> Result<Vec<u8>> {
    let document = crate::json::parse(bytes).map_err(Error::corrupt)?;
    let Some([outermost @ .., _, Value::Array(shape)]) = document.as_array().map(Vec::as_slice) else {
        return Err(Error::corrupt("its JSON has no shape"));
    };
    let mut items: Vec<&Value> = outermost.iter().collect();
    for _ in 1..shape.len() {
        items = items.into_iter().filter_map(Value::as_array).flatten().collect();
    }
    let texts = items.iter().flat_map(|item| match item {
        Value::String(text) => with_length(text),
        Value::Null => with_length(""),
        other => with_length(&other.to_string()),
    });
    Ok((items.len() as u32).to_le_bytes().into_iter().chain(texts).collect())
}
