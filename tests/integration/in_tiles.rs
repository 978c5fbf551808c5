//! Runs tests once more on tables of tiles, in which every variable of two or more numbers is tiled.
#![expect(clippy::duplicate_mod, reason = "the same tests are to run in both layouts")]

/// What [`support::Site`] adds to the `table` of each recipe.
const TABLE_KEYS: &str = "layout: tiles, tile_threshold: 2, tile_shape: {depth: 1}, ";

#[path = "casting.rs"]
mod casting;
#[path = "cleanup.rs"]
mod cleanup;
#[path = "crashes.rs"]
mod crashes;
#[path = "fixes.rs"]
mod fixes;
#[path = "model.rs"]
mod model;
#[path = "model_of_fixes.rs"]
mod model_of_fixes;
#[path = "points.rs"]
mod points;
#[path = "pruning.rs"]
mod pruning;
#[path = "queries.rs"]
mod queries;
#[path = "races.rs"]
mod races;
#[path = "rebuild.rs"]
mod rebuild;
#[path = "recovery.rs"]
mod recovery;
#[path = "refixing.rs"]
mod refixing;
#[path = "split.rs"]
mod split;
#[path = "support/mod.rs"]
mod support;
#[path = "undo.rs"]
mod undo;
#[path = "upkeep.rs"]
mod upkeep;
