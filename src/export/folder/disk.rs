//! A folder on a disk. A draft is synced, and then renamed into place.

use std::cell::OnceCell;
use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ndkeep_decode::failure::Failure;

use super::{Drafts, Finished, Folder, Published, Replacing, foreign_file, not_written};
use crate::error::{Error, Result};
use crate::export::guard::in_the_way;
use crate::report::Outcome;
use crate::runtime::{check_interrupt, stage};
use crate::sources::{Digest, Fingerprint};
use crate::storage::disk_error;

pub struct Disk {
    given: PathBuf,
    /// Without links.
    real: PathBuf,
    drafts: OnceCell<Drafts>,
    /// Comes last, so that it is held until the drafts are gone.
    lock: Option<File>,
}

/// A path without the links in that part of it which exists.
fn without_links(path: &Path) -> PathBuf {
    let resolve = |existing: &Path| Some(existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?));
    path.ancestors().find_map(resolve).unwrap_or(path.into()).components().collect()
}

fn are_equal(one: &Path, other: &Path) -> bool {
    let size = |path| Fingerprint::of(path).map(|(found, _)| found.size).ok();
    let digest = |path: &Path| Digest::of(path, path.is_dir(), &mut || Ok(())).ok();
    size(one) == size(other) && digest(one).is_some_and(|digest_of_one| Some(digest_of_one) == digest(other))
}

impl Disk {
    pub fn new(location: &str) -> Result<Self> {
        let given = PathBuf::from(location);
        if given.exists() && !given.is_dir() {
            return Err(Error::usage(format!("{location} is not a folder")).hint("name a folder to export to"));
        }
        Ok(Self { real: without_links(&given), given, drafts: OnceCell::new(), lock: None })
    }

    fn move_into_place(&self, drafts: &Drafts, file: &Finished) -> Published {
        let target = self.real.join(file.path);
        let outcome = match target.symlink_metadata() {
            Err(_) => Outcome::Added,
            // It has come meanwhile, or the disk takes two of our names for one.
            Ok(_) if file.replacing == Replacing::Nothing => return Err(foreign_file()),
            Ok(_) if are_equal(&file.draft, &target) => Outcome::Unchanged,
            Ok(_) if file.replacing == Replacing::OnlyItsEqual => return Err(foreign_file()),
            Ok(found) if found.is_dir() && !file.draft.is_dir() => return Err(in_the_way("a folder is at its place")),
            Ok(_) => Outcome::Replaced,
        };
        if outcome != Outcome::Unchanged {
            target.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(not_written)?;
            // A folder cannot be renamed over anything.
            let old = (outcome == Outcome::Replaced && file.draft.is_dir()).then(|| drafts.next());
            old.iter().try_for_each(|old| std::fs::rename(&target, old)).map_err(not_written)?;
            std::fs::rename(&file.draft, &target).map_err(not_written)?;
            old.iter().for_each(|old| Drafts::discard(old));
            stage("export-published");
        }
        Ok((outcome, self.stamp(file.path)?.unwrap_or_default()))
    }
}

impl Folder for Disk {
    fn location(&self, path: &str) -> String {
        self.given.join(path).to_string_lossy().into()
    }

    fn resolve(&self, path: &str) -> Result<String, Failure> {
        let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
        let parent = if folders.is_empty() { self.real.clone() } else { without_links(&self.real.join(folders)) };
        if !parent.starts_with(&self.real) {
            return Err(in_the_way("a link on its path leads out of the folder"));
        }
        Ok(parent.join(name).components().collect::<PathBuf>().to_string_lossy().into())
    }

    fn stamp(&self, path: &str) -> Result<Option<String>, Failure> {
        let path = self.real.join(path);
        match path.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Ok(found) if found.is_symlink() => Ok(Some("link".into())),
            _ => {
                let (found, _) = Fingerprint::of(&path).map_err(not_written)?;
                Ok(Some(format!("{} {}", found.bytes(), found.modified)))
            }
        }
    }

    fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        match std::fs::read(self.real.join(path)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(|error| disk_error(&self.given.join(path), error)),
        }
    }

    fn begin_writing(&mut self) -> Result<()> {
        let opened = std::fs::create_dir_all(&self.real).and_then(|()| File::open(&self.real));
        let lock = self.lock.insert(opened.map_err(|error| disk_error(&self.given, error))?);
        // Some network disks have no locks. Each file is still whole there.
        while let Err(TryLockError::WouldBlock) = lock.try_lock() {
            check_interrupt()?;
            std::thread::sleep(Duration::from_millis(50));
        }
        Drafts::remove_abandoned(&self.real);
        Ok(())
    }

    fn drafts(&self) -> Result<&Drafts> {
        if let Some(drafts) = self.drafts.get() {
            return Ok(drafts);
        }
        let drafts = Drafts::new(&self.real).map_err(|error| disk_error(&self.given, error))?;
        Ok(self.drafts.get_or_init(|| drafts))
    }

    fn write(&self, path: &str, content: Vec<u8>) -> Result<()> {
        let drafts = self.drafts()?;
        let draft = drafts.next();
        let written = std::fs::write(&draft, content).and_then(|()| drafts.sync(&[&draft]));
        written
            .and_then(|()| std::fs::rename(draft, self.real.join(path)))
            .map_err(|error| disk_error(&self.given, error))
    }

    fn publish(&self, files: &[Finished]) -> Result<Vec<Published>> {
        let drafts = self.drafts()?;
        let all: Vec<&Path> = files.iter().map(|file| file.draft.as_path()).collect();
        drafts.sync(&all).map_err(|error| disk_error(&self.given, error))?;
        let published = files.iter().map(|file| self.move_into_place(drafts, file)).collect();
        all.into_iter().for_each(Drafts::discard);
        Ok(published)
    }
}
