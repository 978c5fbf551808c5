//! A bucket of sources, which may hold any key that S3 allows.
//!
//! The client refuses keys with a doubled slash, a control character, `.` or `..`, and fails the whole page of a
//! listing that has one. We narrow the page down to that key, note it, and go on behind it.

use std::sync::{Arc, OnceLock};

use lance_io::object_store::{ObjectStoreParams, WrappingObjectStore};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::{self, Path};
use object_store::{ObjectMeta, ObjectStore};

use super::retries::AddRetries;
use super::{StorageOptions, connect_with, parameters, with_retries};
use crate::error::Result;

const PAGE_KEYS: usize = 1000;

/// A connection to one bucket.
pub struct Bucket {
    pub store: Arc<dyn ObjectStore>,
    pages: Option<Arc<dyn PaginatedListStore>>,
}

/// What a listing has found.
#[derive(Default)]
pub struct Listed {
    pub objects: Vec<ObjectMeta>,
    pub prefixes: Vec<Path>,
    /// The keys, and with a final slash the prefixes, that the client cannot name.
    pub odd_keys: Vec<String>,
}

/// How far below a prefix a listing goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    OneLevel,
    Everything,
}

impl Bucket {
    /// Connects to a URI such as `s3://bucket`.
    pub fn connect(uri: &str, options: &StorageOptions) -> Result<Self> {
        let catcher = Arc::new(PageCatcher::default());
        let parameters = ObjectStoreParams { object_store_wrapper: Some(catcher.clone()), ..parameters(uri, options) };
        // A registry of its own has no earlier connection to hand out, so the wrapper is called.
        let (store, _) = connect_with(Arc::default(), uri, &parameters)?;
        Ok(Self { store: store.inner.clone(), pages: catcher.0.get().cloned() })
    }

    /// Lists what is under a prefix, going on past the keys that the client cannot name.
    pub async fn list(&self, prefix: &Path, depth: Depth) -> object_store::Result<Listed> {
        let Some(pages) = &self.pages else { return self.list_without_pages(prefix, depth).await };
        let prefix = (!prefix.is_root()).then(|| format!("{prefix}/"));
        let delimiter = (depth == Depth::OneLevel).then(|| "/".into());
        let mut next = PaginatedListOptions { delimiter, ..Default::default() };
        let mut page_keys = PAGE_KEYS;
        let mut listed = Listed::default();
        loop {
            next.max_keys = Some(page_keys);
            match with_retries(|| pages.list_paginated(prefix.as_deref(), next.clone())).await {
                Ok(page) => {
                    listed.objects.extend(page.result.objects);
                    listed.prefixes.extend(page.result.common_prefixes);
                    if page.page_token.is_none() {
                        return Ok(listed);
                    }
                    next.page_token = page.page_token;
                    next.offset = None;
                    page_keys = PAGE_KEYS.min(2 * page_keys);
                }
                Err(error) => match odd_key(&error) {
                    Some(_) if page_keys > 1 => page_keys /= 2,
                    // A server that ignores the offset would give the same key for ever.
                    Some(key) if listed.odd_keys.last() != Some(key) => {
                        let is_prefix = depth == Depth::OneLevel && key.ends_with('/');
                        next.offset = Some(if is_prefix { format!("{key}{}", char::MAX) } else { key.clone() });
                        next.page_token = None;
                        listed.odd_keys.push(key.clone());
                    }
                    _ => return Err(error),
                },
            }
        }
    }

    async fn list_without_pages(&self, prefix: &Path, depth: Depth) -> object_store::Result<Listed> {
        use futures::TryStreamExt;
        if depth == Depth::Everything {
            return Ok(Listed { objects: self.store.list(Some(prefix)).try_collect().await?, ..Listed::default() });
        }
        let level = self.store.list_with_delimiter(Some(prefix)).await?;
        Ok(Listed { objects: level.objects, prefixes: level.common_prefixes, odd_keys: Vec::new() })
    }
}

fn odd_key(error: &object_store::Error) -> Option<&String> {
    match error {
        object_store::Error::InvalidPath {
            source: path::Error::EmptySegment { path } | path::Error::BadSegment { path, .. },
        } => Some(path),
        _ => None,
    }
}

/// Lance keeps a store's paged listing to itself, and shows it only to a wrapper.
#[derive(Default)]
struct PageCatcher(OnceLock<Arc<dyn PaginatedListStore>>);

impl std::fmt::Debug for PageCatcher {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("PageCatcher")
    }
}

impl WrappingObjectStore for PageCatcher {
    fn wrap(&self, prefix: &str, original: Arc<dyn ObjectStore>) -> Arc<dyn ObjectStore> {
        AddRetries.wrap(prefix, original)
    }

    fn wrap_paginated(&self, _: &str, original: Arc<dyn PaginatedListStore>) -> Option<Arc<dyn PaginatedListStore>> {
        let _ = self.0.set(original);
        None
    }
}
