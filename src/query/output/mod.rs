//! A writer for each format in which datasets and points leave. Each takes any `Write`, and none prints.

pub mod arrow;
pub mod csv;
pub mod jsonl;
