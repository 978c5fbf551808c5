//! A file that is asked for by name, and not found by a pattern.

use super::Root;
use super::web::address;
use crate::error::Result;
use crate::storage::Medium;

/// One file, as a user, a list, an index or a row names it.
#[derive(Clone)]
pub struct Named {
    /// The absolute path or URI. A URL has no query and no escapes here, so this may be stored and shown.
    pub location: String,
    /// The URL as it was written, if that has more to it. It may be a credential.
    pub(super) link: Option<String>,
    /// A text that changes when the file does.
    pub(super) version: Option<Box<str>>,
}

impl Named {
    /// Takes a path or URI as people write it. A relative one starts from `folder`.
    pub fn typed(text: &str, folder: &Root) -> Result<Self> {
        match Medium::of(text) {
            Medium::Web => address::parse(text),
            Medium::Disk | Medium::ObjectStore => match address::relative_with_query(text, folder) {
                Some(url) => address::parse(&url),
                None => Ok(Self::stored(text, folder)),
            },
        }
    }

    /// Takes a path as rows have it.
    pub fn stored(path: &str, root: &Root) -> Self {
        Self { location: root.resolve(path), link: None, version: None }
    }

    /// Whether it is a URL with a query, as a signed one is.
    pub fn has_query(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.contains('?'))
    }
}

/// Whether a name alone says that it is a Zarr store's.
pub fn is_store_name(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, extension)| extension.eq_ignore_ascii_case("zarr"))
}
