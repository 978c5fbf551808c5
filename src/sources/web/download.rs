//! Fetches one file, or a part of one.

use std::ops::Range;

use bytes::Bytes;
use reqwest::header::{self, HeaderMap, HeaderValue};
use reqwest::{Method, StatusCode};

use super::address::{Target, shown};
use super::client::{Client, Reply};
use super::fault::{Fault, FaultKind, LOGIN_HINT};
use super::stamp::{self, Stamp};
use crate::sources::fetching::Draft;
use crate::sources::site::{Fetched, Wanted};
use crate::sources::{Fingerprint, Unavailable};

/// Enough of a body's start to tell a page from data.
const HEAD_BYTES: usize = 256;

/// Writes a whole file into a draft.
pub async fn fetch(client: &Client, wanted: &Wanted<'_>, draft: &mut Draft<'_>) -> Result<Fetched, Unavailable> {
    let target = &Target::new(&wanted.location, wanted.link)?;
    let mut download = Download { client, target, wanted, draft, begun: None };
    let attempt = async || match download.attempt().await {
        Ok(fetched) => Ok(Ok(fetched)),
        Err(Mishap::Here(unavailable)) => Ok(Err(unavailable)),
        Err(Mishap::There(fault)) => Err(fault),
    };
    client.persist(target, attempt).await?
}

/// Asks for a file, and takes only the head of the reply. Not every server answers `HEAD`.
pub async fn touch(client: &Client, location: &str, link: Option<&str>) -> Result<(), Fault> {
    let target = &Target::new(location, link)?;
    client.persist(target, async || client.send(Method::GET, target, HeaderMap::new()).await.map(drop)).await
}

/// Reads a range of a file, also from a server that always sends all of it.
pub async fn range(client: &Client, target: &Target, range: Range<u64>) -> Result<Bytes, Fault> {
    if range.is_empty() {
        return Ok(Bytes::new());
    }
    let headers = HeaderMap::from_iter([(header::RANGE, ascii(format!("bytes={}-{}", range.start, range.end - 1)))]);
    let attempt = async || {
        let mut reply = client.send(Method::GET, target, headers.clone()).await?;
        let (mut at, _) = reply.extent()?;
        if at > range.start {
            return Err(wrong_part());
        }
        let mut wanted = Vec::new();
        while at < range.end {
            let Some(bytes) = reply.next_bytes().await? else { return Err(Fault::passing("the reply was cut short")) };
            if at == 0 {
                refuse_page(&bytes, &reply, target)?;
            }
            let within = |offset: u64| offset.saturating_sub(at).min(bytes.len() as u64) as usize;
            wanted.extend(&bytes[within(range.start)..within(range.end)]);
            at += bytes.len() as u64;
        }
        Ok(wanted.into())
    };
    client.persist(target, attempt).await
}

/// A server that wants a login, or has a fault, often sends a page for people in place of any file.
pub fn refuse_page(head: &[u8], reply: &Reply, target: &Target) -> Result<(), Fault> {
    let head = &head[..head.len().min(HEAD_BYTES)];
    let start = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start().to_ascii_lowercase();
    let is_page = start.starts_with(b"<!doctype html") || start.starts_with(b"<html");
    if is_page || start.starts_with(b"<") && reply.is_labelled_html() && !start.contains(&0) {
        return Err(page_for_file(reply, target));
    }
    Ok(())
}

fn page_for_file(reply: &Reply, target: &Target) -> Fault {
    let from = if *reply.url() == target.url { String::new() } else { format!(" from {}", shown(reply.url())) };
    Fault::lasting(format!("the server sends an HTML page{from}, probably for a login or an error"), LOGIN_HINT)
}

fn wrong_part() -> Fault {
    Fault::passing("the server sends another part of it than was asked for")
}

fn ascii(text: String) -> HeaderValue {
    HeaderValue::try_from(text).expect("digits, or text from a header")
}

/// What ends an attempt. Only what has happened at the server may be worth another.
enum Mishap {
    There(Fault),
    Here(Unavailable),
}

impl From<Fault> for Mishap {
    fn from(fault: Fault) -> Self {
        Self::There(fault)
    }
}

struct Download<'a, 'b> {
    client: &'a Client,
    target: &'a Target,
    wanted: &'a Wanted<'a>,
    draft: &'a mut Draft<'b>,
    /// The stamp and the size of the content that the draft has the start of, if the rest can be asked for.
    begun: Option<(Stamp, u64)>,
}

