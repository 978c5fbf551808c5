//! Reading a table.

pub mod decode;
pub mod filter;
pub mod history;
pub mod ledger;
pub mod open;
pub mod overview;
pub mod predicate;
pub mod prune;
pub mod salvage;
pub mod scan;
pub mod sizes;
pub mod snapshot;
pub mod sql;
