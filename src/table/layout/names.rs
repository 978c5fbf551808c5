//! The names of fields, and how they differ from the real names that users see.

use arrow::datatypes::{DataType, Field};

pub const GLOBALS: &str = "__global_attrs__";
/// Readers of the layout skip every column with this prefix.
pub const HIDDEN: &str = "__stats__";
pub const SOURCE: &str = "__stats__source";
pub const VALUES: &str = "values";
pub const DIM_NAMES: &str = "dim_names";
pub const DIM_SIZES: &str = "dim_sizes";
pub const ATTRS: &str = "attrs";
const REAL_NAME: &str = "ndkeep:name";
const LANCE_RESERVED: [&str; 5] =
    ["_rowid", "_rowaddr", "_rowoffset", "_row_created_at_version", "_row_last_updated_at_version"];

pub fn of_variable(name: &str) -> String {
    let escaped = of_attribute(name).replace('.', "%2E");
    let reserved = name == GLOBALS || name.starts_with(HIDDEN) || LANCE_RESERVED.contains(&name);
    if reserved { format!("%5F{}", &escaped[1..]) } else { escaped }.replace('`', "%60")
}

pub fn of_attribute(name: &str) -> String {
    if name.is_empty() { "%00".into() } else { name.replace('%', "%25") }
}

pub fn of_sibling(field: &str, kind: &DataType) -> String {
    format!("{field}%:{}", ndkeep_decode::dataset::type_name(kind))
}

pub fn of_stats(column: &str) -> String {
    format!("{HIDDEN}:{column}")
}

pub fn is_variable(column: &str) -> bool {
    column != GLOBALS && !column.starts_with(HIDDEN)
}

pub fn real(field: &Field) -> &str {
    field.metadata().get(REAL_NAME).unwrap_or(field.name())
}

/// A nullable field that remembers its real name, if that is another.
pub fn field(stored: &str, real: &str, kind: DataType) -> Field {
    let metadata = (stored != real).then(|| (REAL_NAME.into(), real.into()));
    Field::new(stored, kind, true).with_metadata(metadata.into_iter().collect())
}
