//! A hidden folder for the files that one command is putting together: those of an export, or downloads.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use tempfile::TempDir;

const PREFIX: &str = ".ndkeep-drafts-";

/// It is locked while its command lives, and goes when this is dropped.
pub struct Drafts {
    folder: TempDir,
    lock: File,
    count: AtomicU64,
}

impl Drafts {
    /// Removes the drafts that killed commands have left in a folder.
    pub fn remove_abandoned(parent: &Path) {
        let entries = parent.read_dir().into_iter().flatten().flatten();
        for path in
            entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX)).map(|entry| entry.path())
        {
            // A command gives its folder a first file once it has the lock.
            if path.join("0").exists() && File::open(&path).is_ok_and(|folder| folder.try_lock().is_ok()) {
                let _ = std::fs::remove_dir_all(path);
            }
        }
    }

    /// Makes a folder within `parent`.
    pub fn new(parent: &Path) -> std::io::Result<Self> {
        let folder = TempDir::with_prefix_in(PREFIX, parent)?;
        let lock = File::open(folder.path())?;
        // Where there are no locks, nobody else can take this one either.
        let _ = lock.lock();
        let drafts = Self { folder, lock, count: AtomicU64::new(0) };
        File::create(drafts.next())?;
        Ok(drafts)
    }

    /// A path that nothing has yet. It has no extension, so that it does not pass for data.
    pub fn next(&self) -> PathBuf {
        self.folder.path().join(self.count.fetch_add(1, Ordering::Relaxed).to_string())
    }

    /// Makes these drafts last. For many small files, one call for the whole disk is far quicker than one for each.
    pub fn sync(&self, drafts: &[&Path]) -> std::io::Result<()> {
        #[cfg(target_os = "linux")]
        if drafts.len() > 1 || drafts.iter().any(|draft| draft.is_dir()) {
            return Ok(rustix::fs::syncfs(&self.lock)?);
        }
        for entry in drafts.iter().flat_map(walkdir::WalkDir::new) {
            File::open(entry?.path())?.sync_all()?;
        }
        self.lock.sync_all()
    }

    /// Frees the space of a draft, if it is still there.
    pub fn discard(draft: &Path) {
        // libhdf5 keeps a file open that it has failed to write, so removing alone would free nothing.
        let _ = File::options().write(true).truncate(true).open(draft);
        let _ = std::fs::remove_file(draft).or_else(|_| std::fs::remove_dir_all(draft));
    }
}
