//! Names a dataset's dimensions after the dimension scales or labels attached to them.

use hdf5_metno::types::VarLenArray;
use hdf5_metno::{LocationToken, ObjectReference1, ReferencedObject};
use ndkeep_plugin::Dimension;

use crate::attributes;
use crate::dataset::Stored;

pub struct Scales<'a>(Vec<&'a Stored>);

impl<'a> Scales<'a> {
    pub fn of(datasets: &'a [Stored]) -> Self {
        Self(
            datasets.iter().filter(|stored| stored.shape.len() == 1 && attributes::is_scale(&stored.dataset)).collect(),
        )
    }

    pub fn dimensions(&self, stored: &Stored) -> Vec<Dimension> {
        let attached = if self.0.is_empty() { Vec::new() } else { attached(stored) };
        let labels = attributes::texts(&stored.dataset, "DIMENSION_LABELS");
        let dimension = |(axis, &size): (usize, &u64)| {
            let token = attached.get(axis).copied().flatten().unwrap_or(stored.token);
            let scale = self.0.iter().find(|scale| scale.token == token && scale.shape == [size]);
            let name = scale.map(|scale| &scale.path).or(labels.get(axis));
            Dimension { name: name.cloned().unwrap_or_default(), size }
        };
        stored.shape.iter().enumerate().map(dimension).collect()
    }
}

/// The first scale on each axis.
fn attached(stored: &Stored) -> Vec<Option<LocationToken>> {
    let lists = stored.dataset.attr("DIMENSION_LIST").and_then(|list| list.read_raw::<VarLenArray<ObjectReference1>>());
    let first = |list: &VarLenArray<ObjectReference1>| match stored.dataset.dereference(list.first()?) {
        Ok(ReferencedObject::Dataset(scale)) => scale.loc_info().ok().map(|info| info.token),
        _ => None,
    };
    lists.unwrap_or_default().iter().map(first).collect()
}
