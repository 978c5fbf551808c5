//! Plans the rounds of a loading step: for each key, which file to read next, if any.

use ndkeep_decode::failure::{Failure, FailureKind};

use super::digests::{DigestCache, find_digests};
use super::loading::Loading;
use super::policy::{OwnFile, Verdict};
use crate::error::Result;
use crate::recipe::Policy;
use crate::report::Outcome;
use crate::run::session::{Context, Session};
use crate::sources::Digest;
use crate::table::Ledger;

const NAMED_RIVALS: usize = 10;

/// The files to read next, at most one for each key, in the order of their paths.
pub type Round = Vec<ChosenFile>;

/// A file that is to add a dataset, or to replace one.
#[derive(Clone, Copy)]
pub struct ChosenFile {
    /// Its position in `Loading::files`.
    pub file: usize,
    /// The digest that the table had under its key when it was chosen.
    pub stored_digest: Option<Digest>,
}

/// Makes one round after the other, until every file has an outcome.
pub struct Rounds {
    /// The files of the keys that are still open, by key and then from the highest rank down.
    open: Vec<usize>,
    pub digest_cache: DigestCache,
}

/// What is to happen next for one key.
enum Decision {
    /// At least one more of its files has got an outcome. Any others are for the next round.
    NothingToRead,
    Read(usize),
    /// The digests of these files must be known first.
    NeedsDigests(Vec<usize>),
}

/// How the files compare that have one key and one rank.
enum Tie {
    SameContent,
    DifferentContent,
    /// Only the digests of these files can tell.
    NeedsDigests(Vec<usize>),
}

impl Rounds {
    /// Takes the files that `Loading::admit_files` has returned.
    pub fn new(loading: &Loading, open: Vec<usize>) -> Self {
        Self { open, digest_cache: DigestCache::of_step(loading.context, loading.step) }
    }

    /// Settles the files that need no reading, and chooses those to read. Returns `None` when no key is open.
    pub fn plan_next(&mut self, loading: &mut Loading, session: &mut Session) -> Result<Option<Round>> {
        let files = loading.files;
        let have_one_key = |left: &usize, right: &usize| files[*left].key() == files[*right].key();
        loop {
            let is_open = |group: &&[usize]| group.iter().any(|&file| loading.outcome(file).is_none());
            self.open = self.open.chunk_by(have_one_key).filter(is_open).flatten().copied().collect();
            if self.open.is_empty() {
                return Ok(None);
            }

            let mut to_read = Vec::new();
            let mut to_digest = Vec::new();
            for group in self.open.chunk_by(have_one_key) {
                match decide(loading, group, &session.ledger) {
                    Decision::NothingToRead => {}
                    Decision::Read(file) => to_read.push(file),
                    Decision::NeedsDigests(files) => to_digest.extend(files),
                }
            }
            if to_digest.is_empty() {
                return Ok(Some(make_round(loading, to_read, &session.ledger)));
            }
            // Every key is decided anew afterwards, so that all reads are in one round, in the order of their paths.
            find_digests(to_digest, loading, session, &mut self.digest_cache)?;
        }
    }
}

fn make_round(loading: &Loading, mut files: Vec<usize>, ledger: &Ledger) -> Round {
    files.sort_unstable();
    if let Some(failed) = loading.stopping_file() {
        // The step is about to stop. It commits what it would have if it had met the failure while reading: the
        // batches that are complete before that file.
        let before = files.partition_point(|&file| file < failed);
        files.truncate(before - before % loading.load.commit_every);
    }
    let choose = |file| {
        let stored_digest = ledger.source_of(loading.key(file)).map(|stored| stored.digest);
        ChosenFile { file, stored_digest }
    };
    files.into_iter().map(choose).collect()
}

