//! Connections to local folders and object stores, for tables and sources alike.

mod bucket;
mod errors;
mod patient;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

pub use bucket::{Bucket, Depth, Listed};
pub use errors::{disk_error, without_code_places};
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
    connect_with(REGISTRY.clone(), uri, &parameters(uri, options))
}

fn connect_with(
    registry: Arc<ObjectStoreRegistry>,
    uri: &str,
    parameters: &ObjectStoreParams,
) -> Result<(Arc<ObjectStore>, Path)> {
    block_on(ObjectStore::from_uri_and_params(registry, uri, parameters)).map_err(|error| {
        Error::from(error).context(uri).hint("use a path or an s3:// URI, and check `storage_options`")
    })
}
