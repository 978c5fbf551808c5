//! What a step does with one file, given what the table has under its key.

use ndkeep_decode::failure::{Failure, FailureKind};
use ndkeep_decode::warning::{Warning, WarningKind};

use crate::recipe::Policy;
use crate::sources::{Digest, Fingerprint};
use crate::table::{Entry, Source};

/// A listed file that may add a dataset, or replace one.
pub struct Candidate<'a> {
    pub path: &'a str,
    pub fingerprint: &'a Fingerprint,
    pub rank: i64,
    pub digest: Option<Digest>,
}

/// What has become of the file that a row was read from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnFile {
    /// It is there, or is not known to be gone.
    Present,
    /// Gone from a place that no `sync` step mirrors.
    Gone,
    /// Gone from a place that a `sync` step mirrors, so its row yields the key to any other file.
    GoneFromMirror,
}

/// What a step is to do with a file.
#[derive(Debug)]
pub enum Verdict {
    Add,
    Replace(Option<Warning>),
    /// The table has this content under the key, with other fixes. Once the file is read, this says how they differ.
    Refix(Option<String>),
    /// `undo` has taken this content out.
    Held,
    /// The table has this content under the key.
    Unchanged,
    /// What the table has under the key takes precedence: a higher rank, a correction, or a later state of the file.
    Superseded(Option<Warning>),
    Fail(Failure),
    /// Ask again when the file's digest is known.
    NeedsDigest,
}

/// Applies a step's policy to a file. `entry` is what the table has under the file's key.
///
/// `own_file` is called only when the entry is from another path or rank, since it may have to ask the file system.
pub fn judge(
    policy: Policy,
    file: &Candidate,
    entry: Option<&Entry>,
    own_file: impl FnOnce(&Source) -> OwnFile,
) -> Verdict {
    let Some(entry) = entry else { return Verdict::Add };
    let Some(stored) = &entry.source else { return judge_against_rows_without_file(policy, entry) };
    if stored.rank < file.rank {
        return Verdict::Replace(None);
    }
    let is_same_path = *stored.path == *file.path;
    let own_file = if is_same_path && stored.rank == file.rank { OwnFile::Present } else { own_file(stored) };
    if own_file == OwnFile::GoneFromMirror {
        let message = format!("it replaces {}, which is gone and had the higher rank {}", stored.path, stored.rank);
        return Verdict::Replace((stored.rank > file.rank).then(|| Warning::new(WarningKind::LowerRank, message)));
    }
    let is_same_content = match file.digest {
        Some(digest) => digest == stored.digest,
        None if is_same_path && stored.fingerprint.matches(file.fingerprint) => true,
        None if !file.fingerprint.may_have_size(stored.fingerprint.size) => false,
        None => return Verdict::NeedsDigest,
    };
    if is_same_content {
        // A mirror follows a file that has moved, so that its row has the new path.
        let has_moved = policy == Policy::Sync && own_file == OwnFile::Gone && stored.rank == file.rank;
        return if has_moved { Verdict::Replace(None) } else { Verdict::Unchanged };
    }
    if stored.rank > file.rank {
        return superseded(file, stored);
    }
    // What is left is other content at the same rank.
    match policy {
        Policy::Correct => Verdict::Replace(None),
        Policy::Ingest | Policy::Sync if stored.corrected => superseded(file, stored),
        Policy::Sync => Verdict::Replace(None),
        Policy::Ingest => {
            let now = file.fingerprint.size.map(|size| format!(", {size} now")).unwrap_or_default();
            let (path, then) = (&stored.path, stored.fingerprint.bytes());
            let message = format!("the table has other content under its key, from {path} ({then} bytes then{now})");
            Verdict::Fail(Failure::new(FailureKind::Changed, message))
        }
    }
}

/// Rows from Python or lance-nd have no source details, so nothing tells whether they hold the file's content.
fn judge_against_rows_without_file(policy: Policy, entry: &Entry) -> Verdict {
    if policy == Policy::Ingest {
        return Verdict::Unchanged;
    }
    let count = entry.rows.len();
    let message = format!("it replaces {count} dataset(s) from Python or lance-nd that had its key as `source_file`");
    Verdict::Replace(Some(Warning::new(WarningKind::ReplacesWritten, message)))
}

