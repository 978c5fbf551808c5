//! Helps with what the library tells `tracing`. Whether and where that is shown is up to the executable.
//!
//! Phases, commits and retries are logged at `info`. Each file, and what its worker printed, is logged at `debug`.

use std::borrow::Cow;
use std::time::Instant;

/// A stretch of work, which logs how long it took when it is dropped.
#[must_use = "a phase ends when it is dropped"]
pub struct Phase {
    name: Cow<'static, str>,
    started: Instant,
}

impl Phase {
    /// Starts the clock. The name is followed by "took 1.234 s" in the log.
    pub fn start(name: impl Into<Cow<'static, str>>) -> Self {
        Self { name: name.into(), started: Instant::now() }
    }
}

impl Drop for Phase {
    fn drop(&mut self) {
        tracing::info!("{} took {:.3} s", self.name, self.started.elapsed().as_secs_f64());
    }
}
