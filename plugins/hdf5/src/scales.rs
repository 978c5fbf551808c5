//! Names a dataset's dimensions after the dimension scales or labels attached to them.

use hdf5_metno::types::VarLenArray;
use hdf5_metno::{ObjectReference1, ReferencedObject};
use ndkeep_plugin::Dimension;

use crate::attributes;
use crate::dataset::Stored;

/// The datasets that are dimension scales. libnetcdf makes some with several axes, of which the first counts.
pub struct Scales<'a>(Vec<&'a Stored>);

impl<'a> Scales<'a> {
    pub fn of(datasets: &'a [Stored]) -> Self {
        let is_scale = |stored: &&Stored| !stored.shape.is_empty() && attributes::is_scale(&stored.dataset);
        Self(datasets.iter().filter(is_scale).collect())
    }

    pub fn all(&self) -> impl Iterator<Item = &'a Stored> {
        self.0.iter().copied()
    }

    /// The first scale on each axis of a dataset.
    pub fn attached(&self, stored: &Stored) -> Vec<Option<&'a Stored>> {
        let lists = if self.0.is_empty() { Vec::new() } else { lists(stored) };
        let first = |axis: usize| {
            let ReferencedObject::Dataset(scale) = stored.dataset.dereference(lists.get(axis)?.first()?).ok()? else {
                return None;
            };
            let token = scale.loc_info().ok()?.token;
            // Links may give a scale several names. One in a group above the dataset is its dimension's.
            let names = self.all().filter(|scale| scale.token == token);
            names.min_by_key(|scale| !stored.path.starts_with(scale.group()))
        };
        (0..stored.shape.len()).map(first).collect()
    }

    pub(crate) fn dimensions(&self, stored: &Stored) -> Vec<Dimension> {
        let labels = attributes::texts(&stored.dataset, "DIMENSION_LABELS");
        let itself = self.all().find(|scale| scale.token == stored.token);
        let dimension = |(axis, attached): (usize, Option<&Stored>)| {
            let size = stored.shape[axis];
            let scale = attached.or(itself).filter(|scale| scale.shape == [size]);
            let name = scale.map(|scale| &scale.path).or(labels.get(axis));
            Dimension { name: name.cloned().unwrap_or_default(), size }
        };
        self.attached(stored).into_iter().enumerate().map(dimension).collect()
    }
}

/// For each axis, the references to its scales. Empty if the dataset has no such list that can be read.
pub(crate) fn lists(stored: &Stored) -> Vec<VarLenArray<ObjectReference1>> {
    stored.dataset.attr("DIMENSION_LIST").and_then(|list| list.read_raw()).unwrap_or_default()
}
