//! Walks the folders that a pattern can match, and no others.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ndkeep_decode::warning::{Warning, WarningKind};

use super::named::is_store_name;
use super::pattern::Part;
use super::site::Site;
use super::{Fingerprint, Listing, Named, Pattern, Presence, Root, Search, SourceFile};
use crate::error::{Error, Result};

/// A folder with one of these files is a Zarr store.
pub const STORE_MARKS: [&str; 4] = ["zarr.json", ".zgroup", ".zarray", ".zmetadata"];

/// The file systems of this machine.
pub struct Disk;

impl Site for Disk {
    fn list(&self, pattern: &Pattern, search: &Search, root: &Root, listing: &mut Listing) -> Result<()> {
        list(pattern, search, root, listing)
    }

    /// A look costs so little here that a version in an index is not needed.
    fn describe(&self, named: &[&Named], root: &Root) -> Result<Vec<SourceFile>> {
        Ok(named.iter().map(|file| describe(file.location.clone().into(), root)).collect())
    }

    fn presence(&self, location: &str, _: &Root) -> Presence {
        presence(location.as_ref())
    }
}

/// Adds the files that a pattern matches to a listing, with warnings about near misses.
fn list(pattern: &Pattern, search: &Search, root: &Root, listing: &mut Listing) -> Result<()> {
    let folder = Path::new(&pattern.folder);
    if fs::metadata(folder).is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        return if search.optional { Ok(()) } else { Err(missing_folder(&pattern.folder)) };
    }
    let mut walk = Walk { search, root, listing, ancestors: Vec::new(), other_case: Vec::new() };
    walk.folder(folder, &pattern.parts)?;
    if let Some(example) = walk.other_case.iter().min() {
        let count = walk.other_case.len();
        let example = root.relative(example);
        let message =
            format!("the pattern misses {count} file(s) only by letter case, such as {example}; [nN] matches both");
        listing.warnings.push(Warning::new(WarningKind::LetterCase, message));
    }
    Ok(())
}

/// The error for a folder that a pattern needs.
pub fn missing_folder(folder: &str) -> Error {
    Error::stopped(format!("the folder {folder} does not exist"))
        .hint("check the path and the mount, or set `optional: true` if the folder may be absent")
}

/// Bytes that are not UTF-8 are written as `\xNN`, so that different names stay different.
pub fn printable(name: &OsStr) -> String {
    let chunk = |chunk: std::str::Utf8Chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii());
    name.to_str().map_or_else(|| name.as_bytes().utf8_chunks().map(chunk).collect(), String::from)
}

/// Looks at one path. What keeps it from that becomes the file's failure.
pub fn describe(path: PathBuf, root: &Root) -> SourceFile {
    let found = Fingerprint::of(&path);
    let is_folder = matches!(found, Ok((_, true)));
    let fingerprint = found.map(|(fingerprint, _)| fingerprint).map_err(Into::into);
    let file = SourceFile::new(root.relative(&printable(path.as_os_str())), is_folder, fingerprint);
    file.at(path.to_str().is_none().then_some(path))
}

/// A file is gone when a folder above it can be looked at and lacks the next name on the way down.
fn presence(path: &Path) -> Presence {
    for (height, place) in path.ancestors().enumerate() {
        match fs::symlink_metadata(place) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            Err(_) => break,
            Ok(_) if height == 0 => return Presence::There,
            Ok(_) if place.exists() => return Presence::Gone,
            // A link to nowhere.
            Ok(_) => break,
        }
    }
    Presence::Unknown
}

fn is_store(folder: &Path) -> bool {
    STORE_MARKS.iter().any(|mark| folder.join(mark).exists())
}

struct Walk<'a> {
    search: &'a Search<'a>,
    root: &'a Root,
    listing: &'a mut Listing,
    /// Device and inode of each folder that `**` is inside, against links that loop.
    ancestors: Vec<(u64, u64)>,
    other_case: Vec<String>,
}

impl Walk<'_> {
    fn is_excluded(&self, folder: &Path) -> bool {
        self.search.excludes_folder(&printable(folder.as_os_str()))
    }

    fn folder(&mut self, folder: &Path, parts: &[Part]) -> Result<()> {
        crate::runtime::check_interrupt()?;
        let unlistable = |error: io::Error| {
            Error::stopped(format!("the folder {} cannot be listed: {error}", folder.display()))
                .hint("check the path, its permissions and the mount")
        };
        let descends = matches!(parts[0], Part::AnyDepth);
        let (part, rest) = parts[usize::from(descends)..].split_first().expect("a pattern ends in a name");
        let entries = match fs::read_dir(folder) {
            Err(_) if self.is_excluded(folder) => return Ok(()),
            entries => entries.map_err(unlistable)?,
        };
        let depth = self.ancestors.len();
        if descends {
            let metadata = fs::metadata(folder).map_err(unlistable)?;
            if self.ancestors.contains(&(metadata.dev(), metadata.ino())) {
                return Ok(());
            }
            self.ancestors.push((metadata.dev(), metadata.ino()));
        }
        for entry in entries {
            let entry = entry.map_err(unlistable)?;
            let name = printable(&entry.file_name());
            let kind = entry.file_type().map_err(unlistable)?;
            let accepted = part.accepts(&name, false);
            let path = entry.path();
            let is_folder = kind.is_dir() || kind.is_symlink() && path.is_dir();
            // A link to a mount that has gone must not pass for an empty folder.
            let dangles = !is_folder && kind.is_symlink() && !path.exists() && !self.is_excluded(&path);
            if dangles && !rest.is_empty() && accepted {
                return Err(missing_folder(&path.display().to_string()));
            } else if dangles && !accepted && descends && parts[0].accepts(&name, false) {
                let message = format!("the link {} leads nowhere, so no file behind it is listed", path.display());
                self.listing.warnings.push(Warning::new(WarningKind::DanglingLink, message));
            } else if !is_folder && rest.is_empty() && accepted {
                self.listing.files.push(describe(path, self.root));
            } else if !is_folder && rest.is_empty() && part.differs_only_in_case(&name) {
                self.other_case.push(printable(path.as_os_str()));
            } else if is_folder && (accepted || descends) {
                // A folder named like a store may be one that is still being written.
                if is_store(&path) || accepted && rest.is_empty() && is_store_name(&name) {
                    self.listing.files.extend((accepted && rest.is_empty()).then(|| describe(path, self.root)));
                    continue;
                }
                if accepted && !rest.is_empty() {
                    self.folder(&path, rest)?;
                } else if accepted && matches!(part, Part::Name { glob: None, .. }) {
                    let message =
                        format!("{} is a folder, not a file; \"{name}/*\" takes the files in it", path.display());
                    self.listing.warnings.push(Warning::new(WarningKind::FolderNotFile, message));
                }
                if descends && parts[0].accepts(&name, false) {
                    self.folder(&path, parts)?;
                }
            }
        }
        self.ancestors.truncate(depth);
        Ok(())
    }
}
