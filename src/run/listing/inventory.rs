//! The files of every step that matters to a run, with their keys and ranks.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use ndkeep_decode::failure::Failure;
use ndkeep_decode::warning::Warning;

use super::contents::{Cache, Looker, Seen};
use crate::error::Result;
use crate::log::Phase;
use crate::recipe::{Load, Policy, Step, StepKind};
use crate::sources::{Archive, Digest, Fingerprint, IndexListing, Listing, Search, SourceFile, file_list};
use crate::table::Store;
use crate::workers::{Ending, Subject};

/// A file that a step's patterns, its list or its index have found.
pub struct ListedFile {
    pub file: SourceFile,
    pub identity: Result<Identity, NoKey>,
    pub is_excluded: bool,
    /// What a look into it has found, if the step's templates need one.
    seen: Option<Box<Seen>>,
    /// Whether its reading has found other content than that.
    is_seen_outdated: AtomicBool,
}

/// Why a file has no key.
pub enum NoKey {
    /// A template does not fit it, or its content cannot be read.
    Failed(Box<Failure>),
    /// It changed while it was looked into.
    StillChanging,
    /// It cannot be read yet, and is younger than `min_age`. Or it is excluded, and has not been looked into.
    NotYet,
}

/// What `read.key` and `read.rank` give for a file.
pub struct Identity {
    pub key: Box<str>,
    pub rank: i64,
}

impl ListedFile {
    /// `look` is `None` for a file that has not been looked into.
    fn new(file: SourceFile, is_excluded: bool, look: Option<Result<Seen, Ending>>, load: &Load) -> Self {
        let identify = |content| match load.read.identify(&file.path, file.name(), content) {
            Ok((key, rank)) => Ok(Identity { key: key.into(), rank }),
            Err(failure) => Err(NoKey::Failed(failure.into())),
        };
        let is_young = file.best_fingerprint().is_some_and(|now| now.is_younger_than(load.min_age));
        let identity = match &look {
            Some(Ok(Seen(_, content, _))) => identify(content),
            None if !load.read.identifies_by_content() => identify(&[]),
            None => Err(NoKey::NotYet),
            Some(Err(Ending::Failed(_))) if is_young => Err(NoKey::NotYet),
            Some(Err(Ending::Failed(failure))) => Err(NoKey::Failed(failure.clone().into())),
            Some(Err(_)) => Err(NoKey::StillChanging),
        };
        Self {
            identity,
            is_excluded,
            seen: look.and_then(Result::ok).map(Box::new),
            is_seen_outdated: false.into(),
            file,
        }
    }

    /// What a worker needs to read it.
    pub fn subject(&self) -> Subject<'_> {
        let content = self.seen.as_ref().map_or(&[][..], |seen| &seen.1);
        Subject { file: &self.file, key: self.key().unwrap_or_default(), rank: self.rank(), content }
    }

    /// Its digest, if it has been looked into.
    pub fn digest(&self) -> Option<Digest> {
        self.seen.as_ref().map(|seen| seen.0)
    }

    /// Whether a download that has been read has the content that its key is from. If not, the next run looks again.
    pub fn confirm_download(&self, read: Digest) -> bool {
        let is_other = self.file.fetched().is_some() && self.digest().is_some_and(|seen| seen != read);
        self.is_seen_outdated.fetch_or(is_other, Ordering::Relaxed);
        !is_other
    }

    /// The path as it is stored and reported.
    pub fn path(&self) -> &str {
        &self.file.path
    }

    /// Its size and time, unless it could not be looked at.
    pub fn fingerprint(&self) -> Option<&Fingerprint> {
        self.file.best_fingerprint()
    }

    /// Its key, unless a template has failed.
    pub fn key(&self) -> Option<&str> {
        self.identity.as_ref().ok().map(|identity| &*identity.key)
    }

    /// Its rank, or 0 if a template has failed.
    pub fn rank(&self) -> i64 {
        self.identity.as_ref().map_or(0, |identity| identity.rank)
    }
}

/// The files of one step, which can be looked up by path and by key.
#[derive(Default)]
pub struct StepFiles {
    /// Sorted by path.
    pub files: Vec<ListedFile>,
    pub warnings: Vec<Warning>,
    /// The state of its index, if it has one.
    pub index: IndexListing,
    by_key: Vec<u32>,
    cache: Option<Cache>,
}

impl StepFiles {
    fn list(step: &Step, load: &Load, looker: &mut Looker) -> Result<Self> {
        let _phase = Phase::start(format!("listing the files of step {}", step.name));
        let (listing, index) = find_files(load, looker.archive)?;
        let excluded: Vec<bool> = listing.files.iter().map(|file| load.excludes(&file.path, looker.archive)).collect();
        let (looks, cache) = if load.read.question.is_empty() {
            (Vec::new(), None)
        } else {
            let taken = listing.files.iter().zip(&excluded).filter(|(_, is_excluded)| !**is_excluded);
            looker.look(step, load, &taken.map(|(file, _)| file).collect::<Vec<_>>())?
        };
        let mut looks = looks.into_iter();
        let listed = |(file, is_excluded)| {
            ListedFile::new(file, is_excluded, if is_excluded { None } else { looks.next() }, load)
        };
        let files: Vec<_> = listing.files.into_iter().zip(excluded).map(listed).collect();

        let mut by_key: Vec<u32> = (0..files.len() as u32).collect();
        by_key.retain(|&position| files[position as usize].identity.is_ok());
        by_key.sort_by_key(|&position| {
            let file = &files[position as usize];
            (file.key(), Reverse(file.rank()))
        });
        Ok(Self { files, by_key, warnings: listing.warnings, index, cache })
    }

