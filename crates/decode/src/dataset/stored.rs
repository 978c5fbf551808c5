//! A file's structure as a plugin describes it, before any decoding.

use arrow::datatypes::DataType;
use ndkeep_plugin::Type;

use super::Attributes;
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
    pub variables: Vec<StoredVariable>,
    /// The names of variables that cannot be stored, with the reason. Content that is no data has none.
    pub omitted: Vec<(String, String)>,
    /// Each with the index of the variable that it is about, if any.
    pub warnings: Vec<(Option<usize>, Warning)>,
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
