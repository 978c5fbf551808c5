//! A file's structure as a plugin describes it, before any decoding.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::datatypes::DataType;
use ndkeep_plugin::Type;

use super::{Attribute, Attributes};
use crate::warning::Warning;

/// All that a plugin says about a file.
#[derive(Clone, Default)]
pub struct Description {
    pub attributes: Attributes,
    /// The stored type of each attribute.
    pub attribute_types: Vec<Type>,
    /// Those that the plugin has declared: each name and size, and whether it is unlimited.
    pub dimensions: Vec<(String, u64, bool)>,
    /// Topics and texts for the encoding record.
    pub notes: Vec<(String, String)>,
    /// Shared between the files of one pattern.
    pub variables: Vec<Arc<StoredVariable>>,
    /// The names of variables that cannot be stored, with the reason. Content that is no data has none.
    pub omitted: Vec<(String, String)>,
    /// Each with the index of the variable that it is about, if any.
    pub warnings: Vec<(Option<usize>, Warning)>,
    /// `None` unless an earlier file has had the same variables.
    pub pattern: Option<Pattern>,
}

/// Is the same for files whose variables, omissions and warnings are the same, but for the sizes of dimensions.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Pattern(String);

impl Pattern {
    /// One that no file has had.
    pub fn fresh() -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Self(COUNT.fetch_add(1, Ordering::Relaxed).to_string())
    }

    /// Becomes the pattern of the files that have had this edit of a variable's attribute.
    pub(super) fn add_edit(&mut self, variable: usize, name: &str, value: Option<&Attribute>) {
        self.0 += &format!(" {variable} {name:?} {value:?}");
    }

    /// What tells it from others.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A variable as the file has it, without its values.
#[derive(Clone)]
pub struct StoredVariable {
    pub name: String,
    pub kind: Type,
    /// A name may be empty or repeated.
    pub dimensions: Vec<(String, u64)>,
    pub attributes: Attributes,
    /// The stored type of each attribute, in the order that they had before decoding.
    pub attribute_types: Vec<Type>,
    /// Whether `scale_factor` or `add_offset` is anything but a float32.
    pub wide_packing: bool,
    /// What the metadata says that one text takes; 0 if it does not.
    pub text_bytes: u64,
    /// Whether its writer may never have chosen a fill.
    pub has_doubtful_fill: bool,
}

/// The type of the array in which a plugin hands over such values.
pub fn arrow_type(kind: Type) -> DataType {
    match kind {
        Type::Int8 => DataType::Int8,
        Type::Int16 => DataType::Int16,
        Type::Int32 => DataType::Int32,
        Type::UInt8 | Type::Bool | Type::Char => DataType::UInt8,
        Type::UInt16 => DataType::UInt16,
        Type::UInt32 => DataType::UInt32,
        Type::UInt64 => DataType::UInt64,
        Type::Float32 => DataType::Float32,
        Type::Float64 => DataType::Float64,
        Type::Bytes | Type::Utf8 => DataType::LargeBinary,
        _ => DataType::Int64,
    }
}
