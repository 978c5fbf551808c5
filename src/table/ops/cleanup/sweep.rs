//! Removes the files that no version uses, and our own that have aged out.
//!
//! Only what a listing of the table's own folders shows is ever removed, and only files of Lance's kinds. So a
//! table may share its folder, and no name in a manifest leads out of it.

use std::sync::Arc;

use chrono::{TimeDelta, Utc};
use futures::StreamExt;
use ndkeep_decode::warning::{Warning, WarningKind};
use object_store::{ObjectMeta, ObjectStoreExt};

use super::usage::{Files, Used};
use crate::error::{Error, Result};
use crate::runtime::{block_on, check_interrupt, stage};
use crate::table::store::lease::{Lease, WRITER_ID, WRITERS};
use crate::table::store::spares::SPARES;
use crate::table::store::{Store, spares};

/// For how long a file that no version has used may belong to a writer that is still at work.
const WRITER_TRUSTED_DAYS: i64 = 7;
/// Our own folders, and for how many days a file stays in them.
const AGED_FOLDERS: [(&str, i64); 6] = [
    ("_ndkeep/reports", 90),
    ("_ndkeep/digests", 90),
    ("_ndkeep/contents", 90),
    ("_ndkeep/roots", 90),
    ("_ndkeep/torn", 90),
    (WRITERS, WRITER_TRUSTED_DAYS),
];
/// Lance's folders, and the extensions of its files in them.
const LANCE_FOLDERS: [(&str, &[&str]); 3] =
    [("data", &["lance"]), ("_deletions", &["arrow", "bin"]), ("_transactions", &["txn"])];
const INDICES: &str = "_indices";
/// Ends the name of a list of the files of removed versions, which lets the next cleanup finish a killed one.
const RELEASED: &str = ".released";
const REMOVALS_AT_ONCE: usize = 16;

/// Removes files, goes on after a failure, and keeps count.
pub struct Removals {
    store: Arc<Store>,
    pub count: u64,
    pub bytes: u64,
    failures: Vec<Error>,
}

impl Removals {
    /// Starts with nothing removed.
    pub fn new(store: &Arc<Store>) -> Self {
        Self { store: store.clone(), count: 0, bytes: 0, failures: Vec::new() }
    }

    /// Removes these files, several at once. One that is gone already is not counted.
    pub fn remove<'f>(&mut self, files: impl IntoIterator<Item = &'f ObjectMeta>) {
        let objects = &self.store.objects.inner;
        let attempts =
            futures::stream::iter(files).map(|file| async move { (file, objects.delete(&file.location).await) });
        let attempts: Vec<_> = block_on(attempts.buffered(REMOVALS_AT_ONCE).collect());
        for (file, outcome) in attempts {
            match outcome {
                Ok(()) => {
                    self.count += 1;
                    self.bytes += file.size;
                }
                Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => {
                    self.failures.push(Error::from(error).context(file.location.filename().unwrap_or_default()))
                }
            }
        }
    }

    /// One error for all files that could not be removed, if there are any.
    pub fn into_failure(self) -> Option<Error> {
        let count = self.failures.len();
        let mut first = self.failures.into_iter().next()?;
        first
            .hint
            .get_or_insert_with(|| "check that this user may delete in the table; the next cleanup tries again".into());
        Some(first.context(format_args!("{count} file(s) could not be removed, such as")))
    }
}

/// Finds and removes the files that a table no longer needs.
pub struct Sweep {
    store: Arc<Store>,
    /// The writers that are known to be dead. Their files need not wait.
    pub dead_writers: Vec<Lease>,
    /// Files that a removed version has used. No writer at work owns one, so they need not wait either.
    released: Files,
    /// The lists of such files that other cleanups have written.
    lists: Vec<ObjectMeta>,
}

/// Which of Lance's files, and their spares, can go.
pub enum Leftovers {
    Files(Vec<ObjectMeta>),
    /// It cannot be known, for the reason in this warning.
    Unknown(Warning),
}

impl Sweep {
    /// Picks up the work that killed cleanups have written down.
    pub fn new(store: &Arc<Store>, dead_writers: Vec<Lease>) -> Result<Self> {
        let mut sweep = Self { store: store.clone(), dead_writers, released: Files::new(), lists: Vec::new() };
        for file in store.list_children(WRITERS)? {
            let Some(name) = file.location.filename().filter(|name| name.ends_with(RELEASED)) else { continue };
            let list = store.read_checked_side_file(&format!("writers/{name}")).unwrap_or_default();
            let paths: Vec<String> = serde_json::from_slice(&list).unwrap_or_default();
            sweep.released.extend(paths.iter().map(|path| path.as_str().into()));
            sweep.lists.push(file);
        }
        Ok(sweep)
    }

    fn own_list() -> String {
        format!("writers/{}{RELEASED}", *WRITER_ID)
    }

