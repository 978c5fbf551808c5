//! What a recipe may choose about a table's fields.

pub use ndkeep_decode::tiles::Compression;
use ndkeep_decode::tiles::Tiling;

/// How a table stores its large variables. Recipes call that its `layout`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum TableFormat {
    /// Format 1: decoded, in lists, like all others.
    #[default]
    Rows,
    /// Format 2.
    Tiles,
}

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

/// The choices that a writer needs.
#[derive(Clone, Debug)]
pub struct TableOptions {
    /// The most leaf fields in the schema.
    pub max_fields: usize,
    /// Whether a new table keeps the minimum and maximum of each variable in each row.
    pub stats: bool,
    pub compression: Compression,
    pub casting: Casting,
    /// With `None`, a table that is there keeps its own, and a new one has rows.
    pub format: Option<TableFormat>,
    /// For a table of tiles.
    pub tiling: Tiling,
}

impl Default for TableOptions {
    fn default() -> Self {
        Self {
            max_fields: 20_000,
            stats: true,
            compression: Compression::Zstd,
            casting: Casting::Widen,
            format: None,
            tiling: Tiling::default(),
        }
    }
}
