//! Lance trusts the files that it reads, and may panic at a damaged one.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;

/// Awaits a read, and makes an error of a panic.
pub async fn guarded<T>(read: impl Future<Output = lance::Result<T>>) -> lance::Result<T> {
    AssertUnwindSafe(Box::pin(read)).catch_unwind().await.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(lance::Error::io(format!("it cannot be decoded: {}", text.unwrap_or("no reason given"))))
    })
}
