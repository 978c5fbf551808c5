//! The S3 client retries a failed request, but not a listing whose body is cut short. This does.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use lance_io::object_store::WrappingObjectStore;
use object_store::list::PaginatedListStore;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

const RETRIES: u32 = 4;

/// Waits before the next attempt, if there should be one.
async fn backs_off(error: &Error, attempt: u32) -> bool {
    let is_worth_it = attempt < RETRIES && matches!(error, Error::Generic { .. }) && error.to_string().contains("body");
    if is_worth_it {
        tokio::time::sleep(Duration::from_millis(100 << attempt)).await;
    }
    is_worth_it
}

/// Repeats a request whose body is cut short.
pub async fn patiently<T, F: Future<Output = Result<T>>>(request: impl Fn() -> F) -> Result<T> {
    let mut attempt = 0;
    loop {
        match request().await {
            Err(error) if backs_off(&error, attempt).await => attempt += 1,
            settled => return settled,
        }
    }
}

#[derive(Debug)]
pub struct Patience;

impl WrappingObjectStore for Patience {
    fn wrap(&self, _: &str, original: Arc<dyn ObjectStore>) -> Arc<dyn ObjectStore> {
        Arc::new(Patient(original))
    }

    fn wrap_paginated(&self, _: &str, _: Arc<dyn PaginatedListStore>) -> Option<Arc<dyn PaginatedListStore>> {
        None
    }
}

#[derive(Debug)]
struct Patient(Arc<dyn ObjectStore>);

impl Patient {
    /// Keys come in order, so a listing can go on after the last one that arrived.
    fn resuming(&self, prefix: Option<&Path>, offset: Option<Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (store, prefix) = (self.0.clone(), prefix.cloned());
        let start = move |last: &Option<Path>| match last {
            Some(last) => store.list_with_offset(prefix.as_ref(), last),
            None => store.list(prefix.as_ref()),
        };
        let objects = futures::stream::unfold((start(&offset), offset, start), |(mut rest, last, start)| async move {
            let mut attempt = 0;
            loop {
                match rest.next().await? {
                    Err(error) if backs_off(&error, attempt).await => (rest, attempt) = (start(&last), attempt + 1),
                    found => {
                        let last = found.as_ref().ok().map(|object| object.location.clone()).or(last);
                        return Some((found, (rest, last, start)));
                    }
                }
            }
        });
        objects.fuse().boxed()
    }
}

impl std::fmt::Display for Patient {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        std::fmt::Display::fmt(&self.0, f)
    }
}

#[async_trait::async_trait]
impl ObjectStore for Patient {
    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.resuming(prefix, None)
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        self.resuming(prefix, Some(offset.clone()))
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        patiently(|| self.0.list_with_delimiter(prefix)).await
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        self.0.get_opts(location, options).await
    }

    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.0.put_opts(location, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.0.put_multipart_opts(location, options).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.0.copy_opts(from, to, options).await
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.0.delete_stream(locations)
    }
}
