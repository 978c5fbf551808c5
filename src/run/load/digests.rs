//! Remembers the digests of files that the table cannot vouch for, such as copies. Losing it costs only time.

use rustc_hash::FxHashMap;

use crate::sources::{Digest, Fingerprint};
use crate::table::Store;

/// A hash of a path and its fingerprint.
type Mark = [u8; 16];
const RECORD_BYTES: usize = 48;

#[derive(Default)]
pub struct DigestCache {
    name: String,
    stored: Option<FxHashMap<Mark, Digest>>,
    /// The records that this run has used or found, and that replace the stored ones.
    current: Vec<u8>,
    has_news: bool,
}

fn mark(path: &str, fingerprint: &Fingerprint) -> Mark {
    let version = fingerprint.etag.as_deref().map_or_else(|| fingerprint.modified.to_string(), String::from);
    *blake3::hash(format!("{path}\0{}\0{version}", fingerprint.size).as_bytes())
        .as_bytes()
        .first_chunk()
        .expect("32 bytes")
}

impl DigestCache {
    /// `owner` tells this cache from those of other steps and shards.
    pub fn new(owner: &str) -> Self {
        Self { name: format!("digests/{}", &blake3::hash(owner.as_bytes()).to_hex()[..32]), ..Self::default() }
    }

    pub fn get(&mut self, store: &Store, path: &str, fingerprint: &Fingerprint) -> Option<Digest> {
        let stored = self.stored.get_or_insert_with(|| {
            let bytes = store.read_own_checked(&self.name).unwrap_or_default();
            let records = bytes.as_chunks::<RECORD_BYTES>().0;
            records.iter().filter_map(|record| Some((*record.first_chunk()?, Digest(*record.last_chunk()?)))).collect()
        });
        let mark = mark(path, fingerprint);
        stored.get(&mark).copied().inspect(|digest| self.current.extend(mark.iter().chain(&digest.0)))
    }

    pub fn insert(&mut self, path: &str, fingerprint: &Fingerprint, digest: Digest) {
        self.current.extend(mark(path, fingerprint).iter().chain(&digest.0));
        self.has_news = true;
    }

    pub fn save(self, store: &Store) {
        if self.has_news {
            let _ = store.write_own_checked(&self.name, self.current);
        }
    }
}
