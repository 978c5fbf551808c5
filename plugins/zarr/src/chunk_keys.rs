//! How an array's chunks are named. An absent chunk reads as fill, so chunks under other names must not go unseen.

use std::collections::BTreeSet;

use ndkeep_plugin::{Error, Result};
use serde_json::{Value, json};
use zarrs::storage::{ReadableListableStorage, StorePrefix};

use crate::store::storage_error;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Naming {
    /// Whether a name starts with `c`, as it does by default in v3.
    has_prefix: bool,
    separator: char,
}

/// Makes the metadata declare the naming that the chunks have. Old writers of nested folders declared none.
pub fn follow_the_store(storage: &ReadableListableStorage, path: &str, metadata: &mut Value) -> Result<()> {
    let rank = metadata["shape"].as_array().map_or(0, Vec::len);
    let folder = if path.is_empty() { String::new() } else { format!("{path}/") };
    let children = storage.list_dir(&StorePrefix::new(&folder).map_err(Error::corrupt)?).map_err(storage_error)?;
    let naming = |key: &str| Naming::of(&key[folder.len()..], rank);
    let mut found: BTreeSet<Naming> = children.keys().iter().filter_map(|key| naming(key.as_str())).collect();
    for child in children.prefixes() {
        // A folder may stay behind when its chunks are deleted.
        if let Some(nested) = naming(child.as_str()).filter(|nested| !found.contains(nested))
            && !storage.list_prefix(child).map_err(storage_error)?.is_empty()
        {
            found.insert(nested);
        }
    }
    let mut found = found.into_iter();
    match (found.next(), found.next()) {
        (Some(_), Some(_)) => Err(Error::unsupported("its chunks are named in two ways, such as 0.0 and 0/0")),
        (Some(Naming { has_prefix: true, .. }), None) if metadata["zarr_format"] == 2 => {
            Err(Error::unsupported("its metadata is Zarr v2, and its chunks are named as in v3"))
        }
        (Some(Naming { separator, .. }), None) if metadata["zarr_format"] == 2 => {
            metadata["dimension_separator"] = json!(separator);
            Ok(())
        }
        (Some(Naming { has_prefix, separator }), None) => {
            let name = if has_prefix { "default" } else { "v2" };
            metadata["chunk_key_encoding"] = json!({"name": name, "configuration": {"separator": separator}});
            Ok(())
        }
        (None, _) => Ok(()),
    }
}

impl Naming {
    /// Of a file, or of a folder with its slash. `None` if the name is no chunk's.
    fn of(name: &str, rank: usize) -> Option<Self> {
        let is_index = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let are_indices = |text: &str| text.split('.').all(is_index) && text.split('.').count() == rank;
        match (name.strip_suffix('/'), name.strip_prefix("c.")) {
            (Some("c"), _) => Some(Self { has_prefix: true, separator: '/' }),
            (Some(first), _) => (rank > 1 && is_index(first)).then_some(Self { has_prefix: false, separator: '/' }),
            (None, Some(indices)) => are_indices(indices).then_some(Self { has_prefix: true, separator: '.' }),
            (None, None) => are_indices(name).then_some(Self { has_prefix: false, separator: '.' }),
        }
    }
}
