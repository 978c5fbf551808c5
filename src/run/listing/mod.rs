//! A recipe's files.

pub mod doubling;
pub mod inventory;
pub mod roots;
pub mod whereabouts;
