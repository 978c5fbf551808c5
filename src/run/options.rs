//! How a recipe is run, and which of its steps.

use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::recipe::{Recipe, Step};

/// How far `ndkeep plan` looks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlanDepth {
    /// It goes by names, sizes and digests, and takes every file to be sound.
    ListFiles,
    /// It also reads the files, to find failures and schema changes.
    ReadFiles,
}

/// What the command line adds to a recipe.
pub struct Options {
    /// The names of the steps to run; empty for all.
    pub only: Vec<String>,
    /// The position of the one step to run.
    pub only_position: Option<usize>,
    /// How many files are read at once.
    pub jobs: usize,
    pub plugin_folders: Vec<PathBuf>,
    pub rebuild: bool,
    /// Whether datasets may be removed that could be the last copy.
    pub force: bool,
    pub shard: Option<Shard>,
    pub wants_done_list: bool,
}

/// One of several runs that divide the keys among them.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    /// From 1.
    pub number: u64,
    pub count: u64,
}

impl std::str::FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const HINT: &str = "write it as I/N with I from 1 to N, as in 3/8";
        let (number, count) = text.split_once('/').ok_or(HINT)?;
        let number = number.trim().parse().map_err(|_| HINT)?;
        let count = count.trim().parse().map_err(|_| HINT)?;
        if (1..=count).contains(&number) { Ok(Self { number, count }) } else { Err(HINT) }
    }
}

impl Shard {
    /// Every release must give the same answer, since the shards of one run may be different releases.
    fn owns(self, key: &str) -> bool {
        let hash = blake3::hash(key.as_bytes());
        let start = u64::from_le_bytes(*hash.as_bytes().first_chunk().expect("32 bytes"));
        start % self.count + 1 == self.number
    }
}

impl Options {
    /// Whether a key is this run's to load or remove. Without `--shard`, all are.
    pub(super) fn owns(&self, key: &str) -> bool {
        self.shard.is_none_or(|shard| shard.owns(key))
    }

    /// The steps to run, in the recipe's order.
    pub(super) fn select_steps<'a>(&self, recipe: &'a Recipe) -> Result<Vec<&'a Step>> {
        let is_partial = self.shard.is_some() || !self.only.is_empty() || self.only_position.is_some();
        if self.rebuild && is_partial {
            return Err(Error::usage("--rebuild swaps in a whole table, so it cannot go with --shard or --only")
                .hint("rebuild in one run, or run the shards into a new table"));
        }
        let names: Vec<&str> = recipe.steps.iter().map(|step| step.name.as_str()).collect();
        if let Some(unknown) = self.only.iter().find(|wanted| !names.contains(&wanted.trim())) {
            return Err(Error::usage(format!("--only: the recipe has no step `{unknown}`"))
                .hint(format!("its steps are {}", names.join(", ")))
                .suggest(unknown, names));
        }
        Ok(recipe.steps.iter().filter(|step| self.selects(step)).collect())
    }

    fn selects(&self, step: &Step) -> bool {
        let is_named = self.only.is_empty() || self.only.iter().any(|name| name.trim() == step.name);
        let is_at_position = self.only_position.is_none_or(|position| position == step.position);
        let suits_shard = self.shard.is_none() || step.kind().reads_files();
        is_named && is_at_position && suits_shard
    }
}
