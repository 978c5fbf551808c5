//! Turns SIGINT and SIGTERM into a request to stop.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::output::FOR_PYTHON;

pub fn prepare() {
    // SAFETY: ignoring a signal installs no code. A file size limit then shows as a failed write.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    if *FOR_PYTHON {
        let parent = std::os::unix::process::parent_id();
        std::thread::spawn(move || {
            while std::os::unix::process::parent_id() == parent {
                std::thread::sleep(Duration::from_millis(200));
            }
            ndkeep::runtime::interrupt();
            std::thread::sleep(Duration::from_secs(5));
            std::process::exit(130);
        });
    }
}

/// For commands that have something to finish. A second Ctrl-C ends them at once, which is safe too.
pub fn stop_gracefully() {
    extern "C" fn on_signal(signal: libc::c_int) {
        static SEEN: AtomicBool = AtomicBool::new(false);
        if signal == libc::SIGINT && SEEN.swap(true, Ordering::Relaxed) {
            // SAFETY: `_exit` may be called in a signal handler.
            unsafe { libc::_exit(130) }
        }
        ndkeep::runtime::interrupt();
    }
    for signal in [libc::SIGINT, libc::SIGTERM] {
        // SAFETY: the handler only touches atomics, or exits.
        unsafe { libc::signal(signal, on_signal as extern "C" fn(libc::c_int) as libc::sighandler_t) };
    }
}
