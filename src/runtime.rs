//! The process-wide pieces: the async runtime that storage needs, and the request to stop.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use crate::error::{Error, ErrorKind, Result};

/// The stack of a thread that calls Lance, whose futures are large, most of all in a debug build.
pub const STACK_BYTES: usize = 32 << 20;

static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(cores().min(16)).thread_stack_size(STACK_BYTES).enable_all();
    builder.build().expect("threads can be started")
});

/// Set to ask the work to stop, as a signal does.
pub static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// How many threads can run at once.
pub fn cores() -> usize {
    // Asking reads several files.
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Does the work for each item, on at most this many threads, and gives the results in order. An error ends it early.
pub fn in_parallel<'a, T: Sync, R: Send>(
    items: &'a [T],
    threads: usize,
    work: impl Fn(&'a T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let take_turns = || {
        let mut done = Vec::new();
        while let position = next.fetch_add(1, Ordering::Relaxed)
            && let Some(item) = items.get(position)
        {
            let result = check_interrupt().and_then(|()| work(item));
            if result.is_err() {
                next.store(items.len(), Ordering::Relaxed);
            }
            done.push((position, result));
        }
        done
    };
    let mut done = std::thread::scope(|scope| {
        let start = |_| std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, take_turns);
        let others = (1..threads.min(items.len())).map(start).collect::<std::io::Result<Vec<_>>>()?;
        let mut done = take_turns();
        for other in others {
            done.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        Ok::<_, Error>(done)
    })?;
    done.sort_by_key(|(position, _)| *position);
    done.into_iter().map(|(_, result)| result).collect()
}

/// Waits for a future of Lance or of an object store. All other code here is synchronous.
pub fn block_on<F: Future>(future: F) -> F::Output {
    RUNTIME.block_on(Box::pin(future))
}

/// As [`block_on`], for a wait that may be long, and can be given up at any point.
pub fn block_on_interruptibly<F: Future>(future: F) -> Result<F::Output> {
    block_on_unless(future, || check_interrupt().err())
}

/// Waits for a future, unless a reason to give it up comes first.
pub fn block_on_unless<F: Future, R>(future: F, reason_to_stop: impl Fn() -> Option<R>) -> Result<F::Output, R> {
    let stop = async {
        loop {
            if let Some(reason) = reason_to_stop() {
                return reason;
            }
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    };
    block_on(async {
        tokio::select! { biased; output = future => Ok(output), reason = stop => Err(reason) }
    })
}

/// Asks the work to stop at its next [`check_interrupt`].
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

/// Fails if the work has been asked to stop. Long loops call it where stopping is safe.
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
