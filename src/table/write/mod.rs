//! Turns datasets into data files, and those into a new version.
//!
//! A `writer` takes datasets. It has `fit` find each variable its column, and `staging` write full fragments on other
//! threads, through `encode`, `attributes` and `data_file`. A `trial` only fits. `format` sees to it that large variables
//! are in tiles if the table has them so. A `splice` makes a data file from the pages of others.
//!
//! A commit goes through three files. `handle` retries until an attempt wins. `commit` makes one attempt with Lance.
//! `successor` is the compare-and-swap within that: it puts the manifest in place only if it is the very next version.
//! Where a column needs a wider type first, `widen` makes a version of its own.

mod attributes;
pub mod commit;
pub mod copying;
pub mod data_file;
pub mod encode;
pub mod fit;
pub mod format;
pub mod handle;
pub mod splice;
pub mod staging;
pub mod successor;
pub mod trial;
pub mod widen;
pub mod writer;
