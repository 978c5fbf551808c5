//! The files of every step that matters to a run, with their keys and ranks.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::Path;

use ndkeep_decode::failure::Failure;
use ndkeep_decode::warning::Warning;

use crate::error::Result;
use crate::log::Phase;
use crate::recipe::{Load, Policy, Recipe, Step, StepKind};
use crate::sources::{Archive, Digest, Fingerprint, Search, SourceFile, file_list};

/// A file that a step's patterns or its list have found.
pub struct ListedFile {
    pub file: SourceFile,
    /// An error when a template does not fit the file's name.
    pub identity: Result<Identity, Box<Failure>>,
    pub is_excluded: bool,
}

/// What `read.key` and `read.rank` give for a file.
pub struct Identity {
    pub key: Box<str>,
    pub rank: i64,
}

impl ListedFile {
    fn new(file: SourceFile, load: &Load, archive: &Archive) -> Self {
        let identity = match load.read.identify(&file.path, file.name()) {
            Ok((key, rank)) => Ok(Identity { key: key.into(), rank }),
            Err(failure) => Err(Box::new(failure)),
        };
        Self { identity, is_excluded: load.excludes(&file.path, archive), file }
    }

    /// The path as it is stored and reported.
    pub fn path(&self) -> &str {
        &self.file.path
    }

    /// Its size and time, unless it could not be looked at.
    pub fn fingerprint(&self) -> Option<&Fingerprint> {
        self.file.fingerprint.as_ref().ok()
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
    by_key: Vec<u32>,
}

impl StepFiles {
    fn list(step: &Step, load: &Load, archive: &Archive) -> Result<Self> {
        let _phase = Phase::start(format!("listing the files of step {}", step.name));
        let paths = match load.files_from.as_deref().map(Path::new) {
            Some(list) if !load.optional || list.exists() => file_list::read(list)?,
            _ => Vec::new(),
        };
        let search =
            Search { patterns: &load.files, paths: &paths, exclusions: &load.exclude, optional: load.optional };
        let listing = archive.list(&search)?;
        let files: Vec<_> = listing.files.into_iter().map(|file| ListedFile::new(file, load, archive)).collect();

        let mut by_key: Vec<u32> = (0..files.len() as u32).collect();
        by_key.retain(|&position| files[position as usize].identity.is_ok());
        by_key.sort_by_key(|&position| {
            let file = &files[position as usize];
            (file.key(), Reverse(file.rank()))
        });
        Ok(Self { files, by_key, warnings: listing.warnings })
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

/// The files of a whole recipe.
pub struct Inventory {
    /// By the step's position. A step that reads no files, or does not matter to this run, has none.
    pub steps: Vec<StepFiles>,
}

impl Inventory {
    /// Lists the files of the selected steps, and of those that the selected ones depend on.
    pub fn list(recipe: &Recipe, selected: &[&Step], archive: &Archive) -> Result<Self> {
        let mut steps = Vec::new();
        for step in &recipe.steps {
            let files = match step.load() {
                Some(load) if selected.iter().any(|running| matters_to(running, step)) => {
                    StepFiles::list(step, load, archive)
                }
                _ => Ok(StepFiles::default()),
            };
            steps.push(files.map_err(|error| error.context(format_args!("step {}", step.name)))?);
        }
        Ok(Self { steps })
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