    /// Writes down the files of the versions that are about to go. Without that, a kill makes them wait a week.
    pub fn write_down(&self, files: &Files) {
        let _ = self.store.write_checked_side_file(&Self::own_list(), serde_json::to_vec(files).expect("plain data"));
    }

    /// Takes note that the versions which used these files are gone.
    pub fn release(&mut self, files: Files) {
        self.released.extend(files);
    }

    /// Lists the files that no version uses, and that no writer at work can be about to commit.
    ///
    /// `used` is `None` where no table has been committed. Then only what killed writers left can go.
    pub fn find_leftovers(&self, used: Option<Used>) -> Result<Leftovers> {
        let has_table = used.is_some();
        let used = used.unwrap_or_default();
        if let Some(manifest) = &used.damaged {
            let message = format!(
                "no file is freed while the manifest {manifest} is damaged, as it may use any; \
                 it goes when its version is old enough, and has no tag or branch"
            );
            return Ok(Leftovers::Unknown(Warning::new(WarningKind::Damaged, message)));
        }
        let abandoned_before = Utc::now() - TimeDelta::days(WRITER_TRUSTED_DAYS);
        let mut leftovers = Vec::new();
        for (path, file) in self.lance_files()? {
            let is_abandoned = self.is_of_dead_writer(&file) || has_table && file.last_modified < abandoned_before;
            let is_released = self.released.contains(path.as_str());
            if !used.files.contains(path.as_str()) && (is_released || is_abandoned) {
                leftovers.push(file);
            }
        }
        Ok(Leftovers::Files(leftovers))
    }

    /// Removes the leftovers, and then the side files that have aged out.
    pub fn remove(&self, leftovers: &[ObjectMeta], removals: &mut Removals) -> Result<()> {
        for some in leftovers.chunks(4 * REMOVALS_AT_ONCE) {
            check_interrupt()?;
            removals.remove(some);
            stage("files-removed");
        }
        removals.remove(&self.aged_files());
        if removals.failures.is_empty() {
            self.tidy_up()?;
        }
        Ok(())
    }

    fn is_of_dead_writer(&self, file: &ObjectMeta) -> bool {
        let name = file.location.filename().unwrap_or_default();
        self.dead_writers.iter().any(|lease| name.starts_with(&lease.id))
    }

    /// Lists Lance's files and their spares, each with the path by which a version would use it. A spare has that of
    /// its file.
    fn lance_files(&self) -> Result<Vec<(String, ObjectMeta)>> {
        let mut files = Vec::new();
        for (folder, extensions) in LANCE_FOLDERS {
            for file in self.store.list_children(folder)? {
                let name = file.location.filename().unwrap_or_default();
                let has_extension = file.location.extension().is_some_and(|own| extensions.contains(&own));
                // Lance writes a file under such a name first.
                if has_extension || name.starts_with(".tmp") {
                    files.push((format!("{folder}/{name}"), file));
                }
            }
        }
        for file in self.store.list_children(SPARES)? {
            files.extend(file.location.filename().and_then(spares::owner_of).map(|path| (path, file)));
        }
        let indices = self.store.path(INDICES);
        for file in self.store.list(INDICES)? {
            let index = file.location.prefix_match(&indices).and_then(|mut parts| parts.next());
            let id = index.and_then(|index| uuid::Uuid::parse_str(index.as_ref()).ok());
            files.extend(id.map(|id| (format!("{INDICES}/{id}"), file)));
        }
        Ok(files)
    }

    /// What has been in our own folders for too long, and the scratch files of dead writers.
    pub fn aged_files(&self) -> Vec<ObjectMeta> {
        let mut aged = Vec::new();
        for (folder, days) in AGED_FOLDERS {
            let is_old = |file: &ObjectMeta| file.last_modified < Utc::now() - TimeDelta::days(days);
            let is_of = |file: &ObjectMeta, writer: &str| folder == WRITERS && file.location.as_ref().contains(writer);
            let is_scratch = |file: &ObjectMeta| {
                let is_needed = matches!(file.location.extension(), Some("lock" | "released"));
                !is_needed && self.dead_writers.iter().any(|lease| is_of(file, &lease.id))
            };
            // Another writer may remove its folder while it is listed.
            let files = self.store.list(folder).unwrap_or_default().into_iter();
            aged.extend(files.filter(|file| !is_of(file, &WRITER_ID) && (is_old(file) || is_scratch(file))));
        }
        aged
    }

    /// Forgets the dead writers and the lists, now that their files are gone.
    fn tidy_up(&self) -> Result<()> {
        self.store.remove_side_file(&Self::own_list())?;
        for list in &self.lists {
            self.store.remove(&list.location)?;
        }
        self.dead_writers.iter().for_each(Lease::remove);
        Ok(())
    }
}
