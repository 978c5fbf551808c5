//! What can be asked of a table beyond its datasets, and the formats in which answers leave.
//!
//! `sql` turns a statement into an [`Answer`], with DataFusion as the engine. Its two relations, `points` and
//! `datasets`, are made of the same `columns`, and read the table's portions on all cores through `reading`. A scan's
//! points are such a statement too. `output` has a writer for each format. [`cube`] serves xarray, and
//! [`expression`] the fixes of a recipe.

mod answer;
mod columns;
pub mod cube;
mod datasets;
mod diff;
pub mod expression;
pub mod output;
mod points;
mod reading;
mod sql;
mod text;

pub use answer::Answer;
pub use columns::Labels;
pub use diff::Diff;
pub use sql::{DEFAULT_MEMORY_BYTES, Parameter, Statement, points_of, quoted};
