//! Sends requests. It follows redirects itself, to decide anew at each step which credentials go along.

use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{self, HeaderMap, HeaderName};
use reqwest::{Method, Response, StatusCode};
use url::Url;

use super::address::{Target, shown};
use super::credentials::Credentials;
use super::fault::Fault;
use super::options::Options;
use super::patience::Patience;
use super::stamp::seconds_of;
use crate::error::{Error, Result};

const USER_AGENT: &str = concat!("ndkeep/", env!("CARGO_PKG_VERSION"));
const MAX_REDIRECTS: usize = 10;

/// The connections of one process.
pub struct Client {
    http: reqwest::Client,
    pub options: Options,
    pub credentials: Credentials,
    patience: Patience,
}

/// A reply that is no error, and whose body is still to come.
pub struct Reply {
    response: Response,
    timeout: Duration,
}

impl Client {
    /// `root` is the recipe's, if it is on the web.
    pub fn new(options: Options, root: Option<&str>) -> Result<Self> {
        let builder = reqwest::Client::builder().user_agent(USER_AGENT).redirect(reqwest::redirect::Policy::none());
        // HTTP/2 would put all downloads into one connection, where a file that waits for room holds up the others.
        let http = builder.http1_only().no_gzip().build().map_err(|error| {
            Error::stopped(format!("no connection to the web can be made: {}", Fault::cause_of(error)))
                .hint("check SSL_CERT_FILE and the proxy variables, or install the system's certificates")
        })?;
        Ok(Self { http, credentials: Credentials::new(&options, root)?, options, patience: Patience::default() })
    }

    /// Repeats an attempt for as long as that may help. An attempt is a request and the reading of its reply.
    pub async fn persist<T>(
        &self,
        target: &Target,
        attempt: impl AsyncFnMut() -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.patience.persist(&self.options, target, attempt).await
    }

    /// Makes one request, and those that it is redirected to.
    pub async fn send(&self, method: Method, target: &Target, headers: HeaderMap) -> Result<Reply, Fault> {
        let timeout = self.options.timeout;
        let mut url = target.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let request = self.http.request(method.clone(), url.clone()).header(header::ACCEPT_ENCODING, "identity");
            let request = self.credentials.add_to(request, &url, target).headers(headers.clone());
            let reply = Reply { response: in_time(timeout, request.send()).await?, timeout };
            match (reply.status().as_u16(), reply.header(header::LOCATION)) {
                (200 | 203 | 206 | 304, _) => return Ok(reply),
                (301 | 302 | 303 | 307 | 308, Some(next)) => url = self.redirected(&url, next)?,
                _ => {
                    let fault = self.refusal(&reply, target);
                    reply.discard().await;
                    return Err(fault);
                }
            }
            reply.discard().await;
        }
        Err(Fault::lasting(
            format!("it is redirected more than {MAX_REDIRECTS} times, in the end to {}", shown(&url)),
            "check the address; a login that needs cookies is not supported, so put a token in `headers`",
        ))
    }

    fn redirected(&self, from: &Url, location: &str) -> Result<Url, Fault> {
        let next = from.join(location).ok().filter(|next| matches!(next.scheme(), "http" | "https"));
        let next = next.ok_or_else(|| Fault::lasting("it is redirected to no web address", "check the address"))?;
        if from.scheme() == "https" && next.scheme() == "http" && !self.options.allow_http {
            let message = format!("it is redirected to {}, which has no TLS", shown(&next));
            return Err(Fault::lasting(message, "set `allow_http: true` in `storage_options` to go there"));
        }
        Ok(next)
    }

    fn refusal(&self, reply: &Reply, target: &Target) -> Fault {
        let mut fault = Fault::of_status(reply.status(), reply.retry_after());
        if reply.url().origin() != target.url.origin() {
            fault.message += &format!(" after a redirect to {}", reply.url().origin().ascii_serialization());
        }
        if reply.status() == StatusCode::UNAUTHORIZED && self.credentials.are_withheld_from(reply.url(), target) {
            fault.hint = "the login in .netrc is not sent without TLS: use https://, or set `allow_http: true`".into();
        }
        fault
    }
}

async fn in_time<T>(limit: Duration, work: impl Future<Output = reqwest::Result<T>>) -> Result<T, Fault> {
    let silent = |_| Fault::passing(format!("the server was silent for {}", humantime::format_duration(limit)));
    tokio::time::timeout(limit, work).await.map_err(silent)?.map_err(Fault::of_connection)
}

impl Reply {
    pub fn status(&self) -> StatusCode {
        self.response.status()
    }

    /// Where the redirects have led.
    pub fn url(&self) -> &Url {
        self.response.url()
    }

    pub fn header(&self, name: HeaderName) -> Option<&str> {
        str::from_utf8(self.response.headers().get(name)?.as_bytes()).ok().map(str::trim)
    }

    /// The bytes of its body, if it says.
    pub fn length(&self) -> Option<u64> {
        self.header(header::CONTENT_LENGTH)?.parse().ok()
    }

    /// Whether its body ends only with the connection, so that a cut does not show.
    pub fn is_open_ended(&self) -> bool {
        self.length().is_none() && self.header(header::TRANSFER_ENCODING).is_none()
    }

    /// Whether it calls itself a page for a browser.
    pub fn is_labelled_html(&self) -> bool {
        self.header(header::CONTENT_TYPE).is_some_and(|kind| kind.to_lowercase().contains("html"))
    }

    /// Where in the file its body starts, and the size of the file if it says.
    pub fn extent(&self) -> Result<(u64, Option<u64>), Fault> {
        if self.status() != StatusCode::PARTIAL_CONTENT {
            return Ok((0, self.length()));
        }
        let extent = || {
            let (range, size) = self.header(header::CONTENT_RANGE)?.strip_prefix("bytes ")?.split_once('/')?;
            Some((range.split_once('-')?.0.parse().ok()?, size.parse().ok()))
        };
        extent().ok_or_else(|| Fault::passing("the server sends a part of it, and does not say which"))
    }

    /// The next bytes of its body. A body that ends before its length, or its last chunk, is a fault.
    pub async fn next_bytes(&mut self) -> Result<Option<Bytes>, Fault> {
        in_time(self.timeout, self.response.chunk()).await
    }

    /// All of its body.
    pub async fn whole(mut self, max_bytes: u64) -> Result<Vec<u8>, Fault> {
        let mut body = Vec::new();
        while let Some(bytes) = self.next_bytes().await? {
            body.extend(bytes);
            if self.length().unwrap_or(body.len() as u64) > max_bytes {
                let message = format!("it is larger than {}", bytesize::ByteSize(max_bytes));
                return Err(Fault::lasting(message, "check the address, or list the files with an `index`"));
            }
        }
        Ok(body)
    }

    /// Reads a short body to its end, so that the connection can be used again.
    pub async fn discard(self) {
        let _ = tokio::time::timeout(Duration::from_secs(1), self.whole(64 << 10)).await;
    }

    fn retry_after(&self) -> Option<Duration> {
        let text = self.header(header::RETRY_AFTER)?;
        // A date is taken by the server's own clock.
        let now = || self.header(header::DATE).and_then(seconds_of).unwrap_or_else(|| chrono::Utc::now().timestamp());
        let seconds = text.parse().ok().or_else(|| u64::try_from(seconds_of(text)? - now()).ok())?;
        Some(Duration::from_secs(seconds))
    }
}
