//! The folder or URI that relative paths start from.

use crate::storage::{Medium, is_uri, split_uri};

/// An absolute folder or URI, from which paths are made absolute and to which they are made relative.
#[derive(Clone, Debug)]
pub struct Root(String);

impl Root {
    /// Takes an absolute path or a URI.
    pub fn new(location: &str) -> Self {
        Self(Self(String::new()).resolve(location))
    }

    /// The one spelling of this place, with its links resolved.
    pub fn canonical(&self) -> Self {
        let resolved = match self.medium() {
            Medium::Disk => std::fs::canonicalize(&self.0).ok(),
            Medium::ObjectStore | Medium::Web => None,
        };
        resolved.and_then(|path| path.to_str().map(Self::new)).unwrap_or_else(|| self.clone())
    }

    /// Whether the root is on a disk, in an object store or on the web.
    pub fn medium(&self) -> Medium {
        Medium::of(&self.0)
    }

    /// Where a stored path leads, without the cost of resolving it.
    pub fn medium_of(&self, path: &str) -> Medium {
        if path.starts_with('/') || is_uri(path) { Medium::of(path) } else { self.medium() }
    }

    /// The root as rows record it.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The absolute path or URI, without `.`, `..` or a final slash.
    pub fn resolve(&self, path: &str) -> String {
        let path = path.strip_prefix("file://").unwrap_or(path);
        let joined = if path.starts_with('/') || is_uri(path) { path.into() } else { format!("{}/{path}", self.0) };
        let (start, rest) = split_uri(&joined);
        let mut parts = Vec::new();
        for part in rest.split('/') {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop()),
                part => parts.push(part),
            }
        }
        if parts.is_empty() && !start.is_empty() { start.into() } else { format!("{start}/{}", parts.join("/")) }
    }

    /// Whether an absolute path or URI is below it.
    pub fn holds(&self, location: &str) -> bool {
        self.relative(location).len() < location.len()
    }

    /// Whether a URI starts as it does, up to the port.
    pub fn shares_server_with(&self, uri: &str) -> bool {
        split_uri(uri).0 == split_uri(&self.0).0
    }

    /// How an absolute path or URI is stored.
    pub fn relative<'a>(&self, location: &'a str) -> &'a str {
        location.strip_prefix(self.0.trim_end_matches('/')).and_then(|rest| rest.strip_prefix('/')).unwrap_or(location)
    }
}
