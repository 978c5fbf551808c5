//! What can be asked of a table beyond its datasets.

pub mod csv;
mod diff;
mod points;
mod repeats;

pub use diff::Diff;
pub use points::{Points, is_mixed};
