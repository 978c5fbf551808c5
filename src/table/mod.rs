//! The Lance table: its layout, and everything that reads or changes it.
//!
//! Every commit is a compare-and-swap on the version that it was prepared for. Whoever loses a race looks at
//! the table again and decides again, so Lance never merges two writers' work.

mod casting;
mod cleanup;
mod commit;
mod compact;
mod conform;
mod data_file;
mod decode;
mod encode;
mod filter;
mod fit;
mod handle;
mod layout;
mod lease;
mod ledger;
mod names;
mod overview;
mod predicate;
mod prune;
mod rebuild;
mod scan;
mod schema;
mod sizes;
mod snapshot;
mod source;
mod sql;
mod staging;
mod stats;
mod store;
mod verify;
mod versions;
mod widen;
mod writer;

pub use cleanup::CleanupOptions;
pub use commit::Note;
pub use compact::CompactOptions;
pub use handle::Table;
pub use ledger::{Entry, Ledger};
pub use overview::Range;
pub use predicate::Predicate;
pub use scan::{Detail, Query, Scan};
pub use schema::SchemaChange;
pub use snapshot::{Address, Snapshot};
pub use source::Source;
pub use sql::check_syntax;
pub use store::Store;
pub use versions::tag_name;
pub use writer::Writer;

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
