//! Finds the files of a Zarr store: its consolidated metadata says which there may be, and each is asked for.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt};
use ndkeep_zarr::without_listing::{self, CONSOLIDATED, Chunks, Node};
use reqwest::Method;
use reqwest::header::HeaderMap;

use super::address::Target;
use super::client::Client;
use super::download::refuse_page;
use super::fault::{Fault, FaultKind};
use super::stamp::Stamp;
use crate::sources::site::Members;
use crate::sources::{Fingerprint, Root, SourceFile};

const MAX_DOCUMENT_BYTES: u64 = 64 << 20;
const MAX_FILES: u64 = 1_000_000;

/// The store at a location as one listed file.
pub async fn describe(client: &Client, store: &str, root: &Root) -> SourceFile {
    let fingerprint = members(client, store).await.map(|members| members.fingerprint);
    SourceFile::new(root.relative(store), true, fingerprint.map_err(Into::into))
}

pub async fn members(client: &Client, location: &str) -> Result<Members, Fault> {
    let store = Store { client, location };
    let (consolidated, nodes) = store.nodes().await?;
    let documents = nodes.iter().flat_map(|node| node.documents.iter().cloned());
    let mut found = store.look_for(documents.chain([consolidated.into()])).await?;

    let mut files = found.len() as u64;
    for node in &nodes {
        let own = store.document(&node.documents[0]).await?;
        let Some(chunks) = node.chunks(own.as_deref()).map_err(|cause| Fault::lasting(cause, COPY_HINT))? else {
            continue;
        };
        files = files.saturating_add(chunks.count());
        if files > MAX_FILES {
            return Err(Fault::lasting(format!("the store has more than {MAX_FILES} chunks"), COPY_HINT));
        }
        found.append(&mut store.look_for_chunks(chunks).await?);
    }

    let fingerprint = Fingerprint::of_members(found.iter().map(|(key, member)| (key.as_str(), member)));
    Ok(Members { sizes: found.into_iter().map(|(key, member)| (key, member.bytes())).collect(), fingerprint })
}

const COPY_HINT: &str = "download the store, or give its s3:// URI";

struct Store<'a> {
    client: &'a Client,
    location: &'a str,
}

/// An absent chunk reads as fill, so only the server's word that it has none counts as absent.
fn unless_missing<T>(outcome: Result<T, Fault>, key: &str) -> Result<Option<T>, Fault> {
    match outcome {
        Err(fault) if fault.kind == FaultKind::Missing => Ok(None),
        Err(fault) => Err(Fault { message: format!("{key}: {}", fault.message), ..fault }),
        Ok(found) => Ok(Some(found)),
    }
}

impl Store<'_> {
    fn target(&self, key: &str) -> Result<Target, Fault> {
        if key.split('/').any(|name| matches!(name, "" | "." | "..")) {
            return Err(Fault::lasting(format!("its metadata names {key}, which is outside the store"), COPY_HINT));
        }
        Target::new(&format!("{}/{key}", self.location), None)
    }

    /// The groups and arrays, and the document that lists them.
    async fn nodes(&self) -> Result<(&'static str, Vec<Node>), Fault> {
        let mut kind = FaultKind::Missing;
        for key in CONSOLIDATED {
            let Some(document) = self.document(key).await? else { continue };
            match without_listing::nodes(&document) {
                Some(nodes) => return Ok((key, nodes)),
                None => kind = FaultKind::Lasting,
            }
        }
        let message = "there is no Zarr store with consolidated metadata, which one on the web needs";
        Err(Fault { kind, ..Fault::lasting(message, "check the address, download the store, or give its s3:// URI") })
    }

    async fn document(&self, key: &str) -> Result<Option<Vec<u8>>, Fault> {
        let target = &self.target(key)?;
        let get =
            async || self.client.send(Method::GET, target, HeaderMap::new()).await?.whole(MAX_DOCUMENT_BYTES).await;
        unless_missing(self.client.persist(target, get).await, key)
    }

    async fn look_for_chunks(&self, chunks: Chunks) -> Result<BTreeMap<String, Fingerprint>, Fault> {
        let found = self.look_for(chunks.keys()).await?;
        match chunks.nested().filter(|_| found.is_empty()) {
            Some(nested) => self.look_for(nested.keys()).await,
            None => Ok(found),
        }
    }

    async fn look_for(&self, keys: impl Iterator<Item = String>) -> Result<BTreeMap<String, Fingerprint>, Fault> {
        let look = async |key: String| {
            let target = &self.target(&key)?;
            let member = self.client.persist(target, async || self.measure(target).await).await;
            Ok(unless_missing(member, &key)?.map(|member| (key, member)))
        };
        let looks = futures::stream::iter(keys).map(look).buffer_unordered(self.client.options.connections);
        looks.try_filter_map(async |found| Ok(found)).try_collect().await
    }

    /// Where the server does not tell a file's size and state, its content does.
    async fn measure(&self, target: &Target) -> Result<Fingerprint, Fault> {
        match self.client.send(Method::HEAD, target, HeaderMap::new()).await {
            Ok(reply) if !reply.is_labelled_html() => {
                if let Some(fingerprint) = reply.length().and_then(|size| Stamp::of(&reply).of_member(size)) {
                    return Ok(fingerprint);
                }
            }
            Err(fault) if fault.kind != FaultKind::Lasting => return Err(fault),
            _ => {}
        }
        let mut reply = self.client.send(Method::GET, target, HeaderMap::new()).await?;
        let mut hasher = blake3::Hasher::new();
        while let Some(bytes) = reply.next_bytes().await? {
            if hasher.count() == 0 {
                refuse_page(&bytes, &reply, target)?;
            }
            hasher.update(&bytes);
        }
        Ok(Fingerprint { size: Some(hasher.count()), modified: 0, etag: Some(hasher.finalize().to_hex()[..].into()) })
    }
}
