//! Gives a table's content back as files, in a folder on a disk or in an object store.
//!
//! [`Datasets`] has a file for each dataset. `paths` names them. `judging` holds each against what the `folder` has,
//! with the help of its `manifest` and of the `guard` over sources, and `writing` makes those that are due.
//! [`Product`] is the one file of a query's answer.

mod datasets;
mod folder;
mod guard;
mod judging;
mod manifest;
mod paths;
mod product;
mod writing;

pub use datasets::Datasets;
pub use ndkeep_encode::Format;
pub use product::Product;

use crate::storage::StorageOptions;

/// Where an export goes.
#[derive(Clone)]
pub struct Target {
    /// An absolute path or a URI.
    pub location: String,
    pub storage_options: StorageOptions,
}

/// What an export may write over.
#[derive(Clone, Copy)]
pub struct Permission<'a> {
    /// Whether that includes files which no export has left as they are. It never includes a source.
    pub force: bool,
    /// Says whether the recipe would load a file at this location.
    pub is_listed: &'a dyn Fn(&str) -> bool,
}
