//! A location on the web has each name as it is on the server's disk. A URL has it escaped.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::Regex;
use url::{Origin, Url};

use super::fault::Fault;
use crate::error::{Error, Result};
use crate::sources::local::printable;
use crate::sources::{Named, Root};
use crate::storage::{Medium, is_uri, split_uri};

/// `+` is escaped too, because some servers take it for a blank.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b',')
    .remove(b'=')
    .remove(b'@');

/// Where a request goes.
pub struct Target {
    pub url: Url,
    /// The server that the user has named. A link may have led away from it.
    pub home: Origin,
}

impl Target {
    /// For the file at a location. `link` is its URL, if the location does not give that.
    pub fn new(location: &str, link: Option<&str>) -> Result<Self, Fault> {
        let (server, path) = split_uri(location);
        let parse = |text: &str| Url::parse(text).map_err(|error| Fault::lasting(error, "check the address"));
        let own = parse(&format!("{server}{}", escape(path)))?;
        Ok(Self { home: own.origin(), url: link.map_or(Ok(own), parse)? })
    }
}

/// A path as it is in a URL.
pub fn escape(path: &str) -> String {
    utf8_percent_encode(path, ESCAPED).to_string()
}

/// A part of a URL as it is in a location.
pub fn unescape(part: &str) -> String {
    printable(OsStr::from_bytes(&percent_decode_str(part).collect::<Vec<u8>>()))
}

/// The names in a URL's path. That of a folder's page ends in an empty one.
pub fn names(url: &Url) -> Vec<String> {
    url.path_segments().into_iter().flatten().map(unescape).collect()
}

/// Whether escaping a URL's names gives its path again.
pub fn is_given_by_names(url: &Url) -> bool {
    let is_plain = |part| percent_decode_str(part).decode_utf8().is_ok_and(|name| !name.contains('/'));
    url.path_segments().into_iter().flatten().all(is_plain)
}

/// The names that lead from a page's folder down to a link. `None` if it leads anywhere else.
pub fn names_below(page: &Url, link: &Url) -> Option<Vec<String>> {
    let (mut folder, whole) = (names(page), names(link));
    folder.pop();
    let below = whole.strip_prefix(&folder[..]).filter(|_| link.origin() == page.origin() && link.query().is_none())?;
    let (last, before) = below.split_last()?;
    let is_name = |name: &String| !matches!(name.as_str(), "" | "." | "..") && !name.contains(['/', '\0']);
    (before.iter().all(is_name) && (last.is_empty() || is_name(last))).then(|| below.to_vec())
}

/// A URL without what may be a credential.
pub fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// Where the query of a glob or a relative path starts. There, `?` is a wildcard or a part of a name, unless a name and
/// `=` follow it.
pub fn query_start(text: &str) -> Option<usize> {
    static QUERY: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\?[^/?=*]+=").expect("valid"));
    QUERY.find(text).map(|query| query.start())
}

/// The whole URL, if a relative path has a query and starts from a root on the web.
pub fn relative_with_query(text: &str, root: &Root) -> Option<String> {
    let is_relative = root.medium() == Medium::Web && !text.starts_with('/') && !is_uri(text);
    let (server, folder) = split_uri(root.as_str());
    (is_relative && query_start(text).is_some()).then(|| format!("{server}{}/{text}", escape(folder)))
}

/// Takes a URL as people write it: with escapes, or with the names as they are.
pub fn parse(text: &str) -> Result<Named> {
    // A data file has no fragments, so `#` is part of a name.
    let mut url = Url::parse(&text.replace('#', "%23")).map_err(|error| {
        Error::usage(format!("{} is not a URL: {error}", text.split('?').next().unwrap_or_default()))
            .hint("write it like https://data.example.org/argo")
    })?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Error::usage("a URI must not hold credentials").hint("put them in `storage_options` or ~/.netrc"));
    }
    if url.query() == Some("") {
        url.set_query(None);
    }
    let location = Root::new(&format!("{}{}", url.origin().ascii_serialization(), unescape(url.path())));
    let link = (url.query().is_some() || !is_given_by_names(&url)).then(|| url.into());
    Ok(Named { location: location.as_str().into(), link, version: None })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_url_gives_one_location_and_one_request() {
        for typed in ["https://Host:443/a b/x+1#2%.nc", "HTTPS://host/a%20b/./x%2B1%232%25.nc"] {
            let named = parse(typed).unwrap();
            assert_eq!((named.location.as_str(), &named.link), ("https://host/a b/x+1#2%.nc", &None));
            let target = Target::new(&named.location, None).ok().unwrap();
            assert_eq!(target.url.as_str(), "https://host/a%20b/x%2B1%232%25.nc");
        }
    }

    #[test]
    fn only_a_link_below_its_page_counts() {
        let page = Url::parse("http://host/data/in/").unwrap();
        let below = |href| names_below(&page, &page.join(href).unwrap()).map(|names| names.join("|"));
        assert_eq!(below("a%20b.nc").as_deref(), Some("a b.nc"));
        assert_eq!(below("/data/in/x/").as_deref(), Some("x|"));
        for href in ["../", "%2e%2e/a.nc", "..%2fa.nc", "/data/inner/a.nc", "//host:81/data/in/a.nc", "?C=N", "x//a"] {
            assert_eq!(below(href), None, "{href}");
        }
    }
}
