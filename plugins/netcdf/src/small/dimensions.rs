//! The dimensions of a NetCDF-4 file, which it stores as HDF5 dimension scales.

use std::collections::HashMap;

use hdf5_reader::{Attribute, Dataset};
use ndkeep_plugin::Dimension;

/// A length, the address of a heap, and an index in it.
const LIST_ENTRY_BYTES: usize = 16;

fn starts_with(attributes: &[Attribute], name: &str, start: &str) -> bool {
    attributes.iter().any(|attribute| attribute.name == name && attribute.raw_data.starts_with(start.as_bytes()))
}

/// Whether libnetcdf made a dataset only to hold a dimension.
pub fn is_bare(attributes: &[Attribute]) -> bool {
    starts_with(attributes, "NAME", "This is a netCDF dimension but not a netCDF variable")
}

/// The name and size of each dimension, by address. An unlimited one gets its size from its first variable.
pub struct Scales<'a>(HashMap<u64, (&'a str, Option<u64>)>);

impl<'a> Scales<'a> {
    pub fn of(datasets: &'a [Dataset], attributes: &[Vec<Attribute>]) -> Option<Self> {
        let all = datasets.iter().zip(attributes);
        let scales = all.filter(|(_, attributes)| starts_with(attributes, "CLASS", "DIMENSION_SCALE"));
        let scale = |(dataset, _): (&'a Dataset, _)| {
            let &[size] = dataset.shape() else { return None };
            let is_unlimited = dataset.max_dims() == Some(&[u64::MAX]);
            Some((dataset.address(), (dataset.name(), (!is_unlimited).then_some(size))))
        };
        scales.map(scale).collect::<Option<_>>().map(Self)
    }

    /// `None` unless the dataset fills each of its dimensions.
    pub fn dimensions(&mut self, dataset: &Dataset, attributes: &[Attribute]) -> Option<Vec<Dimension>> {
        let addresses: Vec<u64> = match attributes.iter().find(|attribute| attribute.name == "DIMENSION_LIST") {
            Some(list) => {
                let address = |entry| dataset.resolve_vlen_reference_bytes(entry, 8).ok()?.try_into().ok();
                let entries = list.raw_data.chunks_exact(LIST_ENTRY_BYTES);
                entries.map(|entry| address(entry).map(u64::from_le_bytes)).collect::<Option<_>>()?
            }
            None => Some(dataset.address()).filter(|own| self.0.contains_key(own)).into_iter().collect(),
        };
        (addresses.len() == dataset.ndim()).then_some(())?;
        let dimension = |(address, &size): (&u64, &u64)| {
            let (name, known) = self.0.get_mut(address)?;
            (*known.get_or_insert(size) == size).then(|| Dimension { name: name.to_string(), size })
        };
        addresses.iter().zip(dataset.shape()).map(dimension).collect()
    }
}
