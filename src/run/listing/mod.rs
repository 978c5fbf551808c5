//! A recipe's files as they are now, and how they relate to the rows that earlier runs have stored.
//!
//! `inventory` has the files of each step, and `contents` what keys need of their content.
//! `whereabouts` says what has become of a stored file, with the help of `indexes`, and of
//! `roots` where the archive may have moved. `doubling` looks for files that would be stored a second time.

mod contents;
pub mod doubling;
mod indexes;
pub mod inventory;
pub mod roots;
pub mod whereabouts;

use std::sync::Arc;

use contents::Looker;
use indexes::MirroredIndex;
use inventory::Inventory;
use roots::Roots;

use super::progress::Progress;
use crate::error::Result;
use crate::recipe::{Recipe, Step};
use crate::sources::Archive;
use crate::table::Store;
use crate::workers::Pool;

/// A recipe's files, listed once before the table is changed.
pub struct Sources {
    pub archive: Archive,
    pub inventory: Inventory,
    pub roots: Roots,
    indexes: Vec<MirroredIndex>,
}

impl Sources {
    /// Lists the files that matter to these steps.
    pub fn list(
        recipe: &Recipe,
        steps: &[&Step],
        store: &Arc<Store>,
        pool: &mut Pool,
        progress: &mut dyn Progress,
    ) -> Result<Self> {
        let archive = Archive::new(recipe.root.clone(), recipe.source_options.clone());
        let inventory = Inventory::list(steps, &mut Looker { recipe, archive: &archive, store, pool, progress })?;
        let roots = Roots::new(&recipe.root, store.clone());
        Ok(Self { archive, inventory, roots, indexes: MirroredIndex::all_of(recipe) })
    }

    /// Lists all files of a recipe.
    pub fn of_every_step(
        recipe: &Recipe,
        store: &Arc<Store>,
        pool: &mut Pool,
        progress: &mut dyn Progress,
    ) -> Result<Self> {
        Self::list(recipe, &Vec::from_iter(&recipe.steps), store, pool, progress)
    }
}
