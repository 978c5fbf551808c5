//! Lance trusts the files that it reads, and may panic at a damaged one.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;

use crate::error::Result;

/// Awaits a read, and makes an error of a panic.
pub async fn guarded<T>(read: impl Future<Output = lance::Result<T>>) -> lance::Result<T> {
    AssertUnwindSafe(Box::pin(read)).catch_unwind().await.unwrap_or_else(|panic| Err(as_error(panic)))
}

/// As [`guarded`], for work on rows that were read. They may break any rule if their file has no checksum.
pub fn guarded_work<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(as_error(panic).into()))
}

fn as_error(panic: Box<dyn std::any::Any + Send>) -> lance::Error {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    lance::Error::io(format!("it cannot be decoded: {}", text.unwrap_or("no reason given")))
}
