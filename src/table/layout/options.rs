//! What a recipe may choose about a table's fields.

/// What happens to a variable whose type is not its column's. Each rule includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Casting {
    /// It fails its file.
    Exact,
    /// It is cast if the column's type holds all its values.
    Safe,
    /// The column gets a numeric type that holds the old and the new values.
    Widen,
    /// It goes to a sibling column.
    Rescue,
}

/// How the values of a new column are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Zstd,
    Lz4,
    None,
}

/// The choices that a writer needs.
#[derive(Clone, Copy, Debug)]
pub struct TableOptions {
    /// The most leaf fields in the schema.
    pub max_fields: usize,
    /// Whether a new table keeps the minimum and maximum of each variable in each row.
    pub stats: bool,
    pub compression: Compression,
    pub casting: Casting,
}

impl Default for TableOptions {
    fn default() -> Self {
        Self { max_fields: 20_000, stats: true, compression: Compression::Zstd, casting: Casting::Widen }
    }
}
