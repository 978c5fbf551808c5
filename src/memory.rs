//! Tells the allocator how to treat freed memory.

use std::ffi::c_long;

use mimalloc::sys::{mi_option_get, mi_option_purge_delay, mi_option_set};

const FRUGAL_DELAY_MILLISECONDS: c_long = 25;

/// While this lives, freed memory soon goes back to the system.
///
/// mimalloc keeps it for a second, and in huge pages that a single byte in use can hold on to. That is quickest for a load.
/// A compaction frees large buffers of every size on many threads, and would take nearly twice the memory that it needs.
pub struct Frugality {
    usual_delay: c_long,
    had_huge_pages: bool,
}

impl Frugality {
    /// Starts it, for the whole process.
    pub fn begin() -> Self {
        let usual_delay = replace_purge_delay(FRUGAL_DELAY_MILLISECONDS);
        Self { usual_delay, had_huge_pages: allow_huge_pages(false) }
    }
}

impl Drop for Frugality {
    fn drop(&mut self) {
        replace_purge_delay(self.usual_delay);
        allow_huge_pages(self.had_huge_pages);
    }
}

fn replace_purge_delay(milliseconds: c_long) -> c_long {
    // SAFETY: the option is a plain number, which mimalloc reads anew whenever it frees pages.
    unsafe {
        let before = mi_option_get(mi_option_purge_delay);
        mi_option_set(mi_option_purge_delay, milliseconds);
        before
    }
}

/// Returns whether they were allowed before.
#[cfg(target_os = "linux")]
fn allow_huge_pages(is_allowed: bool) -> bool {
    const UNUSED: libc::c_ulong = 0;
    // SAFETY: both calls take only numbers. A kernel that refuses them leaves things as they were.
    unsafe {
        let was_allowed = libc::prctl(libc::PR_GET_THP_DISABLE, UNUSED, UNUSED, UNUSED, UNUSED) == 0;
        libc::prctl(libc::PR_SET_THP_DISABLE, libc::c_ulong::from(!is_allowed), UNUSED, UNUSED, UNUSED);
        was_allowed
    }
}

#[cfg(not(target_os = "linux"))]
fn allow_huge_pages(_: bool) -> bool {
    false
}
