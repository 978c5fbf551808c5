//! Gets the digests of files whose size and time cannot tell whether the table has them, such as copies.
//!
//! A cache beside the table spares the next run from reading them again. Losing it costs only time.

use rustc_hash::FxHashMap;

use super::fetched_digests::FetchedDigests;
use super::loading::Loading;
use super::policy::Candidate;
use crate::error::Result;
use crate::recipe::Step;
use crate::report::Outcome;
use crate::run::progress::{Activity, with_progress};
use crate::run::session::{Context, Session};
use crate::sources::{Digest, SourceFile};
use crate::table::Store;
use crate::workers::Ending;

/// Gives each of these files its digest, or else an outcome.
pub fn find_digests(
    mut files: Vec<usize>,
    loading: &mut Loading,
    session: &mut Session,
    cache: &mut DigestCache,
) -> Result<()> {
    files.sort_unstable();
    let is_measured = |file: &usize| loading.files[*file].file.fingerprint.as_ref().is_ok_and(|now| now.size.is_some());
    let (measured, unmeasured): (Vec<usize>, Vec<usize>) = files.iter().copied().partition(is_measured);
    for file in measured {
        loading.digests[file] = cache.get(&session.table.store, &loading.candidate(file));
    }
    cache.fetched.recall(&unmeasured, loading, &session.ledger, &session.table.store)?;
    files.retain(|&file| loading.digests[file].is_none());

    let sources: Vec<&SourceFile> = files.iter().map(|&file| &loading.files[file].file).collect();
    let archive = &loading.context.sources.archive;
    with_progress(session.progress, &loading.step.name, Activity::Comparing, files.len(), |progress| {
        session.pool.digest_files(archive, &sources, &loading.load.read, |job, ending| {
            let file = files[job];
            match ending {
                Ending::Done { digest, .. } => {
                    loading.digests[file] = Some(digest);
                    match sources[job].fetched() {
                        Some(fingerprint) => cache.fetched.insert(file, fingerprint, digest),
                        None => cache.insert(&loading.candidate(file), digest),
                    }
                    if session.ledger.source_of(loading.key(file)).is_some_and(|stored| stored.digest == digest) {
                        archive.discard_copy(sources[job]);
                    } else if loading.proves_too_young(file) {
                        loading.settle(file, Outcome::Waiting, Vec::new());
                    }
                }
                Ending::Failed(failure) => loading.fail(file, failure),
                Ending::StillChanging => loading.leave_waiting(file),
            }
            progress.advance();
        })
    })
}

/// A hash of a file's path and fingerprint.
type CacheKey = [u8; 16];
/// A `CacheKey`, and then a digest.
const RECORD_BYTES: usize = 48;

/// The digests that one step of one recipe has found in its last run.
pub struct DigestCache {
    file_name: String,
    /// Read when it is first needed.
    stored: Option<FxHashMap<CacheKey, Digest>>,
    /// The records that this run has used or found. They replace the stored ones, so unused ones drop out.
    current: Vec<u8>,
    has_changed: bool,
    fetched: FetchedDigests,
}

impl DigestCache {
    /// Each step and each shard has a cache of its own, so that none overwrites another's.
    pub fn of_step(context: &Context, step: &Step) -> Self {
        let owner = format!("{}\0{}\0{}\0{:?}", context.recipe.name, step.name, step.position, context.options.shard);
        let file_name = format!("digests/{}", &blake3::hash(owner.as_bytes()).to_hex()[..32]);
        let fetched = FetchedDigests::new(&owner, &context.recipe.root);
        Self { file_name, stored: None, current: Vec::new(), has_changed: false, fetched }
    }

    fn get(&mut self, store: &Store, file: &Candidate) -> Option<Digest> {
        let stored = self.stored.get_or_insert_with(|| read_records(store, &self.file_name));
        let key = cache_key(file);
        let digest = *stored.get(&key)?;
        self.add_record(key, digest);
        Some(digest)
    }

    fn insert(&mut self, file: &Candidate, digest: Digest) {
        self.add_record(cache_key(file), digest);
        self.has_changed = true;
    }

    fn add_record(&mut self, key: CacheKey, digest: Digest) {
        self.current.extend(key);
        self.current.extend(digest.0);
    }

    /// Writes the cache if it has new digests. A failure is ignored.
    pub fn save(self, loading: &Loading, session: &Session) {
        let store = &session.table.store;
        self.fetched.save(loading, &session.ledger, store);
        if self.has_changed {
            let _ = store.write_checked_side_file(&self.file_name, self.current);
        }
    }
}

fn cache_key(file: &Candidate) -> CacheKey {
    let fingerprint = file.fingerprint;
    let hash = blake3::hash(format!("{}\0{}\0{}", file.path, fingerprint.bytes(), fingerprint.state()).as_bytes());
    *hash.as_bytes().first_chunk().expect("32 bytes")
}

fn read_records(store: &Store, file_name: &str) -> FxHashMap<CacheKey, Digest> {
    let bytes = store.read_checked_side_file(file_name).unwrap_or_default();
    let (records, _) = bytes.as_chunks::<RECORD_BYTES>();
    records.iter().filter_map(|record| Some((*record.first_chunk()?, Digest(*record.last_chunk()?)))).collect()
}
