//! The steps that read no files.

pub mod upkeep;
