//! The Lance table: its layout, and everything that reads or changes it.
//!
//! | Folder | Its job |
//! |---|---|
//! | `layout` | How datasets become fields and back: names, types, stats and source details. It touches no file |
//! | `store` | The table's files, on a disk or in an object store: manifests, tags, checksums, spares and leases |
//! | `read` | One version of the table, a [`Snapshot`]: scans, filters, and the [`Ledger`] of its keys |
//! | `write` | The [`Writer`], which turns datasets into data files, and the [`Table`], which commits them |
//! | `ops` | A file for each verb that works on a whole table |
//!
//! Each folder may use those above it in this list, and none below it.
//!
//! Every commit is a compare-and-swap on the version that it was prepared for. Whoever loses a race looks at
//! the table again and decides again, so Lance never merges two writers' work.

mod layout;
mod ops;
mod read;
mod store;
mod write;

pub use layout::Column;
pub use layout::casting::{cast, holds};
pub use layout::fixed::{AppliedFix, Fixed, Reach};
pub use layout::holds::{Hold, Holds};
pub use layout::note::Note;
pub use layout::options::{Casting, Compression, TableFormat, TableOptions};
pub use layout::schema::SchemaChange;
pub use layout::source::{Origin, Source};
pub use ops::cleanup::{Cleaned, CleanupOptions, CleanupPlan, Freed};
pub use ops::compact::{CompactOptions, Compacted, CompactionPlan};
pub use ops::delete::Deleted;
pub use ops::import::{Import, ImportMode};
pub use ops::mend::Mended;
pub use ops::restore::Restored;
pub use ops::tag::Tagged;
pub use ops::undo::{PastRun, Undoing};
pub use ops::verify::{Findings, Problem};
pub use read::decode::plain_type;
pub use read::files::{Choice, StoredFile};
pub use read::history::{History, HistoryEntry};
pub use read::leaves::Leaf;
pub use read::ledger::{Entry, Ledger};
pub use read::literals::match_literals;
pub use read::overview::{Extent, HoldOverview, Overview, Range, VariableOverview};
pub use read::pages::Pages;
pub use read::portion::{Outline, Portion};
pub use read::prune::Pruner;
pub use read::salvage::Salvage;
pub use read::scan::{Detail, Query, Scan};
pub use read::snapshot::{Address, Snapshot};
pub use read::units::Spelling;
pub use read::values::{Pool, Shapes, Values};
pub use read::{dialect, sql};
pub use store::Store;
pub use store::tags::tag_name;
pub use write::copying::CopiedRow;
pub use write::fit::FitResult;
pub use write::handle::{Attempt, Table};
pub use write::trial::Trial;
pub use write::writer::{Refit, Writer};

/// The version of Lance that reads and writes tables.
pub fn lance_version() -> String {
    lance_table::format::WriterVersion::default().version
}
