//! Reads through libnetcdf. For NetCDF-4, the HDF5 view of the same file supplies what libnetcdf hides:
//! datasets and attributes that it skips, a variable's stored extent, and the types that it cannot read.

mod calls;
mod user_types;

use std::collections::{HashMap, HashSet};
use std::ffi::c_int;
use std::path::Path;

use ndkeep_hdf5::{Stored, Tree};
use ndkeep_plugin::{Describer, Dimension, Error, Owner, Result, Slab, Type, Values};

use crate::Reader;
use crate::reserved::{self, NON_COORDINATE};
pub use calls::atomic_type;
use calls::{File, GLOBAL, Group};
use user_types::UserTypes;

enum Access {
    Library { group: Group, id: c_int, kind: Type, dataset: Option<usize> },
    Hdf5 { dataset: usize, leaf: usize },
}

pub struct Library {
    file: File,
    hdf5: Option<Tree>,
    /// The HDF5 datasets that no variable has claimed yet, by path.
    unclaimed: HashMap<String, usize>,
    dimensions: HashMap<c_int, Dimension>,
    user_types: UserTypes,
    variables: Vec<Access>,
}

impl Library {
    pub fn open(path: &Path, hdf5: Option<Tree>) -> Result<Self> {
        let datasets = hdf5.iter().flat_map(|tree| &tree.datasets);
        let unclaimed = datasets.enumerate().map(|(index, stored)| (stored.path.clone(), index)).collect();
        let (file, user_types) = (File::open(path)?, UserTypes::default());
        Ok(Self { file, hdf5, unclaimed, dimensions: HashMap::new(), user_types, variables: Vec::new() })
    }

    /// libnetcdf keeps what it reads for this, so describing the file does not pay for it again.
    pub fn reads_all_attributes(&self) -> bool {
        fn load(group: Group) -> Result<()> {
            group.variables()?.into_iter().chain([GLOBAL]).try_for_each(|id| group.attribute_count(id).map(drop))?;
            group.groups()?.into_iter().try_for_each(load)
        }
        load(self.file.0).is_ok()
    }

    fn describe_group(&mut self, group: Group, prefix: &str, out: &mut Describer) -> Result<()> {
        let unlimited = group.unlimited_dimensions()?;
        for id in group.dimensions()? {
            let (name, size) = group.dimension(id)?;
            let dimension = Dimension { name: format!("{prefix}{name}"), size };
            out.dimension(&dimension, unlimited.contains(&id));
            self.dimensions.insert(id, dimension);
        }
        self.user_types.note_attributes(group, GLOBAL, None, prefix, out);
        let attributes = group.attributes(GLOBAL)?;
        for (name, values) in &attributes {
            out.attribute(Owner::GLOBAL, &format!("{prefix}{name}"), values);
        }
        if let Some(tree) = &self.hdf5 {
            tree.describe_group_attributes(prefix, all_but(&attributes), out)?;
        }
        for id in group.variables()? {
            self.describe_variable(group, id, prefix, out)?;
        }
        for inner in group.groups()? {
            let path = format!("{prefix}{}", inner.name()?);
            out.note("group", &path);
            self.describe_group(inner, &format!("{path}/"), out)?;
        }
        Ok(())
    }

