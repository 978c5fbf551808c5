//! Gets an index or a list of files, wherever it is.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::error::{Error, Result};
use crate::runtime::block_on_interruptibly;
use crate::sources::site::{Fetched, Wanted};
use crate::sources::{Archive, Fingerprint, Named, Unavailable};
use crate::storage::Medium;

/// What a request for a document has brought.
pub enum Document {
    Here(LocalDocument),
    AsBefore,
    /// With the error for whoever needs it.
    Missing(Error),
}

/// A document that can be opened for as long as this lives.
pub struct LocalDocument {
    pub path: PathBuf,
    pub fingerprint: Fingerprint,
    _copy: Option<TempPath>,
}

impl Archive {
    /// Fetches a document, unless it still has the `earlier` fingerprint.
    pub(in crate::sources) fn document(
        &self,
        named: &Named,
        earlier: Option<&Fingerprint>,
        max_bytes: u64,
    ) -> Result<Document> {
        let Named { location, link, .. } = named;
        let Some(site) = self.remote_site(Medium::of(location)) else { return Ok(on_disk(location, earlier)) };
        site.connect(location)?;
        let listed = &Fingerprint::unmeasured(None);
        let earlier = earlier.filter(|earlier| earlier.can_be_revalidated());
        let wanted = Wanted { location: location.clone(), link: link.as_deref(), listed, earlier, has_lines: true };
        let mut draft = self.copies.draft(location, max_bytes);
        let copy = match block_on_interruptibly(site.fetch(&wanted, &mut draft))? {
            Ok(Fetched::AsBefore(_)) => return Ok(Document::AsBefore),
            Ok(Fetched::Copied(fingerprint)) => draft.finish(fingerprint),
            Err(unavailable) => Err(unavailable),
        };
        let error = |message: &str, hint: &str| Error::stopped(message).hint(hint).context(location);
        match copy {
            Ok(copy) => {
                let (path, fingerprint) = (copy.path.to_path_buf(), copy.fingerprint);
                Ok(Document::Here(LocalDocument { path, fingerprint, _copy: Some(copy.path) }))
            }
            Err(Unavailable::Missing(failure)) => Ok(Document::Missing(error(&failure.message, "check the address"))),
            Err(Unavailable::Failed(failure)) => Err(error(&failure.message, &failure.hint)),
            Err(Unavailable::Changed) => Err(error("it changed while it was fetched", "run again")),
            Err(Unavailable::TooLarge) => {
                Err(error(&format!("it is larger than {}", bytesize::ByteSize(max_bytes)), "divide it"))
            }
        }
    }
}

fn on_disk(path: &str, earlier: Option<&Fingerprint>) -> Document {
    let fingerprint = match Fingerprint::of(Path::new(path)) {
        Ok((now, _)) if earlier.is_some_and(|earlier| earlier.matches(&now)) => return Document::AsBefore,
        Ok((now, _)) => now,
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return Document::Missing(Error::stopped(format!("{path} cannot be read: {error}")).hint("check the path"));
        }
        // A pipe has no fingerprint. Any other cause shows when the file is opened.
        Err(_) => Fingerprint::unmeasured(None),
    };
    Document::Here(LocalDocument { path: path.into(), fingerprint, _copy: None })
}
