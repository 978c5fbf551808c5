//! Asks whether remote files are still what an earlier download has shown, with one conditional request each.

use futures::StreamExt;

use super::copies::SPARE_BYTES;
use super::{Errand, requests_at_once};
use crate::error::Result;
use crate::runtime::block_on_interruptibly;
use crate::sources::site::Fetched;
use crate::sources::{Archive, Fingerprint, SourceFile, Unavailable};

impl Archive {
    /// For each file that is as before, the fingerprint to remember it by.
    ///
    /// The reply for one that has changed brings its content, which is kept for its reading if there is room.
    pub fn revalidate(&self, files: &[(&SourceFile, &Fingerprint)]) -> Result<Vec<Option<Fingerprint>>> {
        let is_as_listed = |(file, earlier): &(&SourceFile, &Fingerprint)| {
            file.fingerprint.as_ref().is_ok_and(|listed| listed.matches(earlier)).then(|| (*earlier).clone())
        };
        let mut confirmed: Vec<_> = files.iter().map(is_as_listed).collect();
        let is_to_ask = |position: &usize| confirmed[*position].is_none() && files[*position].1.can_be_revalidated();
        let mut errands =
            self.errands((0..files.len()).filter(is_to_ask).map(|position| (position, files[position].0)))?;
        errands.iter_mut().for_each(|errand| errand.wanted.earlier = Some(files[errand.position].1));

        if !errands.is_empty() {
            let at_once = requests_at_once(&errands);
            let ask = async |errand| (errand, self.ask(errand, at_once).await);
            let answers = futures::stream::iter(&errands).map(ask).buffer_unordered(at_once);
            for (errand, answer) in block_on_interruptibly(answers.collect::<Vec<_>>())? {
                confirmed[errand.position] = answer.map(|fingerprint| fingerprint.after(errand.wanted.earlier));
            }
        }
        Ok(confirmed)
    }

    /// Removes the copy that was kept of a file which turns out not to be needed.
    pub fn discard_copy(&self, file: &SourceFile) {
        self.copies.take(file);
    }

    async fn ask(&self, errand: &Errand<'_>, at_once: usize) -> Option<Fingerprint> {
        let room = (SPARE_BYTES - self.copies.spare_bytes()) / at_once as u64;
        let mut draft = self.copies.draft(&errand.wanted.location, room);
        match errand.site.fetch(&errand.wanted, &mut draft).await {
            Ok(Fetched::AsBefore(fingerprint)) => return Some(fingerprint),
            Ok(Fetched::Copied(fingerprint)) => self.copies.keep(errand.file, draft.finish(fingerprint)),
            // It is fetched in its turn.
            Err(Unavailable::TooLarge) => {}
            Err(unavailable) => self.copies.keep(errand.file, Err(unavailable)),
        }
        None
    }
}
