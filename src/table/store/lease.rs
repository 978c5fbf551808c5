//! Tells a live writer from a killed one, on a local disk.
//!
//! A writer locks `_ndkeep/writers/<id>.lock`, keeps its unfinished files in `_ndkeep/writers/<id>/`, and starts
//! the name of each data file with its id. The kernel drops the lock when the process dies.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tempfile::NamedTempFile;

use crate::error::Result;
use crate::storage::disk_error;

/// The folder with the leases, claims and unfinished files of writers.
pub const WRITERS: &str = "_ndkeep/writers";

/// What this process is known by as a writer.
pub static WRITER_ID: LazyLock<String> = LazyLock::new(|| uuid::Uuid::new_v4().simple().to_string());

/// The lock and the folder of one writer: this process, or a dead one whose files it is cleaning up.
pub struct Lease {
    pub id: String,
    /// The table's folder.
    pub table: PathBuf,
    /// The writer's own folder within that.
    pub folder: PathBuf,
    _lock: File,
}

impl Lease {
    /// Takes the lease of this process. It makes the table's folder if there is none.
    pub fn take(table: &Path) -> Result<Self> {
        let folder = table.join(WRITERS).join(&*WRITER_ID);
        let take = || {
            fs::create_dir_all(&folder)?;
            let mut lock = File::create(folder.with_extension("lock"))?;
            // Without a lock the file stays empty, and then nobody takes this writer for dead.
            if lock.lock().is_ok() {
                lock.write_all(&host_name())?;
            }
            Ok(lock)
        };
        let lock = take().map_err(|error: io::Error| {
            let _ = fs::remove_file(folder.with_extension("lock"));
            let _ = fs::remove_dir(&folder);
            disk_error(table, error)
        })?;
        Ok(Self { id: WRITER_ID.clone(), table: table.into(), folder, _lock: lock })
    }

    /// Takes over the leases of writers that died on this host. Locks may not reach from one host to another.
    pub fn of_dead_writers(table: &Path) -> Vec<Self> {
        let entries = fs::read_dir(table.join(WRITERS)).into_iter().flatten().flatten();
        let take_over =
            |entry: fs::DirEntry| Self::take_over(table, entry.file_name().to_str()?.strip_suffix(".lock")?);
        entries.filter_map(take_over).collect()
    }

    /// Whether a writer is known to have died on this host.
    pub fn is_dead(table: &Path, id: &str) -> bool {
        Self::take_over(table, id).is_some()
    }

    fn take_over(table: &Path, id: &str) -> Option<Self> {
        // Files are removed by this id, so nothing else may pass for one.
        if id == *WRITER_ID || uuid::Uuid::try_parse(id).is_err() {
            return None;
        }
        let folder = table.join(WRITERS).join(id);
        let mut lock = File::options().read(true).write(true).open(folder.with_extension("lock")).ok()?;
        let mut host = Vec::new();
        lock.read_to_end(&mut host).ok()?;
        (host == host_name() && lock.try_lock().is_ok()).then(|| Self {
            id: id.into(),
            table: table.into(),
            folder,
            _lock: lock,
        })
    }

    /// Writes a file's content under a private name, and makes the folder that it is meant for.
    pub fn write_draft(&self, target: &Path, content: &[u8]) -> io::Result<NamedTempFile> {
        if let Some(folder) = target.parent() {
            fs::create_dir_all(folder)?;
        }
        // A temporary file is private by default, and this one will be part of the table.
        let usual = fs::Permissions::from_mode(0o666);
        let mut draft = tempfile::Builder::new().permissions(usual).tempfile_in(&self.folder)?;
        draft.write_all(content)?;
        Ok(draft)
    }

    /// Ends the lease of a writer that has left no data file behind.
    pub fn remove(&self) {
        let _ = fs::remove_dir_all(&self.folder);
        let _ = fs::remove_file(self.folder.with_extension("lock"));
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.id == *WRITER_ID {
            self.remove();
        }
    }
}

fn host_name() -> Vec<u8> {
    let mut name = [0u8; 256];
    // SAFETY: the buffer has the stated length.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) };
    name.into_iter().take_while(|&byte| byte != 0).chain(*b"\n").collect()
}
