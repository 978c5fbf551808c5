//! Finds the digests of remote files that a listing has not measured, without fetching those that have not changed.
//!
//! A file's row tells what its last download showed. For a file without such a row, as a superseded one, a cache beside
//! the table does. Losing it costs only time.

use rustc_hash::FxHashMap;

use super::loading::Loading;
use crate::error::Result;
use crate::report::Outcome;
use crate::sources::{Digest, Fingerprint, Root};
use crate::table::{Ledger, Source, Store};

/// What a download has shown.
type Record = (Fingerprint, Digest);

/// The records of one step.
pub struct FetchedDigests {
    file_name: String,
    /// By path. Read when it is first needed.
    stored: Option<FxHashMap<Box<str>, Record>>,
    /// By the file's position: those that this run has confirmed or found.
    current: Vec<(usize, Record)>,
    /// The same for the earlier fingerprints of the files that have to be fetched again.
    outdated: FxHashMap<usize, Fingerprint>,
}

impl FetchedDigests {
    /// What one server has said about a path means nothing to another, so each root has its own.
    pub fn new(owner: &str, root: &Root) -> Self {
        let file_name =
            format!("digests/{}", &blake3::hash(format!("{owner}\0{}", root.as_str()).as_bytes()).to_hex()[..32]);
        Self { file_name, stored: None, current: Vec::new(), outdated: FxHashMap::default() }
    }

    /// Gives each of these files its digest, if its version or its server says that it is as before.
    pub fn recall(&mut self, files: &[usize], loading: &mut Loading, ledger: &Ledger, store: &Store) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let sources = &loading.context.sources;
        let stored = self.stored.get_or_insert_with(|| {
            serde_json::from_slice(&store.read_checked_side_file(&self.file_name).unwrap_or_default())
                .unwrap_or_default()
        });
        let earlier = |&file: &usize| {
            let path = loading.files[file].path();
            let row = own_row(file, loading, ledger);
            let cached = stored.get(path).map(|(fingerprint, digest)| (fingerprint, *digest));
            let (fingerprint, digest) = cached.or(row.map(|row| (&row.fingerprint, row.digest)))?;
            Some((file, fingerprint, digest))
        };
        let known: Vec<_> = files.iter().filter_map(earlier).collect();
        let asked: Vec<_> = known.iter().map(|(file, earlier, _)| (&loading.files[*file].file, *earlier)).collect();
        for ((file, earlier, digest), confirmed) in known.iter().zip(sources.archive.revalidate(&asked)?) {
            if let Some(fingerprint) = confirmed {
                loading.digests[*file] = Some(*digest);
                self.current.push((*file, (fingerprint, *digest)));
            } else {
                self.outdated.insert(*file, (*earlier).clone());
            }
        }
        Ok(())
    }

    pub fn insert(&mut self, file: usize, fingerprint: &Fingerprint, digest: Digest) {
        self.current.push((file, (fingerprint.after(self.outdated.get(&file)), digest)));
    }

    /// Writes what the rows do not tell, if that has changed. A failure is ignored.
    pub fn save(self, loading: &Loading, ledger: &Ledger, store: &Store) {
        let is_worth_keeping = |(file, (fingerprint, digest)): &(usize, Record)| {
            let is_in_row = own_row(*file, loading, ledger).is_some_and(|row| row.fingerprint == *fingerprint);
            // What a server sent in place of a file must not be taken for that file from now on.
            let is_settled =
                matches!(loading.outcome(*file), Some(Outcome::Unchanged | Outcome::Superseded | Outcome::Held));
            is_settled && !is_in_row && loading.digests[*file] == Some(*digest)
        };
        let kept = self.current.into_iter().filter(is_worth_keeping);
        let records: FxHashMap<Box<str>, Record> =
            kept.map(|(file, record)| (loading.files[file].path().into(), record)).collect();
        if self.stored.is_some_and(|stored| stored != records) {
            let _ = store.write_checked_side_file(&self.file_name, serde_json::to_vec(&records).expect("plain data"));
        }
    }
}

/// The source details of the row that was read from this very file. The time of a copy under another root means nothing
/// to this server.
fn own_row<'a>(file: usize, loading: &Loading, ledger: &'a Ledger) -> Option<&'a Source> {
    let is_own =
        |row: &&Source| *row.path == *loading.files[file].path() && loading.context.sources.roots.is_current(row);
    ledger.source_of(loading.key(file)).filter(is_own)
}
