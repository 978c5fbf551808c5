//! Bounds the memory that reading strings may take, since their length is not known before they are read.
//!
//! A library cannot be stopped in the middle of a read. So this only says when the limit is passed, and the
//! worker's watchdog then ends the process.

use std::sync::atomic::{AtomicU64, Ordering};

/// Libraries hold a text several times while they read it, and decode a whole chunk for a part of one.
const COPIES: u64 = 3;
const SLACK_BYTES: u64 = 512 << 20;

static CEILING: AtomicU64 = AtomicU64::new(u64::MAX);

/// Whether this process has used more memory than the limit in force allows.
pub fn is_exceeded() -> bool {
    // The peak is taken first, so that it is never held against a later or an earlier limit.
    peak_bytes() > CEILING.load(Ordering::Relaxed)
}

/// Holds until it is dropped.
pub struct MemoryLimit(());

impl MemoryLimit {
    /// Allows for reading text that decodes to this many bytes.
    pub fn for_text(bytes: u64) -> Self {
        let allowance = bytes.saturating_mul(COPIES).saturating_add(SLACK_BYTES);
        CEILING.store(peak_bytes().saturating_add(allowance), Ordering::Relaxed);
        Self(())
    }
}

impl Drop for MemoryLimit {
    fn drop(&mut self) {
        CEILING.store(u64::MAX, Ordering::Relaxed);
    }
}

fn peak_bytes() -> u64 {
    // SAFETY: `rusage` is plain numbers, and `getrusage` fills the one that it is given.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    usage.ru_maxrss as u64 * unit
}
