//! The dimensions of a store's arrays. Zarr gives only their names, and NetCDF's rules say which group each is in.

use std::collections::HashMap;

use ndkeep_plugin::Dimension;
use serde_json::Value;

use crate::tree::{Node, Object};

/// Where xarray keeps the names of a v2 array's dimensions.
pub const ATTRIBUTE: &str = "_ARRAY_DIMENSIONS";
/// libnetcdf stores a scalar with the shape `[1]`, along this dimension or along none.
const SCALAR: &str = "_scalar_";

/// What the arrays of one group say about a dimension.
#[derive(Clone, Copy)]
struct Use {
    size: u64,
    has_coordinate: bool,
}

/// The dimensions that each group's arrays use, by their path.
pub struct Dimensions(HashMap<String, Use>);

/// The names that an array gives its dimensions, if it has a list of them.
pub fn names<'a>(metadata: &'a Object, attributes: &'a Object) -> Option<&'a Vec<Value>> {
    let of_libnetcdf = || {
        let mut entries = metadata.iter().chain(attributes);
        let (_, notes) = entries.find(|(key, _)| key.eq_ignore_ascii_case("_nczarr_array"))?;
        notes["dimension_references"].as_array().or(notes["dimrefs"].as_array())
    };
    let list = |object: &'a Object, key| object.get(key)?.as_array();
    of_libnetcdf().or_else(|| list(metadata, "dimension_names")).or_else(|| list(attributes, ATTRIBUTE))
}

/// The prefix of the names in the group that holds a path: `""`, `"a/"`, `"a/b/"`.
fn group_of(path: &str) -> &str {
    &path[..path.trim_end_matches('/').rfind('/').map_or(0, |slash| slash + 1)]
}

impl Dimensions {
    pub fn of(nodes: &[Node]) -> Self {
        let mut uses: HashMap<String, Use> = HashMap::new();
        for node in nodes {
            let Some(metadata) = &node.array else { continue };
            let sizes = metadata.get("shape").and_then(Value::as_array).into_iter().flatten();
            for (name, size) in names(metadata, &node.attributes).into_iter().flatten().zip(sizes) {
                let (Some(name), Some(size)) = (name.as_str(), size.as_u64()) else { continue };
                let path = format!("{}{name}", group_of(&node.path));
                let found = Use { size, has_coordinate: path == node.path };
                let known = uses.entry(path).or_insert(found);
                if found.has_coordinate {
                    *known = found;
                }
            }
        }
        Self(uses)
    }

    /// The dimensions of the array at this path.
    pub fn of_array(&self, path: &str, names: Option<&[Value]>, shape: &[u64]) -> Vec<Dimension> {
        let name = |axis: usize| names.and_then(|names| names.get(axis)?.as_str()).unwrap_or_default();
        if shape == [1] && (names == Some(&[]) || name(0).trim_start_matches('/') == SCALAR) {
            return Vec::new();
        }
        let dimension = |(axis, &size): (usize, &u64)| match name(axis) {
            "" => Dimension::unnamed(size),
            name => match name.strip_prefix('/') {
                Some(from_root) => Dimension { name: from_root.into(), size },
                None => Dimension { name: format!("{}{name}", self.owner(group_of(path), name, size)), size },
            },
        };
        shape.iter().enumerate().map(dimension).collect()
    }

    /// A group shares a dimension of the same name and size above it, unless it has a coordinate of its own.
    fn owner<'a>(&self, mut group: &'a str, name: &str, size: u64) -> &'a str {
        let mut owner = group;
        loop {
            match self.0.get(&format!("{group}{name}")) {
                Some(known) if known.size != size => return owner,
                Some(known) if known.has_coordinate => return group,
                Some(_) => owner = group,
                None => {}
            }
            if group.is_empty() {
                return owner;
            }
            group = group_of(group);
        }
    }
}
