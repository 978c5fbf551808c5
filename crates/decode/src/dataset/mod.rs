//! A dataset in memory: variables with named dimensions, and attributes.

pub mod bounds;
pub mod compare;
pub mod editing;
pub mod flat;
pub mod json;
pub mod numbers;
pub mod stored;
pub mod summary;
pub mod time;
mod values;

use std::sync::Arc;

use arrow::array::{Array, StringArray};
use arrow::datatypes::{DataType, TimeUnit};
use serde::{Deserialize, Serialize};
pub use values::Values;

/// The global attribute that holds a file's name.
pub const SOURCE_FILE: &str = "source_file";
/// What a file's own attribute of that name is called in the table.
pub const SOURCE_FILE_ORIGINAL: &str = "source_file_original";
/// With a dimension's name after it, the global attribute that says where a row of a split file starts.
pub const SPLIT_OFFSET: &str = "split_offset_";
/// The type of every decoded time.
pub const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

/// The decoded content of one row: a whole file, or a part of a split one.
#[derive(Clone, Debug, Default)]
pub struct Dataset {
    pub attributes: Attributes,
    pub variables: Vec<Variable>,
    /// How its file stored it, where that is known and was asked for.
    pub encoding: Option<crate::encoding::Record>,
}

/// An array with named dimensions.
#[derive(Clone, Debug)]
pub struct Variable {
    /// Shared, because a collection's files mostly repeat it.
    pub header: Arc<Header>,
    pub shape: Vec<u32>,
    pub values: Values,
}

/// All of a variable that is not its shape or its values.
#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    pub name: String,
    pub dimensions: Vec<String>,
    pub attributes: Attributes,
}

/// Names with their values, in the file's order.
pub type Attributes = Vec<(String, Attribute)>;

/// The value of an attribute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Attribute {
    One(Item),
    /// Items of one type.
    Many(Vec<Item>),
}

/// One number, flag or text in an attribute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Item {
    Int(i64),
    /// Only for what `Int` cannot hold.
    UInt(u64),
    Float(f64),
    Bool(bool),
    Text(String),
}

impl Item {
    /// An `Int` if that holds the value, and else a `UInt`.
    pub fn unsigned(value: u64) -> Self {
        i64::try_from(value).map_or(Self::UInt(value), Self::Int)
    }

    /// Its value, if it is a number.
    pub fn number(&self) -> Option<numbers::Number> {
        match *self {
            Self::Int(value) => Some(numbers::Number::Whole(value.into())),
            Self::UInt(value) => Some(numbers::Number::Whole(value.into())),
            Self::Float(value) => Some(numbers::Number::Real(value)),
            Self::Bool(_) | Self::Text(_) => None,
        }
    }
}

impl Attribute {
    /// An attribute that is one text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::One(Item::Text(text.into()))
    }

    /// A list of these items, if they are of one type or all numbers that a float holds.
    pub fn list(items: Vec<Item>) -> Option<Self> {
        if items.windows(2).all(|pair| std::mem::discriminant(&pair[0]) == std::mem::discriminant(&pair[1])) {
            return Some(Self::Many(items));
        }
        items.iter().map(|item| item.number()?.real().map(Item::Float)).collect::<Option<_>>().map(Self::Many)
    }

    /// Its one item, or all of them.
    pub fn items(&self) -> &[Item] {
        match self {
            Self::One(item) => std::slice::from_ref(item),
            Self::Many(items) => items,
        }
    }

    /// Its text, if it is exactly one.
    pub fn as_text(&self) -> Option<&str> {
        match self.items() {
            [Item::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// About what it takes in a row.
    pub fn bytes(&self) -> usize {
        self.items().iter().map(|item| if let Item::Text(text) = item { text.len() + 8 } else { 8 }).sum()
    }
}

/// The attribute with this name.
pub fn find<'a>(attributes: &'a Attributes, name: &str) -> Option<&'a Attribute> {
    attributes.iter().find_map(|(known, value)| (known == name).then_some(value))
}

/// Where a row of a split file starts along each split dimension.
pub fn split_offsets(attributes: &Attributes) -> impl Iterator<Item = (&str, u64)> {
    attributes.iter().filter_map(|(name, value)| {
        let dimension = name.strip_prefix(SPLIT_OFFSET)?;
        Some((dimension, value.items().first()?.number()?.whole()?.try_into().ok()?))
    })
}

/// Where a row starts along a dimension, which is 0 unless its file is split along that.
pub fn start_along(attributes: &Attributes, dimension: &str) -> u64 {
    split_offsets(attributes).find(|(name, _)| *name == dimension).map_or(0, |(_, offset)| offset)
}

/// Replaces the attribute with this name, or adds it at the end.
pub fn set(attributes: &mut Attributes, name: &str, value: Attribute) {
    match attributes.iter_mut().find(|(known, _)| known == name) {
        Some((_, old)) => *old = value,
        None => attributes.push((name.into(), value)),
    }
}

/// The bytes of the texts themselves, also where the array is a slice of a larger one.
pub fn text_bytes(texts: &StringArray) -> usize {
    (texts.value_offsets()[texts.len()] - texts.value_offsets()[0]) as usize
}

impl Variable {
    /// Its real name, with any groups in front.
    pub fn name(&self) -> &str {
        &self.header.name
    }
}

impl Dataset {
    /// The variable with this name.
    pub fn variable(&self, name: &str) -> Option<&Variable> {
        self.variables.iter().find(|variable| variable.name() == name)
    }

    /// About what it takes as a row of Arrow columns.
    pub fn bytes(&self) -> usize {
        let of = |attributes: &Attributes| attributes.iter().map(|(_, value)| value.bytes()).sum::<usize>();
        let variable = |variable: &Variable| 128 + variable.values.bytes() + of(&variable.header.attributes);
        let encoding = self.encoding.as_ref().map_or(0, |record| record.structure.len() + record.patches.len());
        128 + encoding + of(&self.attributes) + self.variables.iter().map(variable).sum::<usize>()
    }
}

/// A type as users see it in messages and in the names of siblings.
pub fn type_name(kind: &DataType) -> String {
    match kind {
        DataType::Timestamp(..) => "timestamp".into(),
        DataType::Duration(TimeUnit::Nanosecond) => "duration_ns".into(),
        DataType::Duration(_) => "duration".into(),
        DataType::Boolean => "bool".into(),
        DataType::List(item) => format!("list_{}", type_name(item.data_type())),
        other => other.to_string().to_lowercase(),
    }
}
