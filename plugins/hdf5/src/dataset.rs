//! One HDF5 dataset: the variables that it gives, and their values.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use hdf5_metno::{Dataset, LocationToken};
use hdf5_metno_sys::h5d::{H5D_layout_t, H5Dget_create_plist, H5Dget_space, H5Dget_type, H5Dread};
use hdf5_metno_sys::h5p::{H5P_DEFAULT, H5Pget_external_count, H5Pget_filter2, H5Pget_layout, H5Pget_nfilters};
use hdf5_metno_sys::h5s::{H5S_ALL, H5S_seloper_t, H5Screate_simple, H5Sselect_hyperslab};
use hdf5_metno_sys::h5z::H5Zfilter_avail;
use ndkeep_plugin::{Describer, Dimension, Error, Owner, Result, Slab, Values};

use crate::handle::{Id, check};
use crate::leaf::{Leaf, Leaves};
use crate::{attributes, scales};

pub struct Stored {
    pub path: String,
    pub shape: Vec<u64>,
    /// Its values are in other files, which are never read.
    pub external: bool,
    pub has_dataspace: bool,
    pub(crate) dataset: Dataset,
    pub(crate) token: LocationToken,
    leaves: Leaves,
}

impl Stored {
    pub(crate) fn new(path: String, dataset: Dataset, token: LocationToken) -> Result<Self> {
        // SAFETY: these take open identifiers and no pointer.
        let (external, shape, datatype) = unsafe {
            let creation = Id::new(H5Dget_create_plist(dataset.id()))?;
            let external = H5Pget_layout(creation.0) as i32 > H5D_layout_t::H5D_CHUNKED as i32
                || H5Pget_external_count(creation.0) > 0;
            // Asking a virtual dataset for its extent would open its source files.
            let shape = if external { None } else { Id::new(H5Dget_space(dataset.id()))?.shape()? };
            (external, shape, Id::new(H5Dget_type(dataset.id()))?)
        };
        let leaves = match shape {
            Some(_) => Leaves::of(&datatype)?,
            None => {
                let reason = if external { "its values are stored in other files" } else { "it has no dataspace" };
                Leaves { usable: Vec::new(), unusable: vec![(String::new(), reason)] }
            }
        };
        let has_dataspace = shape.is_some();
        Ok(Self { path, shape: shape.unwrap_or_default(), external, has_dataspace, dataset, token, leaves })
    }

    /// The prefix of the names in its group: `""`, `"a/"`, `"a/b/"`.
    pub fn group(&self) -> &str {
        &self.path[..self.path.rfind('/').map_or(0, |slash| slash + 1)]
    }

    pub fn is_unlimited(&self, axis: usize) -> bool {
        self.dataset.space().is_ok_and(|space| space.maxdims().get(axis) == Some(&None))
    }

    /// Whether it has a list of dimension scales, whether or not they are there.
    pub fn lists_scales(&self) -> bool {
        !scales::lists(self).is_empty()
    }

    /// The numbers of its dimensions, where libnetcdf has noted them.
    pub fn dimension_identifiers(&self) -> Vec<i32> {
        self.dataset.attr("_Netcdf4Coordinates").and_then(|numbers| numbers.read_raw()).unwrap_or_default()
    }

    /// The number that libnetcdf has given this scale's dimension.
    pub fn dimension_identifier(&self) -> Option<i32> {
        self.dataset.attr("_Netcdf4Dimid").ok()?.read_raw().ok()?.first().copied()
    }

    /// Makes strings of one byte a char array, as they are in NetCDF.
    pub fn take_single_bytes_for_characters(&mut self) {
        self.leaves
            .usable
            .iter_mut()
            .filter(|leaf| leaf.suffix.is_empty())
            .for_each(Leaf::take_single_byte_for_character);
    }

    /// Describes a variable for each leaf of the dataset's type, and returns the leaves' numbers.
    pub fn describe(&self, name: &str, dimensions: &[Dimension], out: &mut Describer) -> Vec<(usize, Owner)> {
        for (suffix, reason) in &self.leaves.unusable {
            out.omit(&format!("{name}{suffix}"), reason);
        }
        let mut described = Vec::new();
        for (index, leaf) in self.leaves.usable.iter().enumerate() {
            let axes = leaf.axes.iter().copied().map(Dimension::unnamed);
            let dimensions: Vec<_> = dimensions.iter().cloned().chain(axes).collect();
            let owner = out.variable(&format!("{name}{}", leaf.suffix), leaf.kind, &dimensions);
            if let Some(width) = leaf.text_width() {
                out.text_size(owner, width as u64);
            }
            if let Some((values, meanings)) = &leaf.flags {
                out.attribute(owner, "flag_values", values);
                out.text_attribute(owner, "flag_meanings", meanings.as_bytes());
            }
            if leaf.rounded {
                out.warn(owner, "its extended-precision numbers are rounded to float64");
            }
            described.push((index, owner));
        }
        described
    }

