//! How a recipe is run, and which of its steps.

use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::recipe::Recipe;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Run,
    Plan,
    /// A plan that also reads the files.
    ReadingPlan,
}

pub struct Options {
    pub mode: Mode,
    /// Names of steps; empty for all.
    pub only: Vec<String>,
    /// The position of the one step to run.
    pub step: Option<usize>,
    pub jobs: usize,
    pub plugin_folders: Vec<PathBuf>,
    pub rebuild: bool,
    pub force: bool,
    pub shard: Option<Shard>,
    pub wants_done_list: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Shard {
    /// From 1.
    pub number: u64,
    pub count: u64,
}

impl std::str::FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = text.split_once('/').and_then(|(number, count)| {
            Some(Self { number: number.trim().parse().ok()?, count: count.trim().parse().ok()? })
        });
        parsed
            .filter(|shard| (1..=shard.count).contains(&shard.number))
            .ok_or("write it as I/N with I from 1 to N, as in 3/8")
    }
}

impl Options {
    /// Whether a key is this run's to load or remove. Every release must give the same answer.
    pub(super) fn owns(&self, key: &str) -> bool {
        self.shard.is_none_or(|shard| {
            let hash = u64::from_le_bytes(*blake3::hash(key.as_bytes()).as_bytes().first_chunk().expect("32 bytes"));
            hash % shard.count + 1 == shard.number
        })
    }

    /// The positions of the steps to run.
    pub(super) fn select(&self, recipe: &Recipe) -> Result<Vec<usize>> {
        if self.rebuild && (self.shard.is_some() || !self.only.is_empty() || self.step.is_some()) {
            return Err(Error::usage("--rebuild swaps in a whole table, so it cannot go with --shard or --only")
                .hint("rebuild in one run, or run the shards into a new table"));
        }
        let names = recipe.steps.iter().map(|step| step.name.as_str());
        if let Some(unknown) = self.only.iter().find(|wanted| names.clone().all(|name| name != wanted.trim())) {
            let hint = format!("its steps are {}", names.clone().collect::<Vec<_>>().join(", "));
            return Err(Error::usage(format!("--only: the recipe has no step `{unknown}`"))
                .hint(hint)
                .suggest(unknown, names));
        }
        let is_selected = |&position: &usize| {
            let step = &recipe.steps[position];
            (self.only.is_empty() || self.only.iter().any(|name| name.trim() == step.name))
                && self.step.is_none_or(|only| only == position)
                && (self.shard.is_none() || step.load().is_some())
        };
        Ok((0..recipe.steps.len()).filter(is_selected).collect())
    }
}
