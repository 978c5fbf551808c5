//! Keeps a writer to its table's format: rows or tiles.

use ndkeep_decode::dataset::Dataset;
use ndkeep_decode::tiles::{Tiles, Tiling};

use super::handle::Table;
use crate::error::{Error, Result};
use crate::table::layout::options::{TableFormat, TableOptions};
use crate::table::read::snapshot::Snapshot;

impl TableOptions {
    /// How new rows are tiled, if they are to go into this table or a new one.
    pub fn tiling_for(&self, table: Option<&Snapshot>) -> Option<&Tiling> {
        let format = table.map(Snapshot::format).or(self.format);
        (format == Some(TableFormat::Tiles)).then_some(&self.tiling)
    }
}

impl Table {
    /// Fails if the table is there, and has another format than the options name.
    pub fn check_format(&self, options: &TableOptions) -> Result<()> {
        match (self.current.as_ref().map(Snapshot::format), options.format) {
            (Some(own), Some(named)) if own != named => {
                let message = format!("{} has the layout {own}, and `table.layout` is {named}", self.store.uri);
                Err(Error::stopped(message)
                    .hint(format!("set `table.layout: {own}`, or change the table with --rebuild")))
            }
            _ => Ok(()),
        }
    }
}

/// Puts a dataset's large variables into tiles, or without a tiling takes all out of them.
///
/// Workers have mostly done so. They have not for datasets from Python, or if the table has changed meanwhile.
pub fn arrange(dataset: &mut Dataset, tiling: Option<&Tiling>) -> Result<()> {
    for variable in &mut dataset.variables {
        match (variable.values.tiles(), tiling) {
            (Some(_), None) => variable.values = variable.values.whole()?.into(),
            (None, Some(tiling)) if variable.values.len() as u64 >= tiling.threshold => {
                let sizes = variable.header.dimensions.iter().zip(&variable.shape);
                let dimensions: Vec<_> = sizes.map(|(name, &size)| (name.as_str(), size.into())).collect();
                if let Some(grid) = tiling.grid_for(variable.name(), &dimensions)
                    && let Some(tiles) = Tiles::of_decoded(&variable.values.whole()?, grid, tiling.compression)?
                {
                    variable.values = tiles.into();
                }
            }
            _ => {}
        }
    }
    Ok(())
}
