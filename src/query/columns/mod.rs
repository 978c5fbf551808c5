//! What both relations are made of: a table's variables, attributes and source details, with siblings folded in.

mod details;
pub mod fold;
mod splits;
mod units;
mod variable;
mod wanted;

pub use details::{Detail, OwnColumn};
pub use splits::{Offsets, SplitLeaves};
pub use units::{Labels, Units};
pub use variable::Variable;
pub use wanted::Wanted;
