//! Decides which server gets which credentials.

use std::sync::OnceLock;

use netrc::Netrc;
use reqwest::RequestBuilder;
use reqwest::header::{AUTHORIZATION, HeaderMap};
use url::{Origin, Url};

use super::address::Target;
use super::options::Options;
use crate::error::{Error, Result};
use crate::storage::split_uri;

/// The recipe's `headers`, and the user's `.netrc`.
pub struct Credentials {
    headers: HeaderMap,
    /// The server that the headers and a `default` login are for, as in `https://host:8443`.
    owner: OnceLock<String>,
    /// Whether that is the root's. Otherwise it is the first that was named, and with headers the only one.
    is_owner_the_root: bool,
    netrc: Netrc,
    allow_http: bool,
}

impl Credentials {
    /// `root` is the recipe's, if it is on the web.
    pub fn new(options: &Options, root: Option<&str>) -> Result<Self> {
        let owner = root.map_or_else(OnceLock::new, |root| split_uri(root).0.to_owned().into());
        let Options { headers, allow_http, .. } = options;
        let (headers, is_owner_the_root) = (headers.clone(), root.is_some());
        Ok(Self { headers, owner, is_owner_the_root, netrc: read_netrc()?, allow_http: *allow_http })
    }

    /// Takes note of a location that the user has named, unless it is unclear or unsafe to send it the headers.
    pub fn admit(&self, location: &str) -> Result<()> {
        let server = split_uri(location).0;
        let owner = self.owner.get_or_init(|| server.into());
        if self.headers.is_empty() {
            return Ok(());
        }
        if owner != server && !self.is_owner_the_root {
            return Err(Error::stopped(format!("nothing says whether `headers` are for {owner} or for {server}"))
                .hint("set `root` to an address on the server that is to get them"));
        }
        if owner == server && !self.allow_http && server.starts_with("http:") {
            return Err(Error::stopped(format!("`headers` would go to {server} without TLS"))
                .hint("use https://, or set `allow_http: true` in `storage_options`"));
        }
        Ok(())
    }

    /// Whether a location is on the server that the headers and a `default` login are for.
    pub fn is_at_owner(&self, location: &str) -> bool {
        self.owner.get().is_some_and(|owner| owner == split_uri(location).0)
    }

    /// Adds what may go to this URL, to which a request for `target` has led.
    pub fn add_to(&self, mut request: RequestBuilder, url: &Url, target: &Target) -> RequestBuilder {
        if url.scheme() != "https" && !self.allow_http {
            return request;
        }
        let has_headers = !self.headers.is_empty() && self.is_at_owner(&url.origin().ascii_serialization());
        if has_headers {
            request = request.headers(self.headers.clone());
        }
        match self.login_for(url, &target.home).filter(|_| !(has_headers && self.headers.contains_key(AUTHORIZATION))) {
            Some(login) => request.basic_auth(&login.login, Some(&login.password)),
            None => request,
        }
    }

    /// Whether a login was held back from this URL for lack of TLS.
    pub fn are_withheld_from(&self, url: &Url, target: &Target) -> bool {
        url.scheme() != "https" && !self.allow_http && self.login_for(url, &target.home).is_some()
    }

    fn login_for(&self, url: &Url, home: &Origin) -> Option<&netrc::Authenticator> {
        let host = url.host_str()?;
        let own_entry = self.netrc.hosts.iter().find(|(machine, _)| machine.eq_ignore_ascii_case(host));
        let own_entry = own_entry.map(|(_, login)| login);
        if url.origin() == *home {
            // A list on the web may name any server.
            let is_owner = self.is_at_owner(&home.ascii_serialization());
            return own_entry.or(self.netrc.hosts.get("default").filter(|_| is_owner));
        }
        // An entry names no port, and another port may be another's service. The usual one for TLS is not.
        own_entry.filter(|_| url.scheme() == "https" && url.port().is_none())
    }
}

fn read_netrc() -> Result<Netrc> {
    let Some(path) = Netrc::get_file() else { return Ok(Netrc::default()) };
    let text = crate::sources::file_list::read_text(&path, 1 << 20)?;
    // The parser's message quotes the word at fault, which may be a part of a password.
    let netrc: Netrc = text.parse().map_err(|_| {
        Error::stopped(format!("{} is not a valid netrc file", path.display()))
            .hint("write `machine HOST login USER password PASSWORD`, with double quotes around blanks")
    })?;
    let name = "password".to_owned();
    ndkeep_decode::secrets::register(netrc.hosts.values().map(|login| (&name, &login.password)));
    Ok(netrc)
}
