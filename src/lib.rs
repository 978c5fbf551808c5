//! ndkeep keeps a collection of scientific files in one versioned Lance table.
//!
//! **This library is unstable.** It serves the `ndkeep` executable, and any release may change any part of it. The
//! command line, recipes, reports, the Python package, the plugin header and stored tables stay compatible.
//!
//! A run goes through the modules in this order:
//!
//! 1. [`recipe`] parses and checks the YAML.
//! 2. [`sources`] lists the files, on disks and, through [`storage`], in object stores.
//! 3. [`run`] plans each step, and carries the plan out.
//! 4. [`workers`] read the chosen files in child processes, with [`ndkeep_decode`], and give them their
//!    [`curation`].
//! 5. [`table`] writes the datasets, and commits them.
//! 6. [`report`] says what became of every file.
//!
//! [`query`] and [`export`] give the data back. Nothing here prints or exits: results are values, and the log goes to
//! `tracing`.

pub mod curation;
pub mod error;
pub mod export;
mod log;
mod memory;
pub mod query;
pub mod recipe;
pub mod report;
pub mod run;
pub mod runtime;
pub mod sources;
pub mod storage;
pub mod table;
pub mod workers;
