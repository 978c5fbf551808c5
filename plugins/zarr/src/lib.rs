//! ndkeep's Zarr plugin: versions 2 and 3, as folders, zips and stores that ndkeep lends.
//!
//! zarrs finds the chunks and puts them together. The metadata, most codecs and the meaning of an element's bytes
//! are read here.

mod array;
mod chunk_keys;
mod chunks;
mod codecs;
mod dimensions;
mod element;
mod fill;
mod json;
mod libnetcdf;
mod listed;
mod store;
mod tree;
pub mod without_listing;
#[cfg(test)]
mod zarrs_faults;
mod zip;

use ndkeep_plugin::{Claim, Describer, Format, Owner, Result, Slab, Source, Values};

use array::StoredArray;
use dimensions::Dimensions;
use tree::Node;

pub struct Zarr {
    storage: zarrs::storage::ReadableListableStorage,
    /// What a zip holds beside the store.
    outsiders: Vec<String>,
    arrays: Vec<StoredArray>,
    /// The array and the leaf of each variable.
    variables: Vec<(usize, usize)>,
}

impl Format for Zarr {
    const NAME: &'static std::ffi::CStr = c"zarr";

    fn probe(source: &Source) -> Claim {
        if store::looks_like_zarr(source) { Claim::Mine } else { Claim::NotMine }
    }

    fn open(source: &Source) -> Result<Self> {
        codecs::register();
        let (storage, outsiders) = store::open(source)?;
        Ok(Self { storage, outsiders, arrays: Vec::new(), variables: Vec::new() })
    }

    fn describe(&mut self, out: &mut Describer) -> Result<()> {
        self.outsiders.iter().for_each(|name| tree::note_stranger(name, out));
        let mut nodes = tree::nodes(&self.storage, out)?;
        libnetcdf::respell(&mut nodes);
        let dimensions = Dimensions::of(&nodes);
        for Node { path, attributes, array } in nodes {
            let Some(metadata) = array else {
                let prefix = if path.is_empty() { path } else { format!("{path}/") };
                for (name, value) in attributes.iter().filter(|(name, _)| !libnetcdf::is_bookkeeping(name)) {
                    out.attribute(Owner::GLOBAL, &format!("{prefix}{name}"), &json::attribute(value));
                }
                continue;
            };
            if let Some(array) = StoredArray::describe(&self.storage, &path, metadata, attributes, &dimensions, out)? {
                self.variables.extend((0..array.leaves()).map(|leaf| (self.arrays.len(), leaf)));
                self.arrays.push(array);
            }
        }
        Ok(())
    }

    fn read(&mut self, variable: usize, slab: Slab) -> Result<Values> {
        let (array, leaf) = self.variables[variable];
        self.arrays[array].read(leaf, slab)
    }
}
