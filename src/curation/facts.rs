//! Evaluates conditions on one whole file.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, Float64Array, Int64Array, ListArray, NullArray, StringArray,
    TimestampNanosecondArray, UInt64Array, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use ndkeep_decode::dataset::summary::{Summary, Wanted};
use ndkeep_decode::dataset::{Attribute, Item, find, json};

use crate::error::Result;
use crate::query::expression::{Expression, Name, Part};
use crate::query::output::as_json;
use crate::sources::{Digest, Fingerprint};

const SHOWN_CHARACTERS: usize = 100;

/// The source details that a file has before it is stored.
#[derive(Clone, Copy)]
pub struct SourceFacts<'a> {
    pub key: &'a str,
    pub path: &'a str,
    pub rank: i64,
    pub fingerprint: &'a Fingerprint,
    pub digest: Digest,
}

/// All that a condition can ask of one file.
#[derive(Clone, Copy)]
pub(super) struct Facts<'a> {
    pub source: SourceFacts<'a>,
    pub summary: &'a Summary,
}

/// What a summary must have for these conditions.
pub(super) fn wanted_by<'a>(conditions: impl Iterator<Item = &'a Expression>) -> Wanted {
    let mut wanted = Wanted::default();
    for name in conditions.flat_map(|condition| &condition.names) {
        if let Name::Variable(variable, part) = name {
            wanted.add(variable, matches!(part, Part::Min | Part::Max));
        }
    }
    wanted
}

fn text(text: &str) -> ArrayRef {
    Arc::new(StringArray::from(vec![text]))
}

fn list(items: ArrayRef) -> ArrayRef {
    let field = Field::new_list_field(items.data_type().clone(), true);
    Arc::new(ListArray::new(field.into(), OffsetBuffer::from_lengths([items.len()]), items, None))
}

/// An attribute as an array of one value, in the type that a table would give it.
pub(super) fn attribute_value(attribute: Option<&Attribute>) -> ArrayRef {
    let Some(attribute) = attribute else { return Arc::new(NullArray::new(1)) };
    let items = attribute.items();
    let whole = || items.iter().map(|item| item.number()?.whole().filter(|_| !matches!(item, Item::Float(_))));
    let values: ArrayRef = if items.iter().all(|item| matches!(item, Item::Text(_))) {
        let texts = items.iter().map(|item| if let Item::Text(text) = item { Some(text) } else { None });
        Arc::new(StringArray::from_iter(texts))
    } else if items.iter().all(|item| matches!(item, Item::Bool(_))) {
        Arc::new(BooleanArray::from_iter(items.iter().map(|item| Some(*item == Item::Bool(true)))))
    } else if let Some(signed) = whole().map(|whole| i64::try_from(whole?).ok()).collect::<Option<Vec<_>>>() {
        Arc::new(Int64Array::from(signed))
    } else if let Some(unsigned) = whole().map(|whole| u64::try_from(whole?).ok()).collect::<Option<Vec<_>>>() {
        Arc::new(UInt64Array::from(unsigned))
    } else {
        Arc::new(Float64Array::from_iter(items.iter().map(|item| Some(item.number()?.rounded()))))
    };
    if matches!(attribute, Attribute::One(_)) { values } else { list(values) }
}

impl Facts<'_> {
    /// An array of the one value that a name has.
    pub fn value(&self, name: &Name) -> ArrayRef {
        let (variable, part) = match name {
            Name::Global(name) => return attribute_value(find(&self.summary.attributes, name)),
            Name::Source(name) => return self.source_detail(name),
            Name::Variable(variable, part) => (self.summary.variable(variable), part),
        };
        match (variable, part) {
            (None, Part::Shape) => new_null_array(&DataType::new_list(DataType::Int64, true), 1),
            (None, Part::Dims) => new_null_array(&DataType::new_list(DataType::Utf8, true), 1),
            (None, _) => Arc::new(NullArray::new(1)),
            (Some(_), Part::Itself) => Arc::new(BooleanArray::from(vec![true])),
            (Some(variable), Part::Min | Part::Max) => {
                variable.extremes.as_ref().expect("wanted").slice(usize::from(*part == Part::Max), 1)
            }
            (Some(variable), Part::Shape) => {
                list(Arc::new(Int64Array::from_iter_values(variable.shape.iter().map(|&size| size as i64))))
            }
            (Some(variable), Part::Dims) => list(Arc::new(StringArray::from_iter_values(&variable.header.dimensions))),
            (Some(variable), Part::Attribute(name)) => attribute_value(find(&variable.header.attributes, name)),
        }
    }

    fn source_detail(&self, name: &str) -> ArrayRef {
        let SourceFacts { key, path, rank, fingerprint, digest } = self.source;
        match name {
            "key" => text(key),
            "path" => text(path),
            "digest" => text(&String::from(digest)),
            "rank" => Arc::new(Int64Array::from(vec![rank])),
            "size" => Arc::new(UInt64Array::from(vec![fingerprint.bytes()])),
            "modified" => Arc::new(TimestampNanosecondArray::from(vec![fingerprint.modified])),
            "etag" => Arc::new(StringArray::from(vec![fingerprint.etag.as_deref()])),
            _ => Arc::new(NullArray::new(1)),
        }
    }

    /// Whether the file meets a condition, or `None` if that is null.
    pub fn meet(&self, condition: &mut Expression) -> Result<Option<bool>> {
        let inputs: Vec<ArrayRef> = condition.names.iter().map(|name| self.value(name)).collect();
        let result = condition.test(&inputs, 1).or_else(|error| {
            // One file may have `units = 1` where the others have text. A table shows them all as text then.
            let as_text = |(name, value): (&Name, ArrayRef)| match name.is_attribute() && !value.data_type().is_null() {
                true => text(&json::plain(&as_json(&value, 0))),
                false => value,
            };
            let inputs: Vec<ArrayRef> = condition.names.iter().zip(inputs).map(as_text).collect();
            condition.test(&inputs, 1).map_err(|_| error)
        })?;
        Ok(result.is_valid(0).then(|| result.value(0)))
    }

    /// The values that a condition sees, as in `TEMP.max = 313.1, attrs.station = "M1"`.
    pub fn seen_by(&self, condition: &Expression) -> String {
        let shown = |name: &Name| {
            let value: String = as_json(&self.value(name), 0).to_string().chars().take(SHOWN_CHARACTERS).collect();
            format!("{name} = {value}")
        };
        condition.names.iter().map(shown).collect::<Vec<_>>().join(", ")
    }
}
