//! What `undo` has taken out, and later runs must not bring back.
//!
//! The holds are one entry of a manifest's table metadata, so they change in the same commit as the rows.

use std::collections::BTreeMap;

use lance_table::format::Manifest;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::sources::Digest;

const METADATA_KEY: &str = "ndkeep:holds";

/// The holds of one version, by key.
pub type Holds = BTreeMap<Box<str>, Hold>;

/// Keeps one key as `undo` has left it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    /// The id of the run that was undone.
    pub run: Box<str>,
    /// Those of later runs that were undone before, and whose contents it holds too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub later_runs: Vec<Box<str>>,
    /// The file that the run stored last, or whose row it removed. The hold ends when that has other content.
    pub path: Box<str>,
    /// The digest and the size of each file that the run stored. There is none if it only removed the row.
    pub contents: Vec<(Digest, u64)>,
    /// The digest of the row that was put back, if one was, and it is from a file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept: Option<Digest>,
}

/// The holds in a manifest.
pub fn read(manifest: &Manifest) -> Result<Holds> {
    let holds = manifest.table_metadata.get(METADATA_KEY).map(|json| serde_json::from_str(json)).transpose();
    holds.map(Option::unwrap_or_default).map_err(|error| {
        Error::stopped(format!("the holds of version {} cannot be read: {error}", manifest.version))
            .hint("restore an earlier version")
    })
}

/// Gives a new manifest these holds, in place of those that it has inherited.
pub fn write(manifest: &mut Manifest, holds: &Holds) {
    manifest.table_metadata.remove(METADATA_KEY);
    if !holds.is_empty() {
        manifest.table_metadata.insert(METADATA_KEY.into(), serde_json::to_string(holds).expect("plain data"));
    }
}
