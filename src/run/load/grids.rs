//! Notices when a table's layout does not suit the grids that a step reads.

use bytesize::ByteSize;
use ndkeep_decode::dataset::{Dataset, Variable};
use ndkeep_decode::encoding::{Codec, Structure};
use ndkeep_decode::tiles::Tiling;
use ndkeep_decode::warning::{Warning, WarningKind};

/// Less than a global map of one degree.
const GRID_VALUES: usize = 50_000;

/// Whether a variable is a grid that is better off in tiles.
pub fn is_large_grid(variable: &Variable) -> bool {
    variable.values.len() >= GRID_VALUES && variable.shape.iter().filter(|&&size| size > 1).count() >= 2
}

/// Follows the rows that a step reads.
#[derive(Default)]
pub struct GridWatch<'a> {
    has_tiles: bool,
    /// The dimensions of `table.tile_shape` that no variable has had so far.
    unused: Vec<&'a str>,
    has_seen_tiles: bool,
    /// What the packed grids take that were stored as rows: in their stored type, and decoded.
    packed_bytes: usize,
    unpacked_bytes: usize,
}

impl<'a> GridWatch<'a> {
    /// For a table with this tiling, or of rows.
    pub fn new(tiling: Option<&'a Tiling>) -> Self {
        let unused = tiling.iter().flat_map(|tiling| tiling.shape.keys()).map(String::as_str).collect();
        Self { has_tiles: tiling.is_some(), unused, ..Self::default() }
    }

    /// Takes note of a row's variables.
    pub fn note(&mut self, row: &Dataset) {
        if self.has_tiles {
            for variable in &row.variables {
                self.has_seen_tiles |= variable.values.tiles().is_some();
                self.unused.retain(|name| variable.header.dimensions.iter().all(|own| own != name));
            }
        } else if row.variables.iter().any(is_large_grid)
            && let Some(structure) = row.encoding.as_ref().and_then(|record| Structure::inflate(&record.structure).ok())
        {
            // The structure lists the variables in the row's order.
            for (variable, entry) in row.variables.iter().zip(&structure.variables) {
                let is_packed =
                    matches!(entry.codec, Some(Codec::Numbers(own)) if own.packing.is_some() && own.epoch.is_none());
                if is_packed && is_large_grid(variable) {
                    self.packed_bytes += variable.values.len() * entry.kind.width().unwrap_or(8);
                    self.unpacked_bytes += variable.values.bytes();
                }
            }
        }
    }

    /// What tiles would save, or else the dimensions of `table.tile_shape` that are most likely typos.
    pub fn warnings(&self) -> Vec<Warning> {
        let mut warnings = Vec::new();
        if self.packed_bytes < self.unpacked_bytes {
            let [packed, unpacked] = [self.packed_bytes, self.unpacked_bytes].map(|bytes| ByteSize(bytes as u64));
            let message = format!(
                "rows store its packed grids unpacked, as {unpacked} before compression; tiles would keep them as \
                 {packed}, load them faster, and read only the parts asked for. Set `table.layout: tiles`, and run once \
                 with --rebuild"
            );
            warnings.push(Warning::new(WarningKind::TilesWouldSave, message));
        }
        for dimension in self.unused.iter().filter(|_| self.has_seen_tiles) {
            let message = format!(
                "none of the files read has the dimension {dimension} of `table.tile_shape`; \
                 `ndkeep inspect FILE` shows a file's"
            );
            warnings.push(Warning::new(WarningKind::TileShapeUnused, message));
        }
        warnings
    }
}
