//! Turns the errors of disks, object stores and Lance into messages with a remedy.
//!
//! Lance and the S3 client hand some causes on as text alone. This is the only file that looks at such text, and it
//! gives the others enums and flags.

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

/// The error for a failed operation on a path, with a remedy where the cause is a known one.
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

/// The ways in which Lance fails to read rows that it can read in smaller batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadFault {
    /// The rows span pages that differ in whether a variable is ever absent.
    UnevenPages,
    /// The rows have 2 GiB of text in one field.
    TooMuchText,
}

impl ReadFault {
    /// Which of them an error is, if any.
    pub fn of(error: &lance_core::Error) -> Option<Self> {
        let message = error.to_string();
        if message.contains("Incorrect number of nulls for StructArray") {
            Some(Self::UnevenPages)
        } else if message.contains("Offset overflow") {
            Some(Self::TooMuchText)
        } else {
            None
        }
    }
}

/// Whether a request has failed while its reply's body arrived, which the client does not try again.
pub fn is_cut_short(error: &object_store::Error) -> bool {
    matches!(error, object_store::Error::Generic { .. }) && error.to_string().contains("body")
}
