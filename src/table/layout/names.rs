//! The names of fields, and how they differ from the real names that users see.

use arrow::datatypes::{DataType, Field};

/// The column of the global attributes.
pub const GLOBALS: &str = "__global_attrs__";
/// Readers of the layout skip every column with this prefix.
pub const HIDDEN: &str = "__stats__";
/// The column of the source details.
pub const SOURCE: &str = "__stats__source";
/// The column of the encoding records.
pub const ENCODING: &str = "__stats__encoding";
/// With a column's name after them, the columns of its shards and of their descriptions.
const SHARDS: &str = "__stats__tiles:";
const DESCRIPTIONS: &str = "__stats__zarr:";
// The children of a variable's column.
pub const VALUES: &str = "values";
pub const DIM_NAMES: &str = "dim_names";
pub const DIM_SIZES: &str = "dim_sizes";
pub const ATTRS: &str = "attrs";

const REAL_NAME: &str = "ndkeep:name";
const SIBLING_MARK: &str = "%:";
const LANCE_RESERVED: [&str; 5] =
    ["_rowid", "_rowaddr", "_rowoffset", "_row_created_at_version", "_row_last_updated_at_version"];

/// The name of a variable's column. Lance takes `.` and the backtick for syntax, and reserves some names.
pub fn of_variable(name: &str) -> String {
    let escaped = of_attribute(name).replace('.', "%2E").replace('`', "%60");
    let is_reserved = name == GLOBALS || name.starts_with(HIDDEN) || LANCE_RESERVED.contains(&name);
    // All of those start with an underscore.
    if is_reserved { format!("%5F{}", &escaped[1..]) } else { escaped }
}

/// The name of an attribute's field. `%` is escaped, so that no real name can pass for a sibling's.
pub fn of_attribute(name: &str) -> String {
    if name.is_empty() { "%00".into() } else { name.replace('%', "%25") }
}

/// The name of the field that takes the values of this type which `field` cannot hold.
pub fn of_sibling(field: &str, kind: &DataType) -> String {
    format!("{field}{SIBLING_MARK}{}", ndkeep_decode::dataset::type_name(kind))
}

/// Whether a field's name is that of a sibling.
pub fn is_sibling(field: &str) -> bool {
    field.contains(SIBLING_MARK)
}

/// The name of the hidden column with a column's minimum and maximum.
pub fn of_stats(column: &str) -> String {
    format!("{HIDDEN}:{column}")
}

/// The names of the hidden columns with the descriptions and the shards of a column's tiles.
pub fn of_tiles(column: &str) -> [String; 2] {
    [DESCRIPTIONS, SHARDS].map(|prefix| format!("{prefix}{column}"))
}

/// The column whose tiles a hidden column belongs to, if it is one of those two.
pub fn owner_of_tiles(hidden: &str) -> Option<&str> {
    hidden.strip_prefix(DESCRIPTIONS).or_else(|| owner_of_shards(hidden))
}

/// The column whose shards a hidden column has, if it has any.
pub fn owner_of_shards(hidden: &str) -> Option<&str> {
    hidden.strip_prefix(SHARDS)
}

/// Whether a column holds a variable, and not global attributes or a hidden column.
pub fn is_variable(column: &str) -> bool {
    column != GLOBALS && !column.starts_with(HIDDEN)
}

/// The name that users know a field by.
pub fn real(field: &Field) -> &str {
    field.metadata().get(REAL_NAME).unwrap_or(field.name())
}

/// A nullable field that remembers its real name, if that is another.
pub fn field(stored: &str, real: &str, kind: DataType) -> Field {
    let metadata = (stored != real).then(|| (REAL_NAME.into(), real.into()));
    Field::new(stored, kind, true).with_metadata(metadata.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    const AWKWARD: [&str; 12] =
        ["", "%00", "a.b", "a%2Eb", "t`ick", "_rowid", "%5Frowid", SOURCE, GLOBALS, "x", "x%:int32", "é x"];

    #[test]
    fn stored_names_are_part_of_the_format() {
        assert_eq!(of_variable("a.b`c%"), "a%2Eb%60c%25");
        assert_eq!(of_variable("_rowid"), "%5Frowid");
        assert_eq!(of_attribute("a.b%"), "a.b%25");
        assert_eq!(of_sibling("time", &DataType::Float64), "time%:float64");
        assert_eq!(of_stats("time"), "__stats__:time");
        assert_eq!(of_tiles("sst"), ["__stats__zarr:sst", "__stats__tiles:sst"]);
    }

    #[test]
    fn no_two_variables_share_a_column_and_none_passes_for_another_kind() {
        let columns: HashSet<String> = AWKWARD.map(of_variable).into();
        assert_eq!(columns.len(), AWKWARD.len());
        for column in &columns {
            assert!(is_variable(column) && !is_sibling(column), "{column}");
            assert!(!column.is_empty() && !column.contains(['.', '`']), "{column}");
        }
    }

    #[test]
    fn a_field_gives_its_real_name_back() {
        for name in AWKWARD {
            assert_eq!(real(&field(&of_variable(name), name, DataType::Int8)), name);
        }
    }
}
