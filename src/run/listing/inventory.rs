//! The files of every step that matters to a run, with their keys, listed before the table is touched.

use std::cmp::Reverse;

use ndkeep_decode::failure::{Failure, Warning};

use crate::error::Result;
use crate::recipe::{Load, Policy, Recipe};
use crate::sources::{Archive, Search, SourceFile, file_list};

pub struct Listed {
    pub file: SourceFile,
    /// The key and the rank.
    pub identity: Result<(Box<str>, i64), Box<Failure>>,
    pub is_excluded: bool,
}

impl Listed {
    pub fn key(&self) -> Option<&str> {
        self.identity.as_ref().ok().map(|(key, _)| &**key)
    }

    pub fn rank(&self) -> i64 {
        self.identity.as_ref().map_or(0, |(_, rank)| *rank)
    }
}

#[derive(Default)]
pub struct StepFiles {
    /// Sorted by path.
    pub files: Vec<Listed>,
    /// The positions of the files that have a key, by key and then from the highest rank down.
    pub by_key: Vec<u32>,
    pub warnings: Vec<Warning>,
}

impl StepFiles {
    pub fn list(load: &Load, archive: &Archive) -> Result<Self> {
        let paths = load.files_from.as_ref().filter(|list| !load.optional || std::path::Path::new(list).exists());
        let paths = paths.map(|list| file_list::read(list.as_ref())).transpose()?.unwrap_or_default();
        let listing = archive.list(&Search {
            patterns: &load.files,
            paths: &paths,
            exclusions: &load.exclude,
            optional: load.optional,
        })?;
        let identify = |file: SourceFile| Listed {
            identity: load
                .read
                .identify(&file.path, file.name())
                .map(|(key, rank)| (key.into(), rank))
                .map_err(Box::new),
            is_excluded: load.excludes(&file.path, archive),
            file,
        };
        let files: Vec<Listed> = listing.files.into_iter().map(identify).collect();
        let mut by_key: Vec<u32> =
            (0..files.len() as u32).filter(|&position| files[position as usize].identity.is_ok()).collect();
        by_key.sort_by_key(|&position| (files[position as usize].key(), Reverse(files[position as usize].rank())));
        Ok(Self { files, by_key, warnings: listing.warnings })
    }

    pub fn at_path(&self, path: &str) -> Option<&Listed> {
        self.position_of(path).map(|position| &self.files[position])
    }

    pub fn position_of(&self, path: &str) -> Option<usize> {
        self.files.binary_search_by(|listed| (*listed.file.path).cmp(path)).ok()
    }

    pub fn with_key<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a Listed> {
        self.positions_with_key(key).map(|position| &self.files[position])
    }

    pub fn positions_with_key(&self, key: &str) -> impl Iterator<Item = usize> {
        let first = self.by_key.partition_point(|&position| self.files[position as usize].key() < Some(key));
        let positions = self.by_key[first..].iter().map(|&position| position as usize);
        positions.take_while(move |&position| self.files[position].key() == Some(key))
    }
}

impl Load {
    fn excludes(&self, path: &str, archive: &Archive) -> bool {
        !self.exclude.is_empty() && {
            let location = archive.root.resolve(path);
            self.exclude.iter().any(|pattern| pattern.excludes(&location))
        }
    }

    /// Whether this step would take a file at a stored path.
    pub fn covers(&self, path: &str, archive: &Archive) -> bool {
        let location = archive.root.resolve(path);
        self.files.iter().any(|pattern| pattern.covers(&location)) && !self.excludes(path, archive)
    }

    /// Whether this step would remove the row of a file at a stored path, once that file is gone.
    pub fn mirrors(&self, path: &str, archive: &Archive) -> bool {
        self.policy == Policy::Sync && self.covers(path, archive)
    }
}

/// A step that reads no files, or does not matter, has none here.
pub struct Inventory(pub Vec<StepFiles>);

impl Inventory {
    /// Steps that do not run still matter: to a `sync` all do, and to a `correct` the later ones of its kind.
    pub fn take(recipe: &Recipe, selected: &[usize], archive: &Archive) -> Result<Self> {
        let first = |policy| {
            selected.iter().find(|&&position| recipe.steps[position].load().is_some_and(|load| load.policy == policy))
        };
        let (any_sync, first_correct) = (first(Policy::Sync).is_some(), first(Policy::Correct));
        let list = |(position, step): (usize, &crate::recipe::Step)| match step.load() {
            Some(load)
                if any_sync
                    || selected.contains(&position)
                    || load.policy == Policy::Correct && first_correct.is_some_and(|&first| first < position) =>
            {
                StepFiles::list(load, archive).map_err(|error| error.context(format_args!("step {}", step.name)))
            }
            _ => Ok(StepFiles::default()),
        };
        recipe.steps.iter().enumerate().map(list).collect::<Result<_>>().map(Self)
    }

    pub fn has_path(&self, path: &str) -> bool {
        self.0.iter().any(|step| step.at_path(path).is_some())
    }

    pub fn has_key(&self, key: &str) -> bool {
        self.0.iter().any(|step| step.with_key(key).next().is_some())
    }
}
