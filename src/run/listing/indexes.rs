//! For a `sync` with an index, a file is gone when the index no longer has it, even if it is still in its place.

use super::Sources;
use crate::recipe::{Policy, Recipe};
use crate::sources::{Index, Pattern, Presence};

/// The index of a `sync` step.
pub struct MirroredIndex {
    /// The step's position.
    step: usize,
    index: Index,
    exclude: Vec<Pattern>,
}

impl MirroredIndex {
    pub fn all_of(recipe: &Recipe) -> Vec<Self> {
        let syncs = recipe.loading_steps().filter(|(_, load)| load.policy == Policy::Sync);
        let mirrored = syncs.filter_map(|(step, load)| {
            Some(Self { step: step.position, index: load.index.clone()?, exclude: load.exclude.clone() })
        });
        mirrored.collect()
    }
}

impl Sources {
    /// Whether a stored path names a file now: by the indexes that could have it, or else by a look at its place.
    pub fn presence(&self, path: &str) -> Presence {
        let location = self.archive.root.resolve(path);
        let could_have = |mirrored: &&MirroredIndex| {
            let is_excluded = || mirrored.exclude.iter().any(|pattern| pattern.excludes(&location));
            mirrored.index.covers(&location, &self.archive.root) && !is_excluded()
        };
        let ask = |MirroredIndex { step, index, .. }: &MirroredIndex| {
            let files = &self.inventory.steps[*step];
            files.index.presence(index, &location, files.at_path(path).is_some(), &self.archive)
        };
        let answers: Vec<Presence> = self.indexes.iter().filter(could_have).map(ask).collect();
        let safest = [Presence::There, Presence::Unknown, Presence::Gone].into_iter().find(|any| answers.contains(any));
        safest.unwrap_or_else(|| self.archive.presence(path))
    }

    /// Has [`Self::presence`] ask the servers again. Another run may have stored a file that came after the last look.
    pub fn look_afresh(&self) {
        self.archive.look_afresh();
        self.inventory.steps.iter().for_each(|files| files.index.look_afresh());
    }
}
