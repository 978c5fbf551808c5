//! Copies remote files in order and ahead of their reading, within a budget of bytes.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use futures::StreamExt;

use super::copies::{Copy, MAX_FILE_BYTES, SPARE_BYTES};
use super::room::{Claim, Room};
use super::{Errand, requests_at_once};
use crate::error::Result;
use crate::runtime::{block_on_unless, check_interrupt};
use crate::sources::site::Fetched;
use crate::sources::{Archive, Location, SourceFile, Unavailable};

const BUDGET_BYTES: u64 = 512 << 20;
/// What a small file counts as. It limits how many wait.
const LEAST_BYTES: u64 = 1 << 20;
const POLL: Duration = Duration::from_millis(50);

/// What becomes of a copy once a worker has had it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Afterwards {
    Remove,
    /// The file may be read next, so this spares a second download.
    KeepIfRoom,
}

type Arrival<'a> = (Result<Copy, Unavailable>, Option<Claim<'a>>);

/// The local copies of the remote ones among some files.
pub struct Downloads<'a> {
    archive: &'a Archive,
    files: &'a [&'a SourceFile],
    afterwards: Afterwards,
    room: &'a Room,
    arrivals: Mutex<HashMap<usize, Arrival<'a>>>,
    arrived: Condvar,
    cancelled: AtomicBool,
}

impl<'a> Downloads<'a> {
    /// Fetches the files in the background for as long as `work` takes.
    pub fn during<T>(
        archive: &Archive,
        files: &[&SourceFile],
        afterwards: Afterwards,
        work: impl FnOnce(&Downloads) -> Result<T>,
    ) -> Result<T> {
        let spare = if afterwards == Afterwards::KeepIfRoom { SPARE_BYTES } else { archive.copies.spare_bytes() };
        let room = &Room::new(BUDGET_BYTES - spare);
        let (arrivals, arrived, cancelled) = Default::default();
        let downloads = Downloads { archive, files, afterwards, room, arrivals, arrived, cancelled };
        let errands = archive.errands(files.iter().copied().enumerate())?;
        std::thread::scope(|scope| {
            if !errands.is_empty() {
                scope.spawn(|| {
                    block_on_unless(downloads.fetch_all(&errands), || downloads.is_cancelled().then_some(()))
                });
            }
            let result = work(&downloads);
            downloads.cancel();
            result
        })
    }

    /// Says where a worker finds a file. For a remote one, it waits until the copy is there.
    pub fn locate(&self, position: usize) -> Result<Location, Unavailable> {
        let file = self.files[position];
        file.fingerprint.as_ref().map_err(|failure| Unavailable::Failed((**failure).clone()))?;
        let Some(site) = self.archive.remote_site(self.archive.root.medium_of(&file.path)) else {
            return Ok(Location::Local(self.archive.address(file)));
        };
        if file.is_folder {
            let uri = self.archive.root.resolve(&file.path);
            return Ok(Location::Remote { options: site.options_for(&uri), uri });
        }
        let mut arrivals = self.arrivals.lock().expect("not poisoned");
        while !self.is_cancelled() {
            if let Some((copy, _)) = arrivals.get(&position) {
                let copy = copy.as_ref().map_err(Clone::clone)?;
                return Ok(Location::Downloaded(copy.path.as_os_str().into()));
            }
            arrivals = self.arrived.wait_timeout(arrivals, POLL).expect("not poisoned").0;
        }
        Err(Unavailable::Changed)
    }

    /// Is called for each file in turn, when its worker is done. That makes room for the next.
    pub fn release(&self, position: usize) {
        let arrival = self.arrivals.lock().expect("not poisoned").remove(&position);
        if let Some((Ok(copy), _)) = arrival.filter(|_| self.afterwards == Afterwards::KeepIfRoom) {
            self.archive.copies.keep(self.files[position], Ok(copy));
        }
        self.room.pass(position);
    }

    /// Stops fetching, and lets go whoever waits for a copy.
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed) || check_interrupt().is_err()
    }

    async fn fetch_all(&self, errands: &[Errand<'_>]) {
        // Requests start in order, so the file that is read next never waits for a later one to end.
        let admitted = futures::stream::iter(errands).then(|errand| async move {
            let mut claim = self.room.claim(errand.position);
            claim.grow_to(errand.wanted.listed.bytes().max(LEAST_BYTES)).await;
            (errand, claim)
        });
        let fetching = admitted.for_each_concurrent(requests_at_once(errands), |(errand, claim)| async move {
            let (copy, claim) = self.fetch(errand, claim).await;
            let copy = copy.and_then(|copy| note_measures(errand, copy));
            self.arrivals.lock().expect("not poisoned").insert(errand.position, (copy, claim));
            self.arrived.notify_all();
        });
        fetching.await;
    }

    async fn fetch(&self, errand: &Errand<'_>, claim: Claim<'a>) -> Arrival<'a> {
        let copies = &self.archive.copies;
        if let Some(kept) = copies.take(errand.file) {
            return (kept, Some(claim));
        }
        let mut draft = copies.draft(&errand.wanted.location, MAX_FILE_BYTES);
        draft.claim = Some(claim);
        let copy = match errand.site.fetch(&errand.wanted, &mut draft).await {
            Ok(Fetched::Copied(fingerprint)) => draft.finish(fingerprint),
            Ok(Fetched::AsBefore(_)) => unreachable!("there was nothing to compare it with"),
            Err(unavailable) => Err(unavailable),
        };
        (copy, draft.claim)
    }
}

/// Gives a file the fingerprint of its first download. A later one must agree with that, and with the listing.
fn note_measures(errand: &Errand, copy: Copy) -> Result<Copy, Unavailable> {
    let listed = errand.wanted.listed;
    let first = match listed.size {
        Some(_) => listed,
        None => errand.file.fetched.get_or_init(|| Box::new(copy.fingerprint.clone())),
    };
    if first.size == copy.fingerprint.size { Ok(copy) } else { Err(Unavailable::Changed) }
}
