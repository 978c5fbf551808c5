//! The Lance table: its layout, and everything that reads or changes it.
//!
//! Every commit is a compare-and-swap on the version that it was prepared for. Whoever loses a race looks at
//! the table again and decides again, so Lance never merges two writers' work.

mod layout;
mod ops;
mod read;
mod store;
mod write;
pub use layout::schema::SchemaChange;
pub use layout::source::Source;
pub use ops::cleanup::CleanupOptions;
pub use ops::compact::CompactOptions;
pub use ops::mend::Mended;
pub use ops::restore::Restored;
pub use ops::verify::{Findings, Problem};
pub use read::history::History;
pub use read::ledger::{Entry, Ledger};
pub use read::overview::Range;
pub use read::predicate::Predicate;
pub use read::salvage::Salvage;
pub use read::scan::{Detail, Query, Scan};
pub use read::snapshot::{Address, Snapshot};
pub use read::sql::check_syntax;
pub use store::Store;
pub use store::tags::tag_name;
pub use write::commit::Note;
pub use write::handle::Table;
pub use write::writer::Writer;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Casting {
    Exact,
    Safe,
    Widen,
    Rescue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Zstd,
    Lz4,
    None,
}

#[derive(Clone, Copy, Debug)]
pub struct TableOptions {
    pub max_fields: usize,
    pub stats: bool,
    pub compression: Compression,
    pub casting: Casting,
}

impl Default for TableOptions {
    fn default() -> Self {
        Self { max_fields: 20_000, stats: true, compression: Compression::Zstd, casting: Casting::Widen }
    }
}
