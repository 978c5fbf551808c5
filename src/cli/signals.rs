//! Turns SIGINT and SIGTERM into a request to stop.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use ndkeep::runtime::INTERRUPTED;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use super::output::FOR_PYTHON;

/// Sets up what every command but a worker needs.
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
pub fn stop_gracefully() -> std::io::Result<()> {
    // Handlers run in the order in which they are registered, so the first Ctrl-C finds this flag unset.
    let has_seen_ctrl_c = Arc::new(AtomicBool::new(false));
    flag::register_conditional_shutdown(SIGINT, 130, has_seen_ctrl_c.clone())?;
    flag::register(SIGINT, has_seen_ctrl_c)?;
    flag::register(SIGINT, INTERRUPTED.clone())?;
    flag::register(SIGTERM, INTERRUPTED.clone())?;
    Ok(())
}