    pub fn describe_attributes(&self, wanted: impl Fn(&str) -> bool, owner: Owner, out: &mut Describer) -> Result<()> {
        attributes::describe(&self.dataset, "", wanted, owner, out)
    }

    /// libnetcdf 4.9.0 runs fixed-length strings together, and takes extended precision for doubles.
    pub fn is_misread_by_libnetcdf(&self) -> bool {
        self.leaves.usable.iter().any(|leaf| leaf.rounded || leaf.text_width().is_some_and(|width| width > 1))
    }

    /// Whether libnetcdf made this dataset only to hold a dimension.
    pub fn is_bare_dimension(&self) -> bool {
        let name = attributes::texts(&self.dataset, "NAME");
        name.first().is_some_and(|name| name.starts_with("This is a netCDF dimension but not a netCDF variable"))
    }

    /// How much of the slab lies within the stored extent, along each of the dataset's axes.
    pub fn clip(&self, slab: Slab) -> Vec<u64> {
        let within = |(axis, size): (usize, &u64)| slab.count[axis].min(size.saturating_sub(slab.start[axis]));
        self.shape.iter().enumerate().map(within).collect()
    }

    /// Reads a slab of one leaf. What lies past the stored extent is null.
    pub fn read(&self, leaf: usize, slab: Slab) -> Result<Values> {
        let leaf = &self.leaves.usable[leaf];
        let rank = self.shape.len();
        if slab.count.len() != rank + leaf.axes.len() {
            return Err(Error::corrupt("its dimensions disagree with its dataspace"));
        }
        let count = self.clip(slab);
        let values = leaf.read(Slab { start: slab.start, count: &count }.len(), |memory_type, buffer| {
            // SAFETY: `start` and `count` have `rank` entries, and the buffer holds `count` elements.
            unsafe {
                let id = self.dataset.id();
                if rank == 0 {
                    return check(H5Dread(id, memory_type, H5S_ALL, H5S_ALL, H5P_DEFAULT, buffer)).map(drop);
                }
                let memory = Id::new(H5Screate_simple(rank as i32, count.as_ptr(), null()))?;
                let file = Id::new(H5Dget_space(id))?;
                let set = H5S_seloper_t::H5S_SELECT_SET;
                check(H5Sselect_hyperslab(file.0, set, slab.start.as_ptr(), null(), count.as_ptr(), null()))?;
                check(H5Dread(id, memory_type, memory.0, file.0, H5P_DEFAULT, buffer)).map(drop)
            }
        });
        let values = values.map_err(|error| self.explain(error))?;
        let wanted = [&count, &slab.count[rank..]].concat();
        let within = [&vec![0; rank], &slab.start[rank..]].concat();
        let values = values.cropped(&[&count[..], &leaf.axes].concat(), Slab { start: &within, count: &wanted });
        Ok(values.padded(&wanted, slab.count))
    }

    /// Names a missing compression filter, where that is why a read failed.
    pub fn explain(&self, error: Error) -> Error {
        // SAFETY: open identifiers, indices below the filter count, and a name buffer of the stated length.
        unsafe {
            let Ok(creation) = Id::new(H5Dget_create_plist(self.dataset.id())) else { return error };
            for index in 0..H5Pget_nfilters(creation.0).max(0) as u32 {
                let mut name = [0u8; 256];
                let mut flags = 0;
                let mut values = 0;
                let text = name.as_mut_ptr().cast();
                let id = H5Pget_filter2(creation.0, index, &mut flags, &mut values, null_mut(), 255, text, null_mut());
                if H5Zfilter_avail(id) <= 0 {
                    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
                    let name = registered_filter(id).unwrap_or(&name);
                    return Error::unsupported(format!(
                        "it needs the compression filter {name} (HDF5 filter {id}), which is not on HDF5_PLUGIN_PATH"
                    ));
                }
            }
        }
        error
    }
}

/// Files often leave a filter's name out, or put a web address there.
fn registered_filter(id: i32) -> Option<&'static str> {
    let known = [(4, "szip"), (32008, "bitshuffle"), (32013, "zfp"), (32026, "blosc2")];
    known.into_iter().find_map(|(known, name)| (known == id).then_some(name))
}
