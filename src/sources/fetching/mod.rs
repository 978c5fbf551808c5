//! Local copies of remote files.
//!
//! `downloads` fetches a step's files ahead of their reading, as far as there is `room`. `revalidation` asks whether
//! files are still what they were, and `document` fetches one index or list. All of them write `copies`.

mod copies;
mod document;
mod downloads;
mod revalidation;
mod room;

pub use copies::{Copies, Draft};
pub use document::Document;
pub use downloads::{Afterwards, Downloads};

use super::site::{RemoteSite, Wanted};
use super::{Archive, SourceFile};
use crate::error::Result;

/// A listed file, and the site to ask for it.
struct Errand<'a> {
    /// Among the files that were asked about.
    position: usize,
    site: &'a dyn RemoteSite,
    file: &'a SourceFile,
    wanted: Wanted<'a>,
}

impl Archive {
    /// One errand for each of these files that can be fetched. Each comes with its position.
    fn errands<'a>(&'a self, files: impl Iterator<Item = (usize, &'a SourceFile)>) -> Result<Vec<Errand<'a>>> {
        let mut errands = Vec::new();
        for (position, file) in files.filter(|(_, file)| !file.is_folder) {
            if let Some(site) = self.remote_site(self.root.medium_of(&file.path))
                && let Ok(listed) = &file.fingerprint
            {
                let location = self.root.resolve(&file.path);
                site.connect(&location)?;
                let wanted = Wanted { location, link: file.link(), listed, earlier: None, has_lines: false };
                errands.push(Errand { position, site, file, wanted });
            }
        }
        Ok(errands)
    }
}

/// Files from several sites are fetched at the pace of the most careful one.
fn requests_at_once(errands: &[Errand]) -> usize {
    errands.iter().map(|errand| errand.site.requests_at_once()).min().unwrap_or(1)
}
