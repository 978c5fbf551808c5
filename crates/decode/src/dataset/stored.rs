//! A file's structure as a plugin describes it, before any decoding.

use ndkeep_plugin::Type;

use super::Attributes;
use crate::warning::Warning;

/// All that a plugin says about a file.
#[derive(Default)]
pub struct Description {
    pub attributes: Attributes,
    pub variables: Vec<StoredVariable>,
    /// The names of variables that cannot be stored, with the reason. Content that is no data has none.
    pub omitted: Vec<(String, String)>,
    /// Each with the index of the variable that it is about, if any.
    pub warnings: Vec<(Option<usize>, Warning)>,
}

/// A variable as the file has it, without its values.
pub struct StoredVariable {
    pub name: String,
    pub kind: Type,
    /// A name may be empty or repeated.
    pub dimensions: Vec<(String, u64)>,
    pub attributes: Attributes,
    /// Whether `scale_factor` or `add_offset` is anything but a float32.
    pub wide_packing: bool,
    /// What the metadata says that one text takes; 0 if it does not.
    pub text_bytes: u64,
}
