//! Everything here goes through the real executable, real files and real tables.

mod casting;
mod checks;
mod cleanup;
mod content_keys;
mod crashes;
mod decoding;
mod done_list;
mod expectations;
mod failures;
mod fixes;
mod in_tiles;
mod layers;
mod log;
mod model;
mod model_of_fixes;
mod plan;
mod plugins;
mod points;
mod policies;
mod pruning;
mod queries;
mod races;
mod read_options;
mod rebuild;
mod recipes;
mod recovery;
mod refixing;
mod reports;
mod roots;
mod sources;
mod split;
mod support;
mod sync;
mod undo;
mod upkeep;
mod versions;

/// What [`support::Site`] adds to the `table` of each recipe.
const TABLE_KEYS: &str = "";
