//! Ends a worker from within: when its run has gone, or when text takes far more memory than a row may.
//!
//! A worker that hangs in a library never sees its socket close, and the length of strings is not known before
//! they are read. So a thread of its own looks at both.

use std::path::PathBuf;
use std::time::Duration;

use ndkeep_decode::extract::memory_limit;

/// Names the folder that the run has made for this worker's temporary files.
pub const SCRATCH_VARIABLE: &str = "NDKEEP_WORKER_SCRATCH";
/// The exit code of a worker that has passed its `MemoryLimit`.
pub const TOO_MUCH_TEXT: i32 = 86;
const POLL: Duration = Duration::from_millis(20);

/// Starts the watching thread, and makes this process deaf to the signals that are meant for the run.
pub fn start() {
    let parent = std::os::unix::process::parent_id();
    // SAFETY: ignoring a signal installs no code. The run decides when a worker ends, so that a signal sent to
    // the whole service is not blamed on the file being read.
    unsafe {
        libc::signal(libc::SIGINT, libc::SIG_IGN);
        libc::signal(libc::SIGTERM, libc::SIG_IGN);
    }
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(POLL);
            if std::os::unix::process::parent_id() != parent {
                end(1);
            }
            if memory_limit::is_exceeded() {
                end(TOO_MUCH_TEXT);
            }
        }
    });
}

/// A run that was killed cannot remove the worker's temporary files.
pub fn remove_scratch() {
    if let Some(folder) = std::env::var_os(SCRATCH_VARIABLE).map(PathBuf::from) {
        let _ = std::fs::remove_dir_all(folder);
    }
}

fn end(code: i32) -> ! {
    remove_scratch();
    // SAFETY: takes no pointer. It skips the libraries' exit handlers, which could hang too.
    unsafe { libc::_exit(code) }
}
