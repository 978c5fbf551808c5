//! Everything here goes through the real executable, real files and real tables.

mod casting;
mod cleanup;
mod crashes;
mod decoding;
mod done_list;
mod failures;
mod in_tiles;
mod layers;
mod log;
mod model;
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
mod reports;
mod roots;
mod sources;
mod split;
mod support;
mod sync;
mod upkeep;
mod versions;

/// What [`support::Site`] adds to the `table` of each recipe.
const TABLE_KEYS: &str = "";
