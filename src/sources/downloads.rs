//! Copies objects to temporary files, in order and ahead of their reading, within a budget of bytes.

use std::collections::HashMap;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use ndkeep_decode::failure::{Failure, FailureKind};
use object_store::GetOptions;
use tempfile::TempPath;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::objects::{Place, REQUESTS_AT_ONCE};
use super::{Archive, Location, SourceFile};
use crate::error::{Error, Result};
use crate::runtime::{block_on, check_interrupt};
use crate::storage::{Medium, with_retries};

/// An object counts as at least one, and a larger one than this is fetched alone.
const BUDGET_MIB: u32 = 512;
const POLL: Duration = Duration::from_millis(50);

/// Why there is no copy of an object.
#[derive(Clone)]
pub enum Unavailable {
    /// It is no longer what was listed.
    Changed,
    Failed(Failure),
}

type Copy<'a> = (Result<TempPath, Unavailable>, SemaphorePermit<'a>);

/// The local copies of the objects among some files.
pub struct Downloads<'a> {
    archive: &'a Archive,
    files: &'a [&'a SourceFile],
    copies: Mutex<HashMap<usize, Copy<'a>>>,
    arrived: Condvar,
    cancelled: AtomicBool,
}

impl<'a> Downloads<'a> {
    /// Fetches the objects in the background for as long as `work` takes.
    pub fn during<T>(
        archive: &Archive,
        files: &[&SourceFile],
        work: impl FnOnce(&Downloads) -> Result<T>,
    ) -> Result<T> {
        let budget = Semaphore::new(BUDGET_MIB as usize);
        let downloads =
            Downloads { archive, files, copies: Mutex::default(), arrived: Condvar::new(), cancelled: false.into() };
        let uris = (0..files.len())
            .filter_map(|position| Some((position, downloads.uri(position).filter(|_| !files[position].is_folder)?)));
        let objects =
            uris.map(|(position, uri)| Ok((position, archive.buckets.place(&uri)?))).collect::<Result<Vec<_>>>()?;
        std::thread::scope(|scope| {
            if !objects.is_empty() {
                scope.spawn(|| block_on(downloads.fetch_all(&objects, &budget)));
            }
            let result = work(&downloads);
            downloads.cancel();
            result
        })
    }

    fn uri(&self, position: usize) -> Option<String> {
        let path = &self.files[position].path;
        match self.archive.root.medium_of(path) {
            Medium::Disk => None,
            Medium::ObjectStore => Some(self.archive.root.resolve(path)),
        }
    }

    /// Says where a worker finds a file. For an object, it waits until the copy is there.
    pub fn locate(&self, position: usize) -> Result<Location, Unavailable> {
        let file = self.files[position];
        let Some(uri) = self.uri(position) else { return Ok(Location::Local(self.archive.address(file))) };
        if file.is_folder {
            return Ok(Location::Remote { uri, options: self.archive.buckets.options.clone() });
        }
        let mut copies = self.copies.lock().expect("not poisoned");
        while !self.is_cancelled() {
            if let Some((copy, _)) = copies.get(&position) {
                return copy.as_ref().map(|path| Location::Downloaded(path.as_os_str().into())).map_err(Clone::clone);
            }
            copies = self.arrived.wait_timeout(copies, POLL).expect("not poisoned").0;
        }
        Err(Unavailable::Changed)
    }

    /// Removes a file's copy, which makes room for the next.
    pub fn release(&self, position: usize) {
        self.copies.lock().expect("not poisoned").remove(&position);
    }

    /// Stops fetching, and lets go whoever waits for a copy.
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed) || check_interrupt().is_err()
    }

    async fn fetch_all(&self, objects: &[(usize, Place)], budget: &'a Semaphore) {
        let listed = objects
            .iter()
            .filter_map(|(position, place)| Some((*position, place, self.files[*position].fingerprint.as_ref().ok()?)));
        // Room is given in order, so the file that is read next never waits for a later one.
        let admitted = futures::stream::iter(listed).then(|(position, place, listed)| async move {
            let room = budget.acquire_many(listed.size.div_ceil(1 << 20).clamp(1, BUDGET_MIB.into()) as u32).await;
            (position, place, listed, room.expect("never closed"))
        });
        let fetching = admitted.for_each_concurrent(REQUESTS_AT_ONCE, |(position, place, listed, room)| async move {
            let copy =
                with_retries(|| fetch(place, listed.etag.as_deref())).await.unwrap_or_else(|error| match error {
                    object_store::Error::NotFound { .. } | object_store::Error::Precondition { .. } => {
                        Err(Unavailable::Changed)
                    }
                    error => Err(Unavailable::Failed(Failure::new(
                        FailureKind::Unreadable,
                        format!("it cannot be fetched: {}", Error::from(error)),
                    ))),
                });
            self.copies.lock().expect("not poisoned").insert(position, (copy, room));
            self.arrived.notify_all();
        });
        let cancellation = async {
            while !self.is_cancelled() {
                tokio::time::sleep(POLL).await;
            }
        };
        tokio::select! { () = fetching => {}, () = cancellation => {} }
    }
}

async fn fetch(place: &Place, etag: Option<&str>) -> object_store::Result<Result<TempPath, Unavailable>> {
    let no_room = |error: std::io::Error| {
        let failure = Failure::new(FailureKind::Unreadable, format!("its temporary copy cannot be written: {error}"));
        Ok(Err(Unavailable::Failed(failure.hint("free space in the temporary folder, or set TMPDIR"))))
    };
    // The extension helps to choose a plugin.
    let extension = place.path.extension().filter(|extension| extension.len() < 16).unwrap_or("bin");
    let mut copy = match tempfile::Builder::new().prefix("ndkeep-").suffix(&format!(".{extension}")).tempfile() {
        Ok(copy) => copy,
        Err(error) => return no_room(error),
    };
    let options = GetOptions { if_match: etag.map(|etag| format!("\"{etag}\"")), ..GetOptions::default() };
    let mut body = place.bucket.store.get_opts(&place.path, options).await?.into_stream();
    while let Some(bytes) = body.try_next().await? {
        if let Err(error) = copy.write_all(&bytes) {
            return no_room(error);
        }
    }
    Ok(Ok(copy.into_temp_path()))
}
