//! Reads a table, and never changes it.
//!
//! `open` gives a `snapshot`, which is one version. That reads rows by `projection`, in batches that `sizes` keeps
//! small. The rest builds on it:
//!
//! - `scan` streams datasets. It chooses rows with `prune` and `filter`, whose SQL goes through `sql` and
//!   `predicate`, and turns them into datasets with `decode`. `files` keeps the rows of a split file together.
//! - `portion` serves queries, which read column by column: `leaves`, and `values` from Lance or from its `pages`.
//!   Their conditions skip rows by what is `implied` for the stats, and share `dialect` and `literals` with filters.
//! - `tiles` gives both of them the values that are not in lists, out of the data files' `shards`.
//! - `ledger` knows the table by key, from what `keys` reads of each row. `salvage` does that for a damaged table.
//! - `overview` and `history` describe it, and `damage` checks its files.

pub mod damage;
pub mod decode;
pub mod dialect;
pub mod files;
pub mod filter;
pub mod history;
mod implied;
pub mod keys;
pub mod leaves;
pub mod ledger;
pub mod literals;
pub mod open;
pub mod overview;
pub(super) mod pages;
pub mod portion;
pub mod predicate;
pub mod projection;
pub mod prune;
pub mod salvage;
pub mod scan;
pub mod shards;
pub mod sizes;
pub mod snapshot;
pub mod sql;
pub mod tiles;
pub mod units;
pub mod values;
