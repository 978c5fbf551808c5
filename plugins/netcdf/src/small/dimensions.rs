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

struct Scale<'a> {
    name: &'a str,
    /// An unlimited dimension gets it from its first variable.
    size: Option<u64>,
    is_unlimited: bool,
    /// The number that libnetcdf has given it, and else its place in the file.
    order: (Option<i32>, usize),
}

/// The dimensions by address.
pub struct Scales<'a>(HashMap<u64, Scale<'a>>);

impl<'a> Scales<'a> {
    pub fn of(datasets: &'a [Dataset], attributes: &[Vec<Attribute>]) -> Option<Self> {
        let all = datasets.iter().zip(attributes).enumerate();
        let scales = all.filter(|(_, (_, attributes))| starts_with(attributes, "CLASS", "DIMENSION_SCALE"));
        let scale = |(position, (dataset, attributes)): (usize, (&'a Dataset, &Vec<Attribute>))| {
            let &[size] = dataset.shape() else { return None };
            let is_unlimited = dataset.max_dims() == Some(&[u64::MAX]);
            let number = attributes.iter().find(|attribute| attribute.name == "_Netcdf4Dimid");
            let number = number.and_then(|number| Some(i32::from_le_bytes(*number.raw_data.first_chunk()?)));
            let size = (!is_unlimited).then_some(size);
            Some((dataset.address(), Scale { name: dataset.name(), size, is_unlimited, order: (number, position) }))
        };
        scales.map(scale).collect::<Option<_>>().map(Self)
    }

    /// Each dimension in the file's order, and whether it is unlimited.
    pub fn declared(self) -> Vec<(Dimension, bool)> {
        let mut scales: Vec<Scale> = self.0.into_values().collect();
        scales.sort_by_key(|scale| scale.order);
        let declare =
            |scale: Scale| (Dimension { name: scale.name.into(), size: scale.size.unwrap_or(0) }, scale.is_unlimited);
        scales.into_iter().map(declare).collect()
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
            let Scale { name, size: known, .. } = self.0.get_mut(address)?;
            (*known.get_or_insert(size) == size).then(|| Dimension { name: name.to_string(), size })
        };
        addresses.iter().zip(dataset.shape()).map(dimension).collect()
    }
}
