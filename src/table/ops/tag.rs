//! Gives a version a name, and takes it away. `store/tags.rs` has the files.

use std::sync::Arc;

use object_store::PutMode;

use super::claims::Claim;
use crate::error::Result;
use crate::runtime::stage;
use crate::table::read::snapshot::Snapshot;
use crate::table::store::Store;
use crate::table::store::tags::{self, Tag};

/// What came of setting a tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tagged {
    /// The version has the tag, now or from before.
    Set,
    /// This other version has it, and it may not move.
    StaysAt(u64),
}

impl Store {
    /// Tags a version, unless a cleanup has freed it or is about to.
    pub fn set_tag(self: &Arc<Self>, name: &str, version: u64, may_move: bool) -> Result<Tagged> {
        loop {
            let mode = match self.read_tag(name)? {
                None => PutMode::Create,
                Some(Tag::Damaged) if may_move => PutMode::Overwrite,
                Some(tag) => match tag.version(name)? {
                    holder if holder == version => return Ok(Tagged::Set),
                    _ if may_move => PutMode::Overwrite,
                    holder => return Ok(Tagged::StaysAt(holder)),
                },
            };
            let _held = Claim::hold(self, version)?;
            let dataset = Snapshot::at(self, version)?.dataset;
            self.ensure_files_exist(&dataset.manifest)?;
            stage("before-tag");
            let content = tags::file_content(version, dataset.manifest_location().size.unwrap_or(0));
            // Another run may make the tag in the same moment, and then we look again.
            if self.write_durably(&tags::file_of(name), content.into(), mode)? {
                return Ok(Tagged::Set);
            }
        }
    }

    /// Removes a tag. Returns the version that had it, unless its file was damaged.
    pub fn remove_tag(&self, name: &str) -> Result<Option<u64>> {
        let version = match self.read_tag(name)?.ok_or_else(|| self.unknown_tag(name))? {
            Tag::Damaged => None,
            tag => Some(tag.version(name)?),
        };
        self.remove(&self.path(&tags::file_of(name)))?;
        Ok(version)
    }
}
