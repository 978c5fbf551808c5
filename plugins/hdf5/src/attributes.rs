//! Attributes of groups and datasets.

use hdf5_metno::Location;
use hdf5_metno_sys::h5a::{H5Aget_space, H5Aget_type, H5Aread};
use ndkeep_plugin::{Describer, Owner, Result, Values};

use crate::handle::{Id, check, corrupt};
use crate::leaf::Leaves;

/// These say how dimensions hang together, which the variables' dimension names already tell.
const BOOKKEEPING: [&str; 3] = ["DIMENSION_LIST", "REFERENCE_LIST", "DIMENSION_LABELS"];

pub fn describe(
    object: &Location,
    prefix: &str,
    wanted: impl Fn(&str) -> bool,
    owner: Owner,
    out: &mut Describer,
) -> Result<()> {
    let names = object.attr_names().map_err(corrupt)?;
    let scale = names.iter().any(|name| name == "CLASS") && is_scale(object);
    for name in names {
        let is_dimension_detail = BOOKKEEPING.contains(&name.as_str()) || scale && (name == "CLASS" || name == "NAME");
        if !is_dimension_detail && wanted(&name) {
            describe_one(object, prefix, &name, owner, out);
        }
    }
    Ok(())
}

pub fn is_scale(object: &Location) -> bool {
    texts(object, "CLASS") == ["DIMENSION_SCALE"]
}

fn describe_one(object: &Location, prefix: &str, name: &str, owner: Owner, out: &mut Describer) {
    let leaves = read(object, name).unwrap_or_else(|error| vec![(String::new(), Err(error.message))]);
    for (suffix, values) in leaves {
        let name = format!("{prefix}{name}{suffix}");
        match values {
            Ok(values) => out.attribute(owner, &name, &values),
            Err(reason) => out.warn(owner, &format!("the attribute {name} is left out because {reason}")),
        }
    }
}

/// The texts of an attribute; none when it is missing or holds something else.
pub fn texts(object: &Location, name: &str) -> Vec<String> {
    match read(object, name).as_deref() {
        Ok([(_, Ok(values))]) => values.texts().map(|text| String::from_utf8_lossy(text).into_owned()).collect(),
        _ => Vec::new(),
    }
}

type LeafValues = (String, std::result::Result<Values, String>);

fn read(object: &Location, name: &str) -> Result<Vec<LeafValues>> {
    let attribute = object.attr(name).map_err(corrupt)?;
    // SAFETY: an open attribute.
    let (space, datatype) = unsafe { (Id::new(H5Aget_space(attribute.id()))?, Id::new(H5Aget_type(attribute.id()))?) };
    let elements = space.shape()?.map_or(0, |shape| shape.iter().fold(1u64, |all, &size| all.saturating_mul(size)));
    let leaves = Leaves::of(&datatype)?;
    let mut all: Vec<_> = leaves.unusable.into_iter().map(|(suffix, reason)| (suffix, Err(reason.into()))).collect();
    for leaf in leaves.usable {
        // SAFETY: the buffer holds every element of the attribute in the memory type.
        let fill = |memory_type, buffer| check(unsafe { H5Aread(attribute.id(), memory_type, buffer) }).map(drop);
        all.push((leaf.suffix.clone(), Ok(leaf.read(elements as usize, fill)?)));
    }
    Ok(all)
}
