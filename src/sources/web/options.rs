//! The `storage_options` that concern web servers.

use std::time::Duration;

use ndkeep_decode::secrets::HEADER_PREFIX;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use crate::error::{Error, Result};
use crate::recipe::quantities;
use crate::storage::StorageOptions;

const MAX_CONNECTIONS: u64 = 256;

/// The options with their defaults. Any others are for object stores.
pub struct Options {
    pub connections: usize,
    pub headers: HeaderMap,
    pub allow_http: bool,
    /// For how long a server may be silent.
    pub timeout: Duration,
    pub max_retries: u64,
    /// After how long a request that keeps failing is not repeated any more.
    pub retry_timeout: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            connections: 8,
            headers: HeaderMap::new(),
            allow_http: false,
            timeout: Duration::from_secs(30),
            max_retries: 8,
            retry_timeout: Duration::from_secs(180),
        }
    }
}

impl Options {
    pub fn parse(all: &StorageOptions) -> Result<Self> {
        let mut options = Self::default();
        for (name, value) in all {
            options.set(name, value).map_err(|error| error.context(format_args!("`storage_options`: `{name}`")))?;
        }
        Ok(options)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        match name.to_lowercase().as_str() {
            "connections" => match quantities::positive(value)? {
                count @ ..=MAX_CONNECTIONS => self.connections = count as usize,
                _ => return Err(Error::usage(format!("the most is {MAX_CONNECTIONS}")).hint("public servers like 8")),
            },
            // The S3 client takes these spellings too.
            "allow_http" => self.allow_http = ["true", "1", "on", "yes", "y"].contains(&&*value.trim().to_lowercase()),
            "timeout" => self.timeout = quantities::duration(value)?,
            "client_max_retries" => self.max_retries = quantities::count(value)?,
            "client_retry_timeout" => self.retry_timeout = Duration::from_secs(quantities::count(value)?),
            other => {
                if let Some(header) = other.strip_prefix(HEADER_PREFIX) {
                    self.add_header(header, value)?;
                }
            }
        }
        Ok(())
    }

    fn add_header(&mut self, name: &str, value: &str) -> Result<()> {
        let name = HeaderName::try_from(name.trim())
            .map_err(|_| Error::usage("this is not a header's name").hint("write {Authorization: \"Bearer ...\"}"))?;
        // A secret that comes from a file often ends in a line break.
        let mut value = HeaderValue::try_from(value.trim())
            .map_err(|_| Error::usage("a header cannot hold a line break or a control character").hint("remove it"))?;
        value.set_sensitive(true);
        self.headers.insert(name, value);
        Ok(())
    }
}

/// Refuses a wrong value of an option that only web servers have.
pub fn check(name: &str, value: &str) -> Result<()> {
    let is_for_the_web = name.eq_ignore_ascii_case("connections") || name.starts_with(HEADER_PREFIX);
    if is_for_the_web { Options::default().set(name, value) } else { Ok(()) }
}

/// The options for a worker that reads one store.
pub fn for_worker(all: &StorageOptions, connections: usize, with_headers: bool) -> StorageOptions {
    let mut options = all.clone();
    options.retain(|name, _| !name.eq_ignore_ascii_case("connections"));
    options.retain(|name, _| with_headers || !name.starts_with(HEADER_PREFIX));
    options.insert("connections".into(), connections.to_string());
    options
}
