//! Connections to local folders and object stores, for tables and sources alike.

mod bucket;
mod drafts;
mod errors;
mod medium;
mod retries;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

pub use bucket::{Bucket, Depth, Listed};
pub use drafts::Drafts;
pub use errors::{ReadFault, disk_error, without_code_places};
use lance_io::object_store::{
    ObjectStore, ObjectStoreParams, ObjectStoreRegistry, StorageOptionsAccessor, WrappingObjectStore,
};
pub use medium::{Medium, is_uri, only_sources_on_the_web, split_uri};
use object_store::path::Path;
pub use retries::with_retries;

use crate::error::{Error, Result};
use crate::runtime::block_on;

/// A recipe's `storage_options`: the settings and credentials of an object store or a web server.
pub type StorageOptions = HashMap<String, String>;

/// How often the client itself repeats a failed request.
const RETRIES: &str = "8";

/// Shares connections within the process.
pub static REGISTRY: LazyLock<Arc<ObjectStoreRegistry>> = LazyLock::new(Arc::default);

/// What Lance needs to reach a place with these options, and with our retries.
pub fn parameters(uri: &str, options: &StorageOptions) -> ObjectStoreParams {
    // Lance shares connections by the wrapper's address.
    static WRAPPER: LazyLock<Arc<dyn WrappingObjectStore>> = LazyLock::new(|| Arc::new(retries::AddRetries));
    let mut options: StorageOptions = options.iter().map(|(key, value)| (key.to_lowercase(), value.clone())).collect();
    options.entry("client_max_retries".into()).or_insert_with(|| RETRIES.into());
    let accessor = StorageOptionsAccessor::with_static_options(options);
    ObjectStoreParams {
        storage_options_accessor: Some(Arc::new(accessor)),
        object_store_wrapper: uri.contains("://").then(|| WRAPPER.clone()),
        ..Default::default()
    }
}

/// Gives a client for a path or URI, and the place within its store.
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