fn superseded(file: &Candidate, stored: &Source) -> Verdict {
    if stored.corrected && file.fingerprint.modified > stored.fingerprint.modified {
        let message = format!("it was modified after {}, the correction that supersedes it", stored.path);
        return Verdict::Superseded(Some(Warning::new(WarningKind::NewerThanCorrection, message)));
    }
    Verdict::Superseded(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLICIES: [Policy; 3] = [Policy::Ingest, Policy::Correct, Policy::Sync];
    const AS_STORED: Fingerprint = Fingerprint { size: Some(100), modified: 50, etag: None };
    static TOUCHED: Fingerprint = Fingerprint { size: Some(100), modified: 60, etag: None };
    const SAME: Option<Digest> = Some(Digest([1; 32]));
    const OTHER: Option<Digest> = Some(Digest([2; 32]));

    /// From `old/a.nc`, with the rank 2.
    fn stored(corrected: bool) -> Entry {
        let source = Source {
            path: "old/a.nc".into(),
            fingerprint: AS_STORED,
            digest: SAME.unwrap(),
            rank: 2,
            corrected,
            options: "".into(),
            root: None,
            is_complete: Some(true),
            fixed: None,
        };
        Entry { source: Some(source), rows: Vec::new() }
    }

    fn newcomer(rank: i64, digest: Option<Digest>) -> Candidate<'static> {
        Candidate { path: "in/a.nc", fingerprint: &TOUCHED, rank, digest }
    }

    /// What `ingest`, `correct` and `sync` say, each with the kind of its warning or failure.
    fn verdicts(file: &Candidate, entry: Option<&Entry>, own_file: OwnFile) -> [String; 3] {
        POLICIES.map(|policy| match judge(policy, file, entry, |_| own_file) {
            Verdict::Add => "add".into(),
            Verdict::Replace(None) => "replace".into(),
            Verdict::Replace(Some(warning)) => format!("replace, {}", warning.kind),
            Verdict::Unchanged => "unchanged".into(),
            Verdict::Superseded(None) => "superseded".into(),
            Verdict::Superseded(Some(warning)) => format!("superseded, {}", warning.kind),
            Verdict::Fail(failure) => format!("fail, {}", failure.kind),
            Verdict::NeedsDigest => "needs digest".into(),
            other @ (Verdict::Refix(_) | Verdict::Held) => panic!("no policy gives {other:?}"),
        })
    }

    #[test]
    fn each_line_of_the_policy_table_holds() {
        const NEWER: &str = "superseded, newer_than_correction";
        for (entry, rank, digest, expected) in [
            (None, 2, OTHER, ["add"; 3]),
            (Some(stored(false)), 3, OTHER, ["replace"; 3]),
            (Some(stored(true)), 3, SAME, ["replace"; 3]),
            (Some(stored(false)), 2, SAME, ["unchanged"; 3]),
            (Some(stored(false)), 1, SAME, ["unchanged"; 3]),
            (Some(stored(false)), 1, OTHER, ["superseded"; 3]),
            (Some(stored(true)), 2, OTHER, [NEWER, "replace", NEWER]),
            (Some(stored(false)), 2, OTHER, ["fail, changed", "replace", "replace"]),
        ] {
            let found = verdicts(&newcomer(rank, digest), entry.as_ref(), OwnFile::Present);
            assert_eq!(found, expected, "rank {rank} against {entry:?}");
        }
    }

    #[test]
    fn a_digest_is_asked_for_only_where_path_size_and_time_cannot_tell() {
        let longer = Fingerprint { size: Some(101), ..AS_STORED };
        for (path, fingerprint, expected) in [
            ("old/a.nc", &AS_STORED, "unchanged"),
            ("old/a.nc", &TOUCHED, "needs digest"),
            ("in/a.nc", &AS_STORED, "needs digest"),
            ("old/a.nc", &longer, "fail, changed"),
        ] {
            let file = Candidate { path, fingerprint, rank: 2, digest: None };
            assert_eq!(verdicts(&file, Some(&stored(false)), OwnFile::Present)[0], expected, "{path} {fingerprint:?}");
        }
    }

    #[test]
    fn only_a_sync_follows_a_file_that_has_moved() {
        let found = verdicts(&newcomer(2, SAME), Some(&stored(false)), OwnFile::Gone);
        assert_eq!(found, ["unchanged", "unchanged", "replace"]);
    }

    #[test]
    fn a_file_that_is_gone_from_a_mirror_yields_its_key_even_to_a_lower_rank() {
        let entry = stored(true);
        assert_eq!(verdicts(&newcomer(2, OTHER), Some(&entry), OwnFile::GoneFromMirror), ["replace"; 3]);
        assert_eq!(verdicts(&newcomer(1, OTHER), Some(&entry), OwnFile::GoneFromMirror), ["replace, lower_rank"; 3]);
    }

    #[test]
    fn ingest_leaves_rows_from_python_and_the_others_replace_them_with_a_warning() {
        let entry = Entry { source: None, rows: Vec::new() };
        let found = verdicts(&newcomer(0, None), Some(&entry), OwnFile::Present);
        assert_eq!(found, ["unchanged", "replace, replaces_written", "replace, replaces_written"]);
    }
}