/// Decides for one key. `group` is its files from the highest rank down, and at least one of them is open.
fn decide(loading: &mut Loading, group: &[usize], ledger: &Ledger) -> Decision {
    let files = loading.files;
    let open: Vec<usize> = group.iter().copied().filter(|&file| loading.outcome(file).is_none()).collect();
    let key = loading.key(open[0]);
    let rank = files[open[0]].rank();

    if has_been_decided(loading, group, rank, ledger.entries.contains_key(key))
        || is_listed_by_later_step(loading, key, rank)
    {
        for file in open {
            loading.settle(file, Outcome::Superseded, Vec::new());
        }
        return Decision::NothingToRead;
    }

    let tied = &open[..open.partition_point(|&file| files[file].rank() == rank)];
    let stored = ledger.source_of(key);
    let is_outranked = stored
        .is_some_and(|stored| stored.rank > rank && loading.state_of_own_file(key, stored) != OwnFile::GoneFromMirror);
    // A tie is no fault among files of which none would be stored.
    if tied.len() > 1 && !is_outranked {
        match compare_tied(loading, tied) {
            Tie::SameContent => {}
            Tie::NeedsDigests(files) => return Decision::NeedsDigests(files),
            Tie::DifferentContent => {
                fail_as_duplicates(loading, tied);
                return Decision::NothingToRead;
            }
        }
    }

    // Among copies, the file that the row was read from stays its file.
    let is_stored = |file: &usize| stored.is_some_and(|stored| *stored.path == *files[*file].path());
    let file = tied.iter().copied().find(is_stored).unwrap_or(tied[0]);
    match loading.judge(file, ledger) {
        Verdict::Add | Verdict::Replace(_) | Verdict::Refix(_) => Decision::Read(file),
        Verdict::NeedsDigest => Decision::NeedsDigests(vec![file]),
        verdict => {
            loading.settle_by_verdict(file, verdict);
            Decision::NothingToRead
        }
    }
}

/// Whether an outcome in the group leaves nothing to do for the open files, whose highest rank is `rank`.
fn has_been_decided(loading: &Loading, group: &[usize], rank: i64, is_key_stored: bool) -> bool {
    group.iter().any(|&file| match loading.outcome(file) {
        None => false,
        // A lower rank stands in for a higher one that failed or waits, but only if the table has nothing yet.
        Some(Outcome::Failed | Outcome::Waiting) => is_key_stored && loading.files[file].rank() > rank,
        Some(_) => true,
    })
}

/// Whether a later step of the same kind lists this key at this rank.
///
/// Of the steps that replace at equal rank only the last may, or each run would undo the one before.
fn is_listed_by_later_step(loading: &Loading, key: &str, rank: i64) -> bool {
    if loading.load.policy == Policy::Ingest {
        return false;
    }
    let Context { recipe, sources, .. } = loading.context;
    let later_steps = recipe.steps_after(loading.step).iter().filter(|step| step.kind() == loading.step.kind());
    let mut rivals = later_steps.flat_map(|step| sources.inventory.of(step).with_key(key));
    rivals.any(|rival| !rival.is_excluded && rival.rank() == rank)
}

fn compare_tied(loading: &Loading, tied: &[usize]) -> Tie {
    let first = loading.candidate(tied[0]).fingerprint;
    if tied.iter().any(|&file| !loading.candidate(file).fingerprint.may_have_size(first.size)) {
        return Tie::DifferentContent;
    }
    let unknown: Vec<usize> = tied.iter().copied().filter(|&file| loading.digests[file].is_none()).collect();
    if !unknown.is_empty() {
        return Tie::NeedsDigests(unknown);
    }
    let are_same = tied.iter().all(|&file| loading.digests[file] == loading.digests[tied[0]]);
    if are_same { Tie::SameContent } else { Tie::DifferentContent }
}

fn fail_as_duplicates(loading: &mut Loading, tied: &[usize]) {
    for &file in tied {
        let rivals = tied.iter().filter(|&&other| other != file);
        let named: Vec<&str> = rivals.take(NAMED_RIVALS).map(|&other| loading.files[other].path()).collect();
        let unnamed = tied.len() - 1 - named.len();
        let more = if unnamed > 0 { format!(" and {unnamed} more") } else { String::new() };
        let message = format!("it has the same key and rank as {}{more}, and their content differs", named.join(", "));
        loading.fail(file, Failure::new(FailureKind::DuplicateKey, message));
    }
}
