//! Keeps panics off the terminal. Those that Lance raises on a damaged file are caught and become errors, and any
//! other is told once, without a place in the source code. `NDKEEP_BACKTRACE=1` brings Rust's own output back.

use std::sync::Mutex;

use ndkeep::error::Error;
use ndkeep::storage::without_code_places;

static FIRST_MESSAGE: Mutex<Option<String>> = Mutex::new(None);

pub fn silence() {
    if std::env::var_os("NDKEEP_BACKTRACE").is_some_and(|value| value != "0") {
        return;
    }
    std::panic::set_hook(Box::new(|panic| {
        if let Ok(mut first) = FIRST_MESSAGE.lock() {
            first.get_or_insert_with(|| panic.payload_as_str().unwrap_or_default().into());
        }
    }));
}

/// The error for a panic that nothing has caught.
pub fn as_error() -> Error {
    let message = FIRST_MESSAGE.lock().ok().and_then(|first| first.clone()).unwrap_or_default();
    Error::stopped(format!("an internal check failed: {}", without_code_places(&message)))
        .hint("`ndkeep verify` says whether the table is damaged; if it is not, this is a bug in ndkeep")
}
