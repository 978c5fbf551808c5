//! WORKAROUND for libnetcdf, which refuses or misreads sound files whose dimensions or attributes it would not write.
//! Such a file is read as the HDF5 that it is, by NetCDF's conventions. `test_shapes.py` shows when this can go.

use std::collections::{HashMap, HashSet};

use ndkeep_hdf5::{Scales, Stored, Tree};
use ndkeep_plugin::{Describer, Dimension, Result, Slab, Values};

use crate::{Reader, reserved};

/// Whether libnetcdf must not be trusted with this file.
pub fn is_irregular(tree: &Tree) -> bool {
    let scales = Scales::of(&tree.datasets);
    let mut identifiers = HashSet::new();
    let repeats_identifier = scales.all().filter_map(Stored::dimension_identifier).any(|id| !identifiers.insert(id));
    let is_bare_matrix = |scale: &Stored| scale.shape.len() > 1 && scale.dimension_identifiers().is_empty();
    repeats_identifier
        || scales.all().any(is_bare_matrix)
        || tree.datasets.iter().any(|stored| !stored.has_dataspace || is_misdeclared(stored, &scales.attached(stored)))
}

fn is_misdeclared(stored: &Stored, scales: &[Option<&Stored>]) -> bool {
    let fits = |(axis, scale): (usize, &Option<&Stored>)| {
        scale.is_some_and(|scale| {
            let is_in_reach = stored.path.starts_with(scale.group());
            is_in_reach && (scale.shape[0] == stored.shape[axis] || grows_with(stored, axis, scale))
        })
    };
    !scales.iter().enumerate().all(fits) && stored.lists_scales()
}

/// Along an unlimited dimension, each variable is only as long as it has been written.
fn grows_with(stored: &Stored, axis: usize, scale: &Stored) -> bool {
    stored.is_unlimited(axis) && scale.is_unlimited(0)
}

pub struct Irregular {
    tree: Tree,
    /// The dataset and the leaf of its type behind each described variable.
    variables: Vec<(usize, usize)>,
}

impl Irregular {
    pub fn new(mut tree: Tree) -> Self {
        tree.datasets.iter_mut().for_each(Stored::take_single_bytes_for_characters);
        Self { tree, variables: Vec::new() }
    }
}

/// The dimensions of each dataset. Only an unlimited one may be longer than the dataset is.
fn dimensions(datasets: &[Stored]) -> Vec<Vec<Dimension>> {
    let scales = Scales::of(datasets);
    let scales_of = |stored| {
        let mut attached = scales.attached(stored);
        if scales.all().any(|scale| std::ptr::eq(scale, stored)) {
            attached[0] = Some(stored);
            // A scale cannot have scales attached, so libnetcdf notes its other dimensions by number.
            for (scale, id) in attached.iter_mut().zip(stored.dimension_identifiers()).skip(1) {
                *scale = scales.all().find(|scale| scale.dimension_identifier() == Some(id));
            }
        }
        attached
    };
    let attached: Vec<_> = datasets.iter().map(scales_of).collect();
    let mut longest: HashMap<&str, u64> = HashMap::new();
    for (stored, scales) in datasets.iter().zip(&attached) {
        for (axis, scale) in scales.iter().enumerate() {
            if let Some(scale) = scale.filter(|scale| grows_with(stored, axis, scale)) {
                let size = longest.entry(&scale.path).or_default();
                *size = stored.shape[axis].max(*size);
            }
        }
    }
    let dimension = |stored: &Stored, axis: usize, scale: Option<&Stored>| match scale {
        Some(scale) if grows_with(stored, axis, scale) => {
            Dimension { name: scale.path.clone(), size: longest[scale.path.as_str()] }
        }
        Some(scale) => Dimension { name: scale.path.clone(), size: stored.shape[axis] },
        None => Dimension::unnamed(stored.shape[axis]),
    };
    let of_dataset = |(stored, scales): (&Stored, &Vec<Option<&Stored>>)| {
        scales.iter().enumerate().map(|(axis, scale)| dimension(stored, axis, *scale)).collect()
    };
    datasets.iter().zip(&attached).map(of_dataset).collect()
}

impl Reader for Irregular {
    fn describe(&mut self, out: &mut Describer) -> Result<()> {
        out.note("format", "netcdf4");
        self.tree.group_paths().for_each(|path| out.note("group", path));
        for scale in Scales::of(&self.tree.datasets).all() {
            out.dimension(&Dimension { name: scale.path.clone(), size: scale.shape[0] }, scale.is_unlimited(0));
        }
        let is_shown = |name: &str| !reserved::is_hidden(name);
        self.tree.describe_all_group_attributes(is_shown, out)?;
        let all = self.tree.datasets.iter().zip(dimensions(&self.tree.datasets)).enumerate();
        for (index, (stored, dimensions)) in all.filter(|(_, (stored, _))| !stored.is_bare_dimension()) {
            let name = stored.path.replace(reserved::NON_COORDINATE, "");
            for (leaf, owner) in stored.describe(&name, &dimensions, out) {
                stored.describe_attributes(is_shown, owner, out)?;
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
