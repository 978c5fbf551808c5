//! The Lance table: its layout, and everything that reads or changes it.
//!
//! Every commit is a compare-and-swap on the version that it was prepared for. Whoever loses a race looks at
//! the table again and decides again, so Lance never merges two writers' work.

mod casting;
mod checksums;
mod claims;
mod cleanup;
mod commit;
mod compact;
mod conform;
mod data_file;
mod decode;
mod delete;
mod encode;
mod filter;
mod fit;
mod guard;
mod handle;
mod history;
mod layout;
mod lease;
mod ledger;
mod long_text;
mod manifests;
mod mend;
mod names;
mod open;
mod overview;
mod predicate;
mod prune;
mod rebuild;
mod records;
mod restore;
mod salvage;
mod scan;
mod schema;
mod sizes;
mod snapshot;
mod source;
mod spares;
mod sql;
mod staging;
mod stats;
mod store;
mod successor;
mod sweep;
mod tags;
mod usage;
mod verify;
mod widen;
mod writer;

pub use cleanup::CleanupOptions;
pub use commit::Note;
pub use compact::CompactOptions;
pub use handle::Table;
pub use history::History;
pub use ledger::{Entry, Ledger};
pub use mend::Mended;
pub use overview::Range;
pub use predicate::Predicate;
pub use restore::Restored;
pub use salvage::Salvage;
pub use scan::{Detail, Query, Scan};
pub use schema::SchemaChange;
pub use snapshot::{Address, Snapshot};
pub use source::Source;
pub use sql::check_syntax;
pub use store::Store;
pub use tags::tag_name;
pub use verify::{Findings, Problem};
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
