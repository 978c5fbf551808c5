//! Turns what a reply says about a file's state into a fingerprint, and a fingerprint into a conditional request.
//!
//! A time is only as fine as it is written. A file that is fetched in the minute that its folder page shows may be
//! written again in that minute, and the page would stay the same. So such a time is not remembered.

use reqwest::header::{self, HeaderMap, HeaderValue};

use super::client::Reply;
use crate::sources::Fingerprint;

const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// The validators of one reply. Times are in seconds since 1970.
pub struct Stamp {
    etag: Option<String>,
    modified: Option<i64>,
    /// By the server's clock.
    now: i64,
}

/// The seconds since 1970 of a date in a header.
pub fn seconds_of(date: &str) -> Option<i64> {
    Some(chrono::DateTime::parse_from_rfc2822(date).ok()?.timestamp())
}

/// The headers that ask for a file only if it is no longer this.
pub fn unless_still(earlier: &Fingerprint) -> HeaderMap {
    let (name, value) = match earlier.servers_etag() {
        Some(etag) => (header::IF_NONE_MATCH, etag.to_string()),
        None => {
            let time = chrono::DateTime::from_timestamp_nanos(earlier.modified);
            (header::IF_MODIFIED_SINCE, time.format("%a, %d %b %Y %H:%M:%S GMT").to_string())
        }
    };
    HeaderValue::try_from(value).into_iter().map(|value| (name.clone(), value)).collect()
}

impl Stamp {
    pub fn of(reply: &Reply) -> Self {
        Self {
            etag: reply.header(header::ETAG).filter(|etag| !etag.is_empty()).map(String::from),
            modified: reply.header(header::LAST_MODIFIED).and_then(seconds_of),
            now: reply.header(header::DATE).and_then(seconds_of).unwrap_or_else(|| chrono::Utc::now().timestamp()),
        }
    }

    /// The fingerprint of a file that has been fetched. `listed` is the version that its listing gave.
    pub fn fingerprint(&self, size: u64, listed: Option<&str>) -> Fingerprint {
        let etag = match listed.filter(|version| self.bears_out(version)) {
            Some(version) => Some(version.into()),
            None if self.is_reliable() => self.etag.as_deref().map(Box::from),
            None => Some(Fingerprint::unrepeatable_version()),
        };
        let modified = self.modified.unwrap_or(0).saturating_mul(NANOS_PER_SECOND);
        Fingerprint { size: Some(size), modified, etag }
    }

    /// The fingerprint of a file in a Zarr store, which must be the same at each look. `None` without a validator.
    pub fn of_member(&self, size: u64) -> Option<Fingerprint> {
        let modified = self.modified.unwrap_or(0).saturating_mul(NANOS_PER_SECOND);
        let fingerprint = Fingerprint { size: Some(size), modified, etag: self.etag.as_deref().map(Box::from) };
        (self.etag.is_some() || self.modified.is_some()).then_some(fingerprint)
    }

    /// The fingerprint of a file that the server has found unchanged.
    pub fn confirmed(self, earlier: &Fingerprint, listed: Option<&str>) -> Fingerprint {
        let stamp = Self { modified: Some(earlier.modified / NANOS_PER_SECOND), ..self };
        let version = listed.filter(|version| stamp.bears_out(version)).map(Box::from);
        Fingerprint { etag: version.or_else(|| earlier.etag.clone()), ..earlier.clone() }
    }

    /// Whether a reply with this many bytes is for the same content, as from a server that ignores conditions.
    pub fn shows(&self, earlier: &Fingerprint, length: Option<u64>) -> bool {
        length.is_some_and(|length| self.fingerprint(length, None).matches(earlier))
    }

    /// Whether a later change would show in the validators.
    fn is_reliable(&self) -> bool {
        match (&self.etag, self.modified) {
            // nginx makes its ETag of the second and the size.
            (Some(etag), Some(modified)) => modified != self.now || !etag.contains(&format!("{modified:x}")),
            (None, Some(modified)) => modified != self.now,
            (etag, None) => etag.is_some(),
        }
    }

    /// The ETag with which the rest of this very content can be asked for.
    pub fn strong_etag(&self) -> Option<&str> {
        self.etag.as_deref().filter(|etag| etag.starts_with('"') && self.is_reliable())
    }

    fn bears_out(&self, version: &str) -> bool {
        match Fingerprint::seconds_of_doubt(version).zip(self.modified) {
            Some((step, modified)) => modified.div_euclid(step) != self.now.div_euclid(step),
            None => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn etag_of(etag: Option<&str>, modified: Option<i64>, now: i64, listed: Option<&str>) -> String {
        let etag = Stamp { etag: etag.map(String::from), modified, now }.fingerprint(1, listed).etag;
        etag.map_or("the time".into(), |etag| etag.split(' ').next().unwrap().into())
    }

    #[test]
    fn a_time_is_trusted_only_once_it_has_passed() {
        let by_minute = Fingerprint::version_in_listing("01-Jan-1970 00:10", "5");
        let by_second = Fingerprint::version_in_listing("1970-01-01T00:10:10Z", "5");
        let in_index = Fingerprint::version_in_index("7");
        assert_eq!(etag_of(Some("e"), Some(610), 659, Some(&by_minute)), "e");
        assert_eq!(etag_of(Some("e"), Some(610), 660, Some(&by_minute)), "listed");
        assert_eq!(etag_of(None, Some(610), 611, Some(&by_second)), "listed");
        assert_eq!(etag_of(None, Some(610), 610, Some(&by_second)), "fetched");
        assert_eq!(etag_of(None, Some(610), 610, Some(&in_index)), "version");
        assert_eq!(etag_of(None, Some(610), 611, None), "the time");
        assert_eq!(etag_of(Some("262-1"), Some(0x262), 0x262, None), "fetched");
        assert_eq!(etag_of(Some("hash"), Some(610), 610, None), "hash");
        assert_eq!(etag_of(None, None, 610, None), "fetched");
    }
}
