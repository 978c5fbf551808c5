//! The file in which a folder's exports say what they have written, and from which version.
//!
//! A path is claimed here before anything is written to it. So a later export can tell the files of one that was
//! killed from those that are somebody else's.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::folder::Folder;
use crate::error::Result;

const NAME: &str = ".ndkeep-export.json";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub table: String,
    /// That of the latest export.
    pub version: u64,
    /// Whether that export has written every dataset that it chose.
    pub complete: bool,
    pub files: BTreeMap<String, Entry>,
}

/// `origin` and `stamp` are `None` while the path is only claimed.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// A digest of the table's place. Several tables may share a folder, and none replaces another's files.
    pub owner: String,
    /// A digest of all that the file was made from.
    pub origin: Option<String>,
    /// What [`Folder::stamp`] said when it had been written.
    pub stamp: Option<String>,
}

impl Manifest {
    /// One that is missing or damaged claims nothing, which is the safe side.
    pub fn read(folder: &dyn Folder) -> Result<Self> {
        Ok(folder.read(NAME)?.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default())
    }

    pub fn write(&self, folder: &dyn Folder) -> Result<()> {
        folder.write(NAME, serde_json::to_vec_pretty(self)?)
    }
}
