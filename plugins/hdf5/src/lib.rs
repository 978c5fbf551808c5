//! ndkeep's HDF5 plugin. The NetCDF plugin shares it for what libnetcdf hides or misreads.

mod attributes;
mod dataset;
mod filters;
mod handle;
mod leaf;
mod scales;
pub mod superblock;
mod tree;

use std::path::Path;

use ndkeep_plugin::{Claim, Describer, Dimension, Format, Result, Slab, Source, Values};

pub use dataset::Stored;
pub use scales::Scales;
pub use tree::Tree;

pub struct Hdf5 {
    tree: Tree,
    /// The dataset and the leaf of its type behind each described variable.
    variables: Vec<(usize, usize)>,
}

/// Whether the root group has the mark that libnetcdf leaves.
pub fn written_by_libnetcdf(path: &Path) -> bool {
    handle::initialise();
    hdf5_metno::File::open(path).is_ok_and(|file| file.attr("_NCProperties").is_ok())
}

/// The version of the libhdf5 in use.
pub fn library_version() -> String {
    let (major, minor, release) = hdf5_metno::library_version();
    format!("{major}.{minor}.{release}")
}

impl Format for Hdf5 {
    const NAME: &'static std::ffi::CStr = c"hdf5";

    fn probe(source: &Source) -> Claim {
        if superblock::is_hdf5(source) { Claim::CanRead } else { Claim::NotMine }
    }

    fn open(source: &Source) -> Result<Self> {
        Ok(Self { tree: Tree::open(source.path)?, variables: Vec::new() })
    }

    fn describe(&mut self, out: &mut Describer) -> Result<()> {
        self.tree.describe_all_group_attributes(|_| true, out)?;
        for (path, reason) in &self.tree.unfollowed {
            out.omit(path, reason);
        }
        let is_netcdf = self.tree.groups[0].1.attr("_NCProperties").is_ok();
        let scales = Scales::of(&self.tree.datasets);
        for (index, stored) in self.tree.datasets.iter().enumerate() {
            let dimensions: Vec<Dimension> = scales.dimensions(stored);
            let has_chosen_fill = is_netcdf || stored.dataset.attr("_FillValue").is_ok();
            for (leaf, owner) in stored.describe(&stored.path, &dimensions, out) {
                stored.describe_attributes(|_| true, owner, out)?;
                if !has_chosen_fill {
                    out.doubt_fill(owner);
                }
                self.variables.push((index, leaf));
            }
        }
        Ok(())
    }

    fn read(&mut self, variable: usize, slab: Slab) -> Result<Values> {
        let (dataset, leaf) = self.variables[variable];
        self.tree.datasets[dataset].read(leaf, slab)
    }
}
