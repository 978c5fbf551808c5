//! Turns the errors of disks, object stores and Lance into messages with a remedy.

use std::sync::LazyLock;

use regex::Regex;

use crate::error::Error;

/// Lance hands most causes on as text. These are whole phrases, which a path does not hold by chance.
const REMEDIES: [(&[&str], &str); 3] = [
    (
        &["No space left on device", "Disk quota exceeded", "File too large (os error"],
        "free space on the table's disk, as a run with `--only cleanup` does, and run again; what was committed stays",
    ),
    (
        &["401 Unauthorized", "403 Forbidden", "AWS credentials", "lacked valid authentication credentials"],
        "check the credentials in `storage_options` or the environment, and their permissions",
    ),
    (
        &["Permission denied (os error", "Read-only file system"],
        "check that this user may read and write the table's folder",
    ),
];

/// Drops the places in source code that Lance puts into its messages.
pub fn without_code_places(message: &str) -> String {
    static PLACE: LazyLock<Regex> = LazyLock::new(|| {
        let plain = r"(location: )?[^\s(\x22]+\.rs:\d+:\d+";
        let spelled_out = r"(location: )?Location \{[^}]*\}";
        Regex::new(&format!(r"(,| at)? ({plain}|{spelled_out})")).expect("valid")
    });
    PLACE.replace_all(message, "").into_owned()
}

fn storage_error(error: impl ToString) -> Error {
    let error = Error::stopped(without_code_places(&error.to_string()));
    let remedy = REMEDIES.iter().find(|(phrases, _)| phrases.iter().any(|phrase| error.message.contains(phrase)));
    match remedy {
        Some((_, hint)) => error.hint(*hint),
        None => error,
    }
}

pub fn disk_error(path: &std::path::Path, error: std::io::Error) -> Error {
    storage_error(format!("{}: {error}", path.display()))
}

impl From<lance_core::Error> for Error {
    fn from(error: lance_core::Error) -> Self {
        storage_error(error)
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        storage_error(error)
    }
}
