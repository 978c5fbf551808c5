//! Finds a store's groups and arrays. Consolidated metadata can be stale, so it is read only where it stands alone.

use std::collections::HashSet;

use ndkeep_plugin::{Describer, Error, ErrorKind, Result};
use serde_json::{Map, Value};
use zarrs::storage::{ReadableListableStorage, StoreKey, StorePrefix};

use crate::json;
use crate::store::storage_error;

const MAX_DEPTH: usize = 32;
const MAX_NODES: usize = 100_000;
const MAX_DOCUMENT_BYTES: u64 = 64 << 20;

pub type Object = Map<String, Value>;

pub struct Node {
    /// Empty for the root.
    pub path: String,
    pub attributes: Object,
    /// An array's metadata; `None` for a group.
    pub array: Option<Object>,
}

pub fn nodes(storage: &ReadableListableStorage, out: &mut Describer) -> Result<Vec<Node>> {
    let Some(root) = node("", |key| document(storage, key))? else { return consolidated(storage) };
    let mut nodes = vec![root];
    let mut next = 0;
    while let Some(Node { path, array, .. }) = nodes.get(next) {
        next += 1;
        if array.is_some() {
            continue;
        }
        if path.matches('/').count() >= MAX_DEPTH || nodes.len() > MAX_NODES {
            let message =
                format!("it has more than {MAX_NODES} groups and arrays, or groups more than {MAX_DEPTH} deep");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        let prefix = StorePrefix::new(if path.is_empty() { String::new() } else { format!("{path}/") })
            .map_err(Error::corrupt)?;
        let children = storage.list_dir(&prefix).map_err(storage_error)?;
        for key in children.keys().iter().filter(|key| &key.as_str()[prefix.as_str().len()..] != "zarr.json") {
            // In an object store, a folder may have an empty marker.
            if storage.size_key(key).map_err(storage_error)? != Some(0) {
                note_stranger(key.as_str(), out);
            }
        }
        let mut folders = children.prefixes().clone();
        folders.sort();
        for folder in folders.iter().map(StorePrefix::as_str) {
            match node(folder, |key| document(storage, key))? {
                Some(found) => nodes.push(found),
                None if folder[prefix.as_str().len()..].starts_with(['.', '_']) => {}
                None => out.omit(folder.trim_end_matches('/'), "the folder has no Zarr metadata"),
            }
        }
    }
    let mut known: HashSet<&str> = nodes.iter().map(|node| node.path.as_str()).collect();
    for path in promised(storage).iter().filter(|path| known.insert(path)) {
        out.omit(path, "only the consolidated metadata has it; the store may be partly copied");
    }
    Ok(nodes)
}

/// A file that is no part of the store, such as a README, needs no warning. But the store's rows do not hold it.
pub fn note_stranger(path: &str, out: &mut Describer) {
    if !path.split('/').any(|name| name.starts_with('.') || name == "__MACOSX") {
        out.omit(path, "");
    }
}

/// The groups and arrays that the consolidated metadata lists, if it can be read.
fn promised(storage: &ReadableListableStorage) -> Vec<String> {
    let keys = |name: &str, pointer: &str| -> Option<Vec<String>> {
        let all = Value::Object(document(storage, name).ok()??);
        Some(all.pointer(pointer)?.as_object()?.keys().cloned().collect())
    };
    keys("zarr.json", "/consolidated_metadata/metadata").unwrap_or_else(|| {
        let documents = keys(".zmetadata", "/metadata").unwrap_or_default();
        documents.iter().filter_map(|key| Some(folder_of(key)?.trim_end_matches('/').into())).collect()
    })
}

/// The folder of the v2 group or array that this key declares.
fn folder_of(key: &str) -> Option<&str> {
    key.strip_suffix(".zarray").or_else(|| key.strip_suffix(".zgroup"))
}

fn consolidated(storage: &ReadableListableStorage) -> Result<Vec<Node>> {
    let Some(Value::Object(all)) = document(storage, ".zmetadata")?.and_then(|mut all| all.remove("metadata")) else {
        return Err(Error::unsupported("it has no Zarr metadata"));
    };
    all.keys()
        .filter_map(|key| folder_of(key))
        .filter_map(|folder| node(folder, |key| Ok(all.get(key).and_then(Value::as_object).cloned())).transpose())
        .collect()
}

fn node(folder: &str, document: impl Fn(&str) -> Result<Option<Object>>) -> Result<Option<Node>> {
    let path = folder.trim_end_matches('/').to_owned();
    let read = |name| document(&format!("{folder}{name}"));
    if let Some(mut metadata) = read("zarr.json")? {
        let attributes = if let Some(Value::Object(attributes)) = metadata.remove("attributes") {
            attributes
        } else {
            Object::new()
        };
        return match metadata.get("node_type").and_then(Value::as_str) {
            Some("array") => Ok(Some(Node { path, attributes, array: Some(metadata) })),
            Some("group") => Ok(Some(Node { path, attributes, array: None })),
            _ => Err(Error::corrupt(format!("{folder}zarr.json describes neither an array nor a group"))),
        };
    }
    let array = read(".zarray")?;
    if array.is_none() && read(".zgroup")?.is_none() {
        return Ok(None);
    }
    Ok(Some(Node { path, attributes: read(".zattrs")?.unwrap_or_default(), array }))
}

fn document(storage: &ReadableListableStorage, name: &str) -> Result<Option<Object>> {
    let key = StoreKey::new(name).map_err(Error::corrupt)?;
    if storage.size_key(&key).map_err(storage_error)?.is_some_and(|size| size > MAX_DOCUMENT_BYTES) {
        return Err(Error::new(ErrorKind::TooLarge, format!("{name} is larger than {} MiB", MAX_DOCUMENT_BYTES >> 20)));
    }
    let Some(bytes) = storage.get(&key).map_err(storage_error)? else { return Ok(None) };
    match json::parse(&bytes) {
        Ok(Value::Object(object)) => Ok(Some(object)),
        Ok(_) => Err(Error::corrupt(format!("{name} is not a JSON object"))),
        Err(error) => Err(Error::corrupt(format!("{name} is not valid JSON: {error}"))),
    }
}
