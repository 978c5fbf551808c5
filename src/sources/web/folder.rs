//! Reads what one folder has. Whatever is not surely a whole listing of that very folder is a fault.

use ndkeep_decode::failure::Failure;
use reqwest::Method;
use reqwest::header::HeaderMap;
use url::Url;

use super::address::{self, Target, shown};
use super::client::Client;
use super::fault::{Fault, FaultKind};
use super::{catalog, page};
use crate::sources::{Fingerprint, SourceFile};

/// nginx's page for a million files has half of this.
const MAX_PAGE_BYTES: u64 = 256 << 20;

/// Something that a folder's listing links to.
#[derive(Clone)]
pub struct Entry {
    /// From the folder, with nothing escaped. Empty for a further catalog of the same folder.
    pub path: String,
    pub is_folder: bool,
    /// The URL of a file, or of a folder's listing, where the path does not give it.
    pub link: Option<String>,
    /// A file's time and size as they are shown, or why it cannot be fetched.
    pub version: Result<Option<Box<str>>, Box<Failure>>,
}

impl Entry {
    /// The file, under the path that its rows get.
    pub fn into_file(self, stored_path: &str) -> SourceFile {
        let fingerprint = self.version.map(Fingerprint::unmeasured).map_err(|failure| *failure);
        SourceFile::new(stored_path, false, fingerprint).at(self.link)
    }
}

/// The entries of the folder at a location, sorted by path. `link` is its listing's URL, if that is known.
///
/// After a redirect, the last `sure_names` names of the folder must be the same.
pub async fn read(client: &Client, location: &str, link: Option<&str>, sure_names: usize) -> Result<Vec<Entry>, Fault> {
    if link.is_some() {
        return read_at(client, &Target::new(location, link)?, sure_names).await;
    }
    let mut names = ["", catalog::FILE_NAME];
    if catalog::is_likely_at(location) {
        names.reverse();
    }
    let attempt = async |name| read_at(client, &Target::new(&format!("{location}/{name}"), None)?, sure_names).await;
    match attempt(names[0]).await {
        Err(first) if matches!(first.kind, FaultKind::Missing | FaultKind::Lasting) => {
            // A folder is missing only if both are.
            attempt(names[1]).await.map_err(|second| if first.kind == FaultKind::Missing { second } else { first })
        }
        outcome => outcome,
    }
}

async fn read_at(client: &Client, target: &Target, sure_names: usize) -> Result<Vec<Entry>, Fault> {
    let attempt = async || {
        let reply = client.send(Method::GET, target, HeaderMap::new()).await?;
        let url = reply.url().clone();
        refuse_other_folder(&target.url, &url, sure_names)?;
        let body = reply.whole(MAX_PAGE_BYTES).await?;
        let text = String::from_utf8_lossy(&body);
        if catalog::is_catalog(&text) { catalog::entries(&text, &url) } else { page::entries(&text, &url) }
    };
    let mut entries = client.persist(target, attempt).await?;
    // Where a page links a file twice, as from an icon, the link with the time and the size stays.
    let has_version = |entry: &Entry| matches!(entry.version, Ok(Some(_)));
    entries.sort_by(|left, right| (&left.path, !has_version(left)).cmp(&(&right.path, !has_version(right))));
    entries.dedup_by(|left, right| {
        (&left.path, left.is_folder, &left.link) == (&right.path, right.is_folder, &right.link)
    });
    Ok(entries)
}

/// Some servers send every error to their top page, which would make the folder's files seem gone.
fn refuse_other_folder(asked: &Url, given: &Url, sure_names: usize) -> Result<(), Fault> {
    let [asked_names, given_names] = [asked, given].map(|url| {
        let mut names = address::names(url);
        names.pop();
        names
    });
    let is_above = asked.origin() == given.origin()
        && given_names.len() < asked_names.len()
        && asked_names.starts_with(&given_names);
    if !is_above && given_names.ends_with(&asked_names[asked_names.len().saturating_sub(sure_names)..]) {
        return Ok(());
    }
    Err(Fault::lasting(
        format!("it is redirected to {}, which is another page, perhaps for a login or an error", shown(given)),
        "check the credentials; if the folder has moved, name its new address, or else `exclude` it",
    ))
}
