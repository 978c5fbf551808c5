//! The S3 client retries a failed request, but not a listing whose body is cut short. This does.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use futures::StreamExt;
use futures::stream::BoxStream;
use lance_io::object_store::WrappingObjectStore;
use object_store::list::PaginatedListStore;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use super::errors::is_cut_short;

/// The pauses before each further attempt: 0.1, 0.2, 0.4 and 0.8 s.
fn pauses() -> ExponentialBuilder {
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_times(4)
}

fn log_retry(error: &Error, pause: Duration) {
    tracing::info!("a reply was cut short, so the request is repeated in {:.1} s: {error}", pause.as_secs_f64());
}

/// Repeats a request whose body is cut short.
pub async fn with_retries<T, F: Future<Output = Result<T>>>(request: impl Fn() -> F) -> Result<T> {
    request.retry(pauses()).when(is_cut_short).notify(log_retry).await
}

/// Has Lance wrap each store that it connects to in [`Retrying`].
#[derive(Debug)]
pub struct AddRetries;

impl WrappingObjectStore for AddRetries {
    fn wrap(&self, _: &str, original: Arc<dyn ObjectStore>) -> Arc<dyn ObjectStore> {
        Arc::new(Retrying(original))
    }

    fn wrap_paginated(&self, _: &str, _: Arc<dyn PaginatedListStore>) -> Option<Arc<dyn PaginatedListStore>> {
        None
    }
}

/// A store whose listings go on after a reply that was cut short.
#[derive(Debug)]
struct Retrying(Arc<dyn ObjectStore>);

impl Retrying {
    /// Keys come in order, so a listing can go on after the last one that arrived.
    fn resuming(&self, prefix: Option<&Path>, offset: Option<Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let store = self.0.clone();
        let prefix = prefix.cloned();
        let list_after = move |last: &Option<Path>| match last {
            Some(last) => store.list_with_offset(prefix.as_ref(), last),
            None => store.list(prefix.as_ref()),
        };
        let state = (list_after(&offset), offset, list_after);
        let objects = futures::stream::unfold(state, |(mut rest, last, list_after)| async move {
            let mut pauses = pauses().build();
            loop {
                let found = rest.next().await?;
                if let Err(error) = &found
                    && is_cut_short(error)
                    && let Some(pause) = pauses.next()
                {
                    log_retry(error, pause);
                    tokio::time::sleep(pause).await;
                    rest = list_after(&last);
                    continue;
                }
                let last = found.as_ref().ok().map(|object| object.location.clone()).or(last);
                return Some((found, (rest, last, list_after)));
            }
        });
        objects.fuse().boxed()
    }
}

impl std::fmt::Display for Retrying {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        std::fmt::Display::fmt(&self.0, f)
    }
}

#[async_trait::async_trait]
impl ObjectStore for Retrying {
    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.resuming(prefix, None)
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        self.resuming(prefix, Some(offset.clone()))
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        with_retries(|| self.0.list_with_delimiter(prefix)).await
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