impl Download<'_, '_> {
    async fn attempt(&mut self) -> Result<Fetched, Mishap> {
        let version = self.wanted.listed.etag.as_deref();
        let sent = self.client.send(Method::GET, self.target, self.headers()).await;
        let mut reply = sent.map_err(|fault| self.without_resuming(fault))?;
        let stamp = Stamp::of(&reply);
        let (start, size) = reply.extent()?;
        let is_unmodified = reply.status() == StatusCode::NOT_MODIFIED;
        match self.wanted.earlier {
            Some(earlier) if is_unmodified || stamp.shows(earlier, size) => {
                return Ok(Fetched::AsBefore(stamp.confirmed(earlier, version)));
            }
            None if is_unmodified => return Err(Fault::of_status(reply.status(), None).into()),
            _ => {}
        }

        let continues = |(begun, whole): (Stamp, u64)| {
            start == self.draft.written() && size == Some(whole) && begun.strong_etag() == stamp.strong_etag()
        };
        if !self.begun.take().is_some_and(continues) {
            self.draft.start_again();
            if start > 0 {
                return Err(wrong_part().into());
            }
        }
        self.draft.make_room(size.unwrap_or(0)).await.map_err(Mishap::Here)?;
        match self.receive(&mut reply, size).await {
            Ok(()) => {
                let mut fingerprint = stamp.fingerprint(self.draft.written(), version);
                if self.wanted.has_lines && reply.is_open_ended() {
                    // It may be cut at the end of a line, so the second look before a removal must fetch it again.
                    fingerprint.etag = Some(Fingerprint::unrepeatable_version());
                }
                Ok(Fetched::Copied(fingerprint))
            }
            Err(Mishap::There(fault)) if fault.kind != FaultKind::Lasting => {
                // A reply to a range that brings more shows that the download gets somewhere.
                let kind = if start > 0 && self.draft.written() > start { FaultKind::Resumable } else { fault.kind };
                let can_resume = |size: &u64| (1..*size).contains(&self.draft.written());
                self.begun =
                    size.filter(can_resume).filter(|_| stamp.strong_etag().is_some()).map(|size| (stamp, size));
                Err(Fault { kind, ..fault }.into())
            }
            Err(other) => Err(other),
        }
    }

    fn headers(&self) -> HeaderMap {
        match self.begun.as_ref().and_then(|(stamp, _)| stamp.strong_etag()) {
            Some(etag) => HeaderMap::from_iter([
                (header::RANGE, ascii(format!("bytes={}-", self.draft.written()))),
                (header::IF_RANGE, ascii(etag.into())),
            ]),
            None => self.wanted.earlier.map(stamp::unless_still).unwrap_or_default(),
        }
    }

    /// A server that refuses the rest of a file may still send all of it.
    fn without_resuming(&mut self, fault: Fault) -> Fault {
        let has_refused_range = fault.kind == FaultKind::Lasting && self.begun.take().is_some();
        if has_refused_range { Fault { kind: FaultKind::Passing(None), ..fault } } else { fault }
    }

    async fn receive(&mut self, reply: &mut Reply, size: Option<u64>) -> Result<(), Mishap> {
        let mut head = (self.draft.written() == 0).then(Vec::new);
        let mut last_byte = None;
        while let Some(bytes) = reply.next_bytes().await? {
            last_byte = bytes.last().copied().or(last_byte);
            if let Some(head) = head.as_mut().filter(|head| head.len() < HEAD_BYTES) {
                head.extend(bytes.iter().take(HEAD_BYTES));
            }
            self.draft.append(&bytes).await.map_err(Mishap::Here)?;
        }
        if size.is_some_and(|size| size != self.draft.written()) {
            return Err(Fault::passing("the reply was cut short").into());
        }
        let head = head.unwrap_or_default();
        refuse_page(&head, reply, self.target)?;
        // A cut shows when gzip is unpacked. A line break in UTF-16 may end in a zero.
        let ends_well = head.starts_with(b"\x1f\x8b") || matches!(last_byte, Some(b'\n' | b'\r' | 0));
        if self.wanted.has_lines && reply.is_open_ended() && !ends_well {
            return Err(Fault::passing("the reply has no length, and stops within a line").into());
        }
        Ok(())
    }
}
