//! The folder that an export writes to. Files are made as [`Drafts`], and then appear in it whole or not at all.

mod bucket;
mod disk;

use std::path::PathBuf;

use ndkeep_decode::failure::{Failure, FailureKind};

use super::Target;
use super::guard::in_the_way;
use crate::error::Result;
use crate::report::Outcome;
use crate::storage::{Drafts, Medium, only_sources_on_the_web};

/// What a new file may take the place of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replacing {
    Nothing,
    /// Somebody else's file is there. That is no harm if it is the very same, as after copying the folder.
    OnlyItsEqual,
    Anything,
}

/// A finished file or Zarr store, and where it goes.
pub struct Finished<'a> {
    pub draft: PathBuf,
    pub path: &'a str,
    pub replacing: Replacing,
}

/// What became of a finished file, and its stamp.
pub type Published = Result<(Outcome, String), Failure>;

/// Paths are within the folder.
pub trait Folder {
    /// The absolute path or URI.
    fn location(&self, path: &str) -> String;
    /// The same without links in its folders. It fails if one leads out.
    fn resolve(&self, path: &str) -> Result<String, Failure>;
    /// A text that changes whenever the file or store at a path does. `None` if there is none.
    fn stamp(&self, path: &str) -> Result<Option<String>, Failure>;
    /// Reads a small file, if it is there.
    fn read(&self, path: &str) -> Result<Option<Vec<u8>>>;
    /// Makes the folder, and waits for any other export to it. It comes before the methods that write.
    fn begin_writing(&mut self) -> Result<()>;
    /// Where files are put together.
    fn drafts(&self) -> Result<&Drafts>;
    /// Writes a small file.
    fn write(&self, path: &str, content: Vec<u8>) -> Result<()>;
    /// Moves drafts to their places, and gives a result for each.
    fn publish(&self, files: &[Finished]) -> Result<Vec<Published>>;
}

/// Connects to a folder, which need not exist yet. With `only`, no other path will be asked about.
pub fn open(target: &Target, only: Option<&str>) -> Result<Box<dyn Folder>> {
    Ok(match Medium::of(&target.location) {
        Medium::Disk => Box::new(disk::Disk::new(&target.location)?),
        Medium::ObjectStore => Box::new(bucket::Prefix::list(target, only)?),
        Medium::Web => return Err(only_sources_on_the_web()),
    })
}

pub fn foreign_file() -> Failure {
    in_the_way("another file is at its place, which no export of this table has left there as it is")
        .hint("move that away, export to another folder, or replace it with --force")
}

fn not_written(cause: impl std::fmt::Display) -> Failure {
    Failure::new(FailureKind::Unwritable, format!("it cannot be written: {cause}"))
        .hint("check the folder's permissions and free space")
}
