//! What a step does with one file, given what the table has under its key.

use ndkeep_decode::failure::{Failure, FailureKind, Warning};

use crate::recipe::Policy;
use crate::sources::{Digest, Fingerprint};
use crate::table::{Entry, Source};

pub struct Candidate<'a> {
    pub path: &'a str,
    pub fingerprint: &'a Fingerprint,
    pub rank: i64,
    pub digest: Option<Digest>,
}

/// What has become of the file that a row was read from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OwnFile {
    Present,
    Gone,
    /// Gone from a place that a `sync` step mirrors.
    Withdrawn,
}

pub enum Verdict {
    Add,
    Replace(Option<Warning>),
    Unchanged,
    Superseded(Option<Warning>),
    Fail(Failure),
    NeedsDigest,
}

pub fn vouches(stored: &Source, path: &str, fingerprint: &Fingerprint) -> bool {
    *stored.path == *path && stored.fingerprint.vouches_for(fingerprint)
}

pub fn judge(
    policy: Policy,
    file: &Candidate,
    entry: Option<&Entry>,
    own_file: impl FnOnce(&Source) -> OwnFile,
) -> Verdict {
    let Some(entry) = entry else { return Verdict::Add };
    let Some(stored) = &entry.source else {
        if policy == Policy::Ingest {
            return Verdict::Unchanged;
        }
        let message = format!(
            "it replaces {} dataset(s) from Python or lance-nd that had its key as `source_file`",
            entry.rows.len()
        );
        return Verdict::Replace(Some(Warning::new("replaces_written", message)));
    };
    if stored.rank < file.rank {
        return Verdict::Replace(None);
    }
    let own_file = if *stored.path == *file.path { OwnFile::Present } else { own_file(stored) };
    if own_file == OwnFile::Withdrawn {
        let message = format!("it replaces {}, which is gone and had the higher rank {}", stored.path, stored.rank);
        return Verdict::Replace((stored.rank > file.rank).then(|| Warning::new("lower_rank", message)));
    }
    let is_same = match file.digest {
        Some(digest) => digest == stored.digest,
        None if vouches(stored, file.path, file.fingerprint) => true,
        None if stored.fingerprint.size != file.fingerprint.size => false,
        None => return Verdict::NeedsDigest,
    };
    match policy {
        Policy::Sync if is_same && own_file == OwnFile::Gone && stored.rank == file.rank => Verdict::Replace(None),
        _ if is_same => Verdict::Unchanged,
        _ if stored.rank > file.rank => superseded(file, stored),
        Policy::Correct => Verdict::Replace(None),
        _ if stored.corrected => superseded(file, stored),
        Policy::Sync => Verdict::Replace(None),
        Policy::Ingest => {
            let (then, now) = (stored.fingerprint.size, file.fingerprint.size);
            let message = format!(
                "the table has other content under its key, from {} ({then} bytes then, {now} now)",
                stored.path
            );
            Verdict::Fail(Failure::new(FailureKind::Changed, message))
        }
    }
}

fn superseded(file: &Candidate, stored: &Source) -> Verdict {
    let is_newer = stored.corrected && file.fingerprint.modified > stored.fingerprint.modified;
    let warning = || {
        Warning::new(
            "newer_than_correction",
            format!("it was modified after {}, the correction that supersedes it", stored.path),
        )
    };
    Verdict::Superseded(is_newer.then(warning))
}
