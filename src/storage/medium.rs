//! Tells local places from remote ones.

use crate::error::Error;

/// What a path or URI leads to. They differ in how files are listed, locked and made to last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Medium {
    Disk,
    ObjectStore,
    Web,
}

impl Medium {
    /// Goes by the spelling alone: a URI that is no web address names an object store, and anything else is a path.
    pub fn of(location: &str) -> Self {
        let starts_with = |start: &str| location.get(..start.len()).is_some_and(|any| any.eq_ignore_ascii_case(start));
        if starts_with("https://") || starts_with("http://") {
            Self::Web
        } else if is_uri(location) {
            Self::ObjectStore
        } else {
            Self::Disk
        }
    }
}

/// The error for a table or an export at a web address.
pub fn only_sources_on_the_web() -> Error {
    Error::usage("only source files can be at a web address")
        .hint("use a path or an s3:// URI; an S3 server's address goes into `aws_endpoint`")
}

/// Whether a location starts with a scheme, as in `s3://`.
pub fn is_uri(path: &str) -> bool {
    path.split_once("://")
        .is_some_and(|(scheme, _)| scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric() || c == '+'))
}

/// Divides a URI into its bucket or server, with the scheme in front, and its path. A plain path has only the second.
pub fn split_uri(location: &str) -> (&str, &str) {
    let authority = location.find("://").filter(|_| is_uri(location)).map_or(0, |end| end + 3);
    location.split_at(location[authority..].find('/').map_or(location.len(), |slash| authority + slash))
}
