//! Which variables are stored in tiles, and in tiles of which shape.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Compression, Grid};

/// Smaller tiles compress worse, and larger ones make a point's series slower. `docs/speed.md` has the figures.
const USUAL_TILE_VALUES: usize = 192 * 192;
/// An inner axis up to this size, such as one of colours or corners, is not worth cutting.
const SHORT_AXIS: usize = 16;
pub(super) const MAX_TILE_VALUES: usize = 1 << 24;
pub(super) const MAX_TILES: usize = 1 << 20;

/// A recipe's choices for tiles.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tiling {
    /// The fewest values that a variable must have in a row.
    pub threshold: u64,
    /// A tile's size along some dimensions.
    pub shape: BTreeMap<String, u64>,
    pub compression: Compression,
}

impl Default for Tiling {
    fn default() -> Self {
        Self { threshold: 16_384, shape: BTreeMap::new(), compression: Compression::Zstd }
    }
}

impl Tiling {
    /// The tiles for a variable of numbers with these dimensions, unless it is small or a coordinate.
    pub fn grid_for(&self, name: &str, dimensions: &[(&str, u64)]) -> Option<Grid> {
        let values = dimensions.iter().fold(1u64, |all, (_, size)| all.saturating_mul(*size));
        let is_coordinate = matches!(dimensions, [(only, _)] if *only == name);
        if dimensions.is_empty() || is_coordinate || values < self.threshold.max(1) || values > i32::MAX as u64 {
            return None;
        }
        let shape: Vec<usize> = dimensions.iter().map(|(_, size)| *size as usize).collect();
        let given = dimensions.iter().map(|(name, size)| self.shape.get(*name).map(|step| *step.min(size) as usize));
        let tile = complete(&shape, &given.collect::<Vec<_>>());
        Some(within_limits(Grid { shape, tile }))
    }
}

/// Chooses the sizes that are not given: about a square on the two innermost long axes, and what room is left beyond.
fn complete(shape: &[usize], given: &[Option<usize>]) -> Vec<usize> {
    let mut tile: Vec<usize> = given.iter().map(|step| step.unwrap_or(1)).collect();
    let mut has_cut = false;
    for axis in (0..shape.len()).rev().filter(|&axis| given[axis].is_none()) {
        let mut room = (USUAL_TILE_VALUES / tile.iter().product::<usize>()).max(1);
        if shape[axis] > SHORT_AXIS && !std::mem::replace(&mut has_cut, true) {
            let outer: usize = (0..axis).filter(|&outer| given[outer].is_none()).map(|outer| shape[outer]).product();
            room = room.isqrt().max(room / outer);
        }
        // Equal parts leave the least padding.
        tile[axis] = shape[axis].div_ceil(shape[axis].div_ceil(room));
    }
    tile
}

fn within_limits(mut grid: Grid) -> Grid {
    for axis in 0..grid.shape.len() {
        while grid.tile_values() > MAX_TILE_VALUES && grid.tile[axis] > 1 {
            grid.tile[axis] = grid.tile[axis].div_ceil(2);
        }
    }
    for axis in (0..grid.shape.len()).rev() {
        while grid.tiles() > MAX_TILES && grid.tile[axis] < grid.shape[axis] {
            grid.tile[axis] = grid.shape[axis].min(2 * grid.tile[axis]);
        }
    }
    grid
}
