//! Tells local places from remote ones.

/// What a path or URI leads to. The two differ in how files are listed, locked and made to last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Medium {
    Disk,
    ObjectStore,
}

impl Medium {
    /// Goes by the spelling alone: a URI names an object store, and anything else is a path.
    pub fn of(location: &str) -> Self {
        if is_uri(location) { Self::ObjectStore } else { Self::Disk }
    }
}

/// Whether a location starts with a scheme, as in `s3://`.
pub fn is_uri(path: &str) -> bool {
    path.split_once("://")
        .is_some_and(|(scheme, _)| scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric() || c == '+'))
}