    /// The positions of the files that have a key, by key and then from the highest rank down.
    pub fn by_key(&self) -> impl Iterator<Item = usize> {
        self.by_key.iter().map(|&position| position as usize)
    }

    /// The file with this stored path.
    pub fn at_path(&self, path: &str) -> Option<&ListedFile> {
        self.position_of(path).map(|position| &self.files[position])
    }

    /// The position in `files` of the one with this stored path.
    pub fn position_of(&self, path: &str) -> Option<usize> {
        self.files.binary_search_by(|listed| listed.path().cmp(path)).ok()
    }

    /// Whether any file, excluded or not, has this key.
    pub fn has_key(&self, key: &str) -> bool {
        self.positions_with_key(key).next().is_some()
    }

    /// The files with this key, from the highest rank down.
    pub fn with_key<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a ListedFile> {
        self.positions_with_key(key).map(|position| &self.files[position])
    }

    /// The positions in `files` of those with this key, from the highest rank down.
    pub fn positions_with_key(&self, key: &str) -> impl Iterator<Item = usize> {
        let first = self.by_key.partition_point(|&position| self.files[position as usize].key() < Some(key));
        let from_first = self.by_key[first..].iter().map(|&position| position as usize);
        from_first.take_while(move |&position| self.files[position].key() == Some(key))
    }
}

fn find_files(load: &Load, archive: &Archive) -> Result<(Listing, IndexListing)> {
    if let Some(index) = &load.index {
        return index.list(archive, load.optional);
    }
    let list = load.files_from.as_ref().map(|list| file_list::read(list, archive, load.optional));
    let named = &list.transpose()?.unwrap_or_default();
    let search = Search { patterns: &load.files, named, exclusions: &load.exclude, optional: load.optional };
    Ok((archive.list(&search)?, IndexListing::default()))
}

/// The files of a whole recipe.
pub struct Inventory {
    /// By the step's position. A step that reads no files, or does not matter to this run, has none.
    pub steps: Vec<StepFiles>,
}

impl Inventory {
    /// Lists the files of the selected steps, and of those that the selected ones depend on.
    pub(super) fn list(selected: &[&Step], looker: &mut Looker) -> Result<Self> {
        let mut steps = Vec::new();
        for step in &looker.recipe.steps {
            let files = match step.load() {
                Some(load) if selected.iter().any(|running| matters_to(running, step)) => {
                    StepFiles::list(step, load, looker)
                }
                _ => Ok(StepFiles::default()),
            };
            steps.push(files.map_err(|error| error.context(format_args!("step {}", step.name)))?);
        }
        Ok(Self { steps })
    }

    /// Keeps what has been learnt of the files' content for the next run.
    pub fn save_contents(&self, store: &Store) {
        for (cache, files) in self.steps.iter().filter_map(|step| Some((step.cache.as_ref()?, &step.files))) {
            let outdated = files.iter().filter(|file| file.is_seen_outdated.load(Ordering::Relaxed));
            cache.save(store, &outdated.filter_map(ListedFile::digest).collect());
        }
    }

    /// The files of one step.
    pub fn of(&self, step: &Step) -> &StepFiles {
        &self.steps[step.position]
    }

    /// Whether any step lists a file with this stored path.
    pub fn has_path(&self, path: &str) -> bool {
        self.steps.iter().any(|files| files.at_path(path).is_some())
    }

    /// Whether any step lists a file with this key.
    pub fn has_key(&self, key: &str) -> bool {
        self.steps.iter().any(|files| files.has_key(key))
    }
}

/// Whether a step that runs needs to know the files of `other`.
fn matters_to(running: &Step, other: &Step) -> bool {
    match running.load().map(|load| load.policy) {
        None => false,
        Some(Policy::Ingest) => other.position == running.position,
        // It yields a key to a later correction.
        Some(Policy::Correct) => other.kind() == StepKind::Correct && other.position >= running.position,
        // It spares every key that any step lists.
        Some(Policy::Sync) => true,
    }
}

/// The digests that the steps so far have found, or taken from the table.
#[derive(Default)]
pub struct KnownDigests(HashMap<usize, Vec<Option<Digest>>>);

impl KnownDigests {
    /// Takes what a step knows at its end, in the order of its files.
    pub fn set(&mut self, step: &Step, digests: Vec<Option<Digest>>) {
        self.0.insert(step.position, digests);
    }

    /// The digest of a file, by the position of its step and its own position there.
    pub fn get(&self, step: usize, file: usize) -> Option<Digest> {
        self.0.get(&step)?[file]
    }
}