    fn describe_variable(&mut self, group: Group, id: c_int, prefix: &str, out: &mut Describer) -> Result<()> {
        let info = group.variable(id)?;
        let name = format!("{prefix}{}", info.name);
        let dimensions = info.dimensions.iter().map(|id| match self.dimensions.get(id) {
            Some(known) => Ok(known.clone()),
            None => group.dimension(*id).map(|(name, size)| Dimension { name, size }),
        });
        let dimensions: Vec<Dimension> = dimensions.collect::<Result<_>>()?;
        let dataset = self.unclaimed.remove(&format!("{prefix}{NON_COORDINATE}{}", info.name));
        let dataset = dataset.or_else(|| self.unclaimed.remove(&name));
        let stored = dataset.zip(self.hdf5.as_ref()).map(|(index, tree)| (index, &tree.datasets[index]));
        if let Some((_, stored)) = stored {
            check_shape(stored, &dimensions)?;
        }
        self.user_types.note_variable(&name, info.type_code, out);
        self.user_types.note_attributes(group, id, Some(&name), "", out);
        let mut owners = Vec::new();
        let kind = atomic_type(info.type_code);
        match (kind.filter(|_| !stored.is_some_and(|(_, stored)| stored.is_misread_by_libnetcdf())), stored) {
            (Some(kind), _) => {
                owners.push(out.variable(&name, kind, &dimensions));
                self.variables.push(Access::Library { group, id, kind, dataset });
            }
            (None, Some((dataset, stored))) => {
                for (leaf, owner) in stored.describe(&name, &dimensions, out) {
                    owners.push(owner);
                    self.variables.push(Access::Hdf5 { dataset, leaf });
                }
            }
            (None, None) => out.omit(&name, "its type cannot be found"),
        }
        let attributes = group.attributes(id)?;
        for owner in owners {
            attributes.iter().for_each(|(name, values)| out.attribute(owner, name, values));
            if let Some((_, stored)) = stored {
                stored.describe_attributes(all_but(&attributes), owner, out)?;
            }
        }
        Ok(())
    }
}

/// Refuses a variable that libnetcdf would cut or pad. Only an unlimited axis may be shorter than its dimension.
fn check_shape(stored: &Stored, dimensions: &[Dimension]) -> Result<()> {
    for (axis, (&size, dimension)) in stored.shape.iter().zip(dimensions).enumerate() {
        if size > dimension.size || size < dimension.size && !stored.is_unlimited(axis) {
            return Err(Error::unsupported(format!(
                "{} has {size} values along the dimension {}, which is declared with {}; `format: hdf5` reads it",
                stored.path, dimension.name, dimension.size
            )));
        }
    }
    Ok(())
}

/// Accepts the attributes that libnetcdf has neither read nor reserved.
fn all_but(read: &[(String, Values)]) -> impl Fn(&str) -> bool {
    let read: HashSet<&str> = read.iter().map(|(name, _)| name.as_str()).collect();
    move |name| !read.contains(name) && !reserved::is_hidden(name) && !reserved::may_be_hidden(name)
}

impl Reader for Library {
    fn describe(&mut self, out: &mut Describer) -> Result<()> {
        out.note("format", self.file.0.format()?);
        self.user_types = UserTypes::note_all(self.file.0, out);
        self.describe_group(self.file.0, "", out)?;
        for stored in self.hdf5.iter().flat_map(|tree| &tree.datasets) {
            if self.unclaimed.contains_key(&stored.path) && !stored.is_bare_dimension() {
                out.omit(&stored.path, "NetCDF has no such type; `format: hdf5` may read it");
            }
        }
        Ok(())
    }

    fn read(&mut self, variable: usize, slab: Slab) -> Result<Values> {
        let datasets = self.hdf5.as_ref().map_or(&[][..], |tree| &tree.datasets);
        match self.variables[variable] {
            Access::Hdf5 { dataset, leaf } => datasets[dataset].read(leaf, slab),
            Access::Library { group, id, kind, dataset: None } => group.read(id, kind, slab),
            Access::Library { group, id, kind, dataset: Some(dataset) } => {
                // Only the stored part is asked for: libnetcdf pads with fill values, and in the wrong places.
                let stored = &datasets[dataset];
                let count = match stored.shape.len() == slab.count.len() {
                    true => stored.clip(slab),
                    false => slab.count.to_vec(),
                };
                let values = group.read(id, kind, Slab { start: slab.start, count: &count });
                Ok(values.map_err(|error| stored.explain(error))?.padded(&count, slab.count))
            }
        }
    }
}
