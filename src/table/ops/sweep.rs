//! Removes the files that no version uses, and our own that have aged out.
//!
//! Only what a listing of the table's own folders shows is ever removed, and only files of Lance's kinds. So a
//! table may share its folder, and no name in a manifest leads out of it.

use chrono::{TimeDelta, Utc};
use futures::StreamExt;
use ndkeep_decode::failure::Warning;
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
const AGED_FOLDERS: [(&str, i64); 5] = [
    ("_ndkeep/reports", 90),
    ("_ndkeep/digests", 90),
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
pub struct Removals<'a> {
    store: &'a Store,
    rehearsing: bool,
    pub count: u64,
    pub bytes: u64,
    failures: Vec<Error>,
}

impl<'a> Removals<'a> {
    pub fn new(store: &'a Store, rehearsing: bool) -> Self {
        Self { store, rehearsing, count: 0, bytes: 0, failures: Vec::new() }
    }

    pub fn remove<'f>(&mut self, files: impl IntoIterator<Item = &'f ObjectMeta>) {
        let (objects, rehearsing) = (&self.store.objects.inner, self.rehearsing);
        let attempts = futures::stream::iter(files)
            .map(|file| async move { (file, if rehearsing { Ok(()) } else { objects.delete(&file.location).await }) });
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

    pub fn failure(self) -> Option<Error> {
        let count = self.failures.len();
        let mut first = self.failures.into_iter().next()?;
        first
            .hint
            .get_or_insert_with(|| "check that this user may delete in the table; the next cleanup tries again".into());
        Some(first.context(format_args!("{count} file(s) could not be removed, such as")))
    }
}

pub struct Sweep<'a> {
    store: &'a Store,
    dead: &'a [Lease],
    /// Files that a version has used. No writer at work owns one, so they need not wait.
    released: Files,
    /// The lists of such files that other cleanups have written.
    lists: Vec<ObjectMeta>,
}

impl<'a> Sweep<'a> {
    pub fn new(store: &'a Store, dead: &'a [Lease]) -> Result<Self> {
        let mut sweep = Self { store, dead, released: Files::new(), lists: Vec::new() };
        for file in store.list_children(WRITERS)? {
            let Some(name) = file.location.filename().filter(|name| name.ends_with(RELEASED)) else { continue };
            let list = store.read_own_checked(&format!("writers/{name}")).unwrap_or_default();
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
    pub fn announce(&self, files: &Files) {
        let _ = self.store.write_own_checked(&Self::own_list(), serde_json::to_vec(files).expect("plain data"));
    }

    pub fn release(&mut self, files: Files) {
        self.released.extend(files);
    }

    /// `used` is `None` where no table has been committed. Then only what killed writers left is removed.
    pub fn run(self, used: Option<Used>, removals: &mut Removals) -> Result<Vec<Warning>> {
        if let Some(manifest) = used.as_ref().and_then(|used| used.damaged.as_ref()) {
            let message = format!(
                "no file is freed while the manifest {manifest} is damaged, as it may use any; \
                 it goes when its version is old enough, and has no tag or branch"
            );
            return Ok(vec![Warning::new("damaged", message)]);
        }
        let has_table = used.is_some();
        let used = used.unwrap_or_default();
        let abandoned_before = Utc::now() - TimeDelta::days(WRITER_TRUSTED_DAYS);
        let mut unused = self.lance_files()?;
        unused.retain(|(path, file)| {
            let is_abandoned = self.is_of_the_dead(file) || has_table && file.last_modified < abandoned_before;
            !used.files.contains(path.as_str()) && (self.released.contains(path.as_str()) || is_abandoned)
        });
        for some in unused.chunks(4 * REMOVALS_AT_ONCE) {
            check_interrupt()?;
            removals.remove(some.iter().map(|(_, file)| file));
            stage("files-removed");
        }
        removals.remove(&self.aged_files());
        if !removals.rehearsing && removals.failures.is_empty() {
            self.tidy_up()?;
        }
        Ok(Vec::new())
    }

    fn is_of_the_dead(&self, file: &ObjectMeta) -> bool {
        let name = file.location.filename().unwrap_or_default();
        self.dead.iter().any(|lease| name.starts_with(&lease.id))
    }

    /// Each with the path by which a version would use it. A spare goes with its file.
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
    fn aged_files(&self) -> Vec<ObjectMeta> {
        let mut aged = Vec::new();
        for (folder, days) in AGED_FOLDERS {
            let is_old = |file: &ObjectMeta| file.last_modified < Utc::now() - TimeDelta::days(days);
            let is_of = |file: &ObjectMeta, writer: &str| folder == WRITERS && file.location.as_ref().contains(writer);
            let is_scratch = |file: &ObjectMeta| {
                let is_needed = matches!(file.location.extension(), Some("lock" | "released"));
                !is_needed && self.dead.iter().any(|lease| is_of(file, &lease.id))
            };
            // Another writer may remove its folder while it is listed.
            let files = self.store.list(folder).unwrap_or_default().into_iter();
            aged.extend(files.filter(|file| !is_of(file, &WRITER_ID) && (is_old(file) || is_scratch(file))));
        }
        aged
    }

    /// Forgets the dead writers and the lists, now that their files are gone.
    fn tidy_up(&self) -> Result<()> {
        self.store.remove(&self.store.path(&format!("_ndkeep/{}", Self::own_list())))?;
        for list in &self.lists {
            self.store.remove(&list.location)?;
        }
        self.dead.iter().for_each(Lease::remove);
        Ok(())
    }
}
