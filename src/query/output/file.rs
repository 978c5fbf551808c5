//! The file of `--output`, which appears whole or not at all.

use std::fs::File;
use std::io::{BufWriter, ErrorKind, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::runtime::{check_interrupt, stage};
use crate::storage::{disk_error, is_uri};
use crate::table::{Query, Scan, Snapshot};

/// What a new file may do, before the user's mask.
const MODE: u32 = 0o666;

/// An output that has been checked and opened. Until it is whole it has no name, so a kill leaves nothing.
pub struct OutputFile {
    content: File,
    path: PathBuf,
    /// Whether `content` is the target itself, such as a pipe or a device.
    is_direct: bool,
}

impl OutputFile {
    /// Refuses a place in the table that is being read, and one of its source files.
    pub fn create(given: &Path, snapshot: &Snapshot) -> Result<Self> {
        let refused = |cause: &str, hint: &str| Error::usage(format!("{}: {cause}", given.display())).hint(hint);
        if is_uri(&given.to_string_lossy()) {
            return Err(refused("--output takes a local file", "write it here, and copy it"));
        }
        let existing = given.metadata().ok();
        if existing.as_ref().is_some_and(|found| found.is_dir()) || given.to_string_lossy().ends_with('/') {
            return Err(refused("it is a folder", "name a file in it"));
        }
        if existing.as_ref().is_some_and(|found| !found.is_file()) {
            let content = File::options().write(true).open(given).map_err(|error| disk_error(given, error))?;
            return Ok(Self { content, path: given.into(), is_direct: true });
        }
        let path =
            resolve(given).map_err(|error| refused(&error.to_string(), "name a file in a folder that exists"))?;
        if Path::new(&snapshot.store().uri).canonicalize().is_ok_and(|table| path.starts_with(table)) {
            return Err(refused("it is inside the table", "choose another folder"));
        }
        if existing.is_some() && (is_source_name(given, snapshot)? || is_source_name(&path, snapshot)?) {
            return Err(refused(
                "it exists, and the table has a dataset from a file of that name",
                "choose another name",
            ));
        }
        let content = tempfile::tempfile_in(folder_of(&path)).map_err(|error| not_written(given, error))?;
        Ok(Self { content, path, is_direct: false })
    }

    /// Has `write` fill the file, and then puts it in place of any earlier one.
    pub fn fill(mut self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let mut out = BufWriter::with_capacity(1 << 20, Watched { file: &self.content, failure: None });
        let written = write(&mut out).and_then(|()| Ok(out.flush()?));
        match out.into_parts().0.failure {
            Some(failure) if failure.kind() != ErrorKind::BrokenPipe => return Err(not_written(&self.path, failure)),
            _ => written?,
        }
        stage("output-written");
        check_interrupt()?;
        if self.is_direct { Ok(()) } else { self.put_in_place().map_err(|error| not_written(&self.path, error)) }
    }

    fn put_in_place(&mut self) -> std::io::Result<()> {
        self.content.sync_all()?;
        let folder = folder_of(&self.path);
        let mut drafts = tempfile::Builder::new();
        drafts.prefix(".ndkeep-").permissions(std::fs::Permissions::from_mode(MODE));
        // A link cannot replace a file, so the whole file has another name for a moment.
        let draft = match drafts.make_in(folder, |name| link(&self.content, name)) {
            Ok(linked) => linked.into_temp_path(),
            Err(_) => {
                let mut copy = drafts.tempfile_in(folder)?;
                self.content.rewind()?;
                std::io::copy(&mut self.content, copy.as_file_mut())?;
                copy.as_file().sync_all()?;
                copy.into_temp_path()
            }
        };
        draft.persist(&self.path)?;
        File::open(folder)?.sync_all()
    }
}

/// Keeps the file's own error, which each format's writer would wrap in another way.
struct Watched<'a> {
    file: &'a File,
    failure: Option<std::io::Error>,
}

impl Write for Watched<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.file.write(bytes).map_err(|error| match error.kind() {
            ErrorKind::Interrupted => error,
            _ => self.failure.insert(error).kind().into(),
        })
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.file.flush()
    }
}

fn not_written(path: &Path, error: std::io::Error) -> Error {
    let error = Error::stopped(format!("{} cannot be written: {error}", path.display()));
    error.hint("check the folder's permissions and free space")
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// The absolute path without links, of a file that need not exist.
fn resolve(given: &Path) -> std::io::Result<PathBuf> {
    given.canonicalize().or_else(|_| {
        let absolute = std::path::absolute(given)?;
        Ok(folder_of(&absolute).canonicalize()?.join(absolute.file_name().unwrap_or_default()))
    })
}

fn is_source_name(path: &Path, snapshot: &Snapshot) -> Result<bool> {
    if !snapshot.has_global_attribute(ndkeep_decode::dataset::SOURCE_FILE) {
        return Ok(false);
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy().replace('\'', "''");
    let filter = format!("__global_attrs__.source_file = '{name}'");
    let query = Query { filter: Some(filter), limit: Some(1), ..Query::default() };
    Ok(!Scan::new(snapshot, &query)?.addresses()?.is_empty())
}

/// Names a file that has no name. Only Linux can, and not on every kind of disk.
fn link(file: &File, name: &Path) -> std::io::Result<()> {
    use rustix::fs::{AtFlags, CWD, linkat};
    let unnamed = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file));
    Ok(linkat(CWD, unnamed, CWD, name, AtFlags::SYMLINK_FOLLOW)?)
}
