//! Connections to local folders and object stores, for tables and sources alike.

mod patient;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use lance_io::object_store::{
    ObjectStore, ObjectStoreParams, ObjectStoreRegistry, StorageOptionsAccessor, WrappingObjectStore,
};
use object_store::path::Path;
pub use patient::patiently;

use crate::error::{Error, Result};
use crate::runtime::block_on;

pub type StorageOptions = HashMap<String, String>;

const RETRIES: &str = "8";

pub static REGISTRY: LazyLock<Arc<ObjectStoreRegistry>> = LazyLock::new(Arc::default);

pub fn parameters(uri: &str, options: &StorageOptions) -> ObjectStoreParams {
    // Lance shares connections by the wrapper's address.
    static PATIENCE: LazyLock<Arc<dyn WrappingObjectStore>> = LazyLock::new(|| Arc::new(patient::Patience));
    let mut options: StorageOptions = options.iter().map(|(key, value)| (key.to_lowercase(), value.clone())).collect();
    options.entry("client_max_retries".into()).or_insert_with(|| RETRIES.into());
    let accessor = StorageOptionsAccessor::with_static_options(options);
    ObjectStoreParams {
        storage_options_accessor: Some(Arc::new(accessor)),
        object_store_wrapper: uri.contains("://").then(|| PATIENCE.clone()),
        ..Default::default()
    }
}

pub fn connect(uri: &str, options: &StorageOptions) -> Result<(Arc<ObjectStore>, Path)> {
    block_on(ObjectStore::from_uri_and_params(REGISTRY.clone(), uri, &parameters(uri, options))).map_err(|error| {
        Error::from(error).context(uri).hint("use a path or an s3:// URI, and check `storage_options`")
    })
}

/// Drops the places in Lance's source code that its messages end with.
fn storage_error(error: impl ToString) -> Error {
    static PLACE: LazyLock<regex::Regex> =
        LazyLock::new(|| regex::Regex::new(r",? (location: )?/\S+\.rs:\d+:\d+").expect("valid"));
    let error = Error::stopped(PLACE.replace_all(&error.to_string(), ""));
    let says = |words: &[&str]| words.iter().any(|word| error.message.contains(word));
    let hint = if says(&["No space left", "quota exceeded", "File too large"]) {
        "free space on the table's disk and run again; what was committed stays"
    } else if says(&["403", "401", "redential"]) {
        "check the credentials in `storage_options` or the environment, and their permissions"
    } else if says(&["Permission denied", "Read-only"]) {
        "check that this user may read and write the table's folder"
    } else {
        return error;
    };
    error.hint(hint)
}

pub fn disk_error(path: &std::path::Path, error: std::io::Error) -> Error {
    storage_error(format!("{}: {error}", path.display()))
}

impl From<lance_core::Error> for Error {
    fn from(error: lance_core::Error) -> Self {
        storage_error(error)
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        storage_error(error)
    }
}
