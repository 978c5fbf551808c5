//! Decides for one path whether an export writes it.

use ndkeep_decode::failure::Failure;

use super::folder::{Folder, Replacing};
use super::guard::Guard;
use super::manifest::Entry;

pub enum Verdict {
    Unchanged,
    Write(Replacing),
}

pub struct Judge<'a> {
    pub folder: &'a dyn Folder,
    pub guard: &'a Guard<'a>,
    /// Whether a file that no export has left as it is may be replaced.
    pub force: bool,
}

impl Judge<'_> {
    /// `origin` is a digest of what the file would be made from, and `known` what an earlier export has noted.
    pub fn judge(&self, path: &str, origin: &str, known: Option<&Entry>) -> Result<Verdict, Failure> {
        let resolved = self.folder.resolve(path)?;
        self.guard.check_place(&self.folder.location(path), &resolved)?;
        let Some(stamp) = self.folder.stamp(path)? else { return Ok(Verdict::Write(Replacing::Nothing)) };
        let is_ours = known.is_some_and(|known| known.stamp.as_ref().is_none_or(|own| *own == stamp));
        if is_ours && known.is_some_and(|known| known.origin.as_deref() == Some(origin)) {
            return Ok(Verdict::Unchanged);
        }
        self.guard.check_existing(&resolved, is_ours)?;
        Ok(Verdict::Write(if is_ours || self.force { Replacing::Anything } else { Replacing::OnlyItsEqual }))
    }
}
