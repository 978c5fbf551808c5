//! The process-wide pieces: the async runtime that storage needs, and the request to stop.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::{Error, ErrorKind, Result};

/// Lance's futures are large, most of all in a debug build.
pub const STACK_BYTES: usize = 32 << 20;

static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(cores().min(16)).thread_stack_size(STACK_BYTES).enable_all();
    builder.build().expect("threads can be started")
});

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub fn block_on<F: Future>(future: F) -> F::Output {
    RUNTIME.block_on(Box::pin(future))
}

/// Safe to call from a signal handler.
pub fn interrupt() {
    INTERRUPTED.store(true, Ordering::Relaxed);
}

/// Lets the last work of an interrupted run finish, unless it is interrupted again.
pub fn despite_interrupt<T>(work: impl FnOnce() -> T) -> T {
    let was_interrupted = INTERRUPTED.swap(false, Ordering::Relaxed);
    let result = work();
    INTERRUPTED.fetch_or(was_interrupted, Ordering::Relaxed);
    result
}

pub fn check_interrupt() -> Result<()> {
    if INTERRUPTED.load(Ordering::Relaxed) { Err(Error::new(ErrorKind::Interrupted, "interrupted")) } else { Ok(()) }
}

/// Lets a test hold a debug build at a named stage, to kill it there or to run another command meanwhile.
/// `NDKEEP_PAUSE=stage:file` creates the file on first reaching the stage, and waits until it is gone.
pub fn stage(name: &str) {
    static PAUSED: AtomicBool = AtomicBool::new(false);
    if cfg!(debug_assertions)
        && let Ok(pause) = std::env::var("NDKEEP_PAUSE")
        && let Some((stage, marker)) = pause.split_once(':')
        && stage == name
        && !PAUSED.swap(true, Ordering::Relaxed)
        && std::fs::write(marker, "").is_ok()
    {
        while std::path::Path::new(marker).exists() {
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
    }
}
