//! What can be asked of a table beyond its datasets, and the formats in which answers leave.

mod diff;
pub mod output;
mod points;
mod repeats;

pub use diff::Diff;
pub use points::{Points, is_mixed};
