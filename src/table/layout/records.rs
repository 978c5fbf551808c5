//! What we know of each data and deletion file, beyond what Lance does.
//!
//! The records are one entry of a manifest's table metadata. Other writers hand that on unread, so a file keeps
//! its record through their commits, and only their own files have none.

use std::collections::BTreeMap;

use lance_table::format::{Fragment, Manifest};
use lance_table::io::deletion::relative_deletion_file_path;
use serde::{Deserialize, Serialize};

use super::long_text::Stretch;

const METADATA_KEY: &str = "ndkeep:files";

/// What was measured of one file while it was written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub checksum: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub long_text: Vec<Stretch>,
}

/// The records of several files, by their paths within the table.
pub type Records = BTreeMap<String, Record>;

/// A file that a fragment refers to.
pub struct TableFile {
    /// Within the table.
    pub path: String,
    /// What the manifest says, if it does.
    pub size: Option<u64>,
    /// Whether it lies in another table's folder, as those of a clone do.
    pub is_elsewhere: bool,
}

/// The files with a fragment's rows. It has several after a column was widened.
pub fn data_files(fragment: &Fragment) -> impl Iterator<Item = TableFile> {
    fragment.referenced_lance_files().map(|file| TableFile {
        path: format!("data/{}", file.path),
        size: file.file_size_bytes.get().map(u64::from),
        is_elsewhere: file.base_id.is_some(),
    })
}

/// The file that says which of a fragment's rows are deleted, if any are.
pub fn deletion_file(fragment: &Fragment) -> Option<TableFile> {
    let file = fragment.deletion_file.as_ref()?;
    Some(TableFile {
        path: relative_deletion_file_path(fragment.id, file),
        size: None,
        is_elsewhere: file.base_id.is_some(),
    })
}

/// A fragment's data files, and then its deletion file.
pub fn all_files(fragment: &Fragment) -> impl Iterator<Item = TableFile> {
    data_files(fragment).chain(deletion_file(fragment))
}

/// The records in a manifest. One from another writer may have none.
pub fn read(manifest: &Manifest) -> Records {
    manifest.table_metadata.get(METADATA_KEY).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

/// Gives a new manifest the records of just its own files: those that it has inherited, and these new ones.
pub fn update(manifest: &mut Manifest, new: &Records) {
    let inherited = read(manifest);
    let mut records = BTreeMap::new();
    for file in manifest.fragments.iter().flat_map(all_files) {
        if let Some(record) = new.get(&file.path).or(inherited.get(&file.path)) {
            records.insert(file.path, record);
        }
    }
    manifest.table_metadata.insert(METADATA_KEY.into(), serde_json::to_string(&records).expect("plain data"));
}
