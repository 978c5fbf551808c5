//! HDF5 attributes as libnetcdf shows them.

use hdf5_reader::messages::datatype::StringSize;
use hdf5_reader::{Attribute, Datatype};
use ndkeep_plugin::{Type, Values};

use crate::reserved;

pub type Attributes = Vec<(String, Values)>;

pub fn visible(stored: Vec<Attribute>) -> Option<Attributes> {
    stored.into_iter().filter(|attribute| !reserved::is_hidden(&attribute.name)).map(convert).collect()
}

fn convert(attribute: Attribute) -> Option<(String, Values)> {
    let Attribute { name, datatype, shape, mut raw_data, decoded_strings, .. } = attribute;
    let values = match (&datatype, &shape[..], decoded_strings) {
        _ if shape.len() > 1 || reserved::may_be_hidden(&name) => return None,
        (_, _, Some(texts)) => Values::text(Type::Bytes, texts),
        (Datatype::String { size: StringSize::Fixed(_), .. }, [0], _) => Values::fixed(Type::Char, Vec::new()),
        (Datatype::String { size: StringSize::Fixed(length), .. }, [], _) => {
            raw_data.truncate(*length as usize);
            Values::fixed(Type::Char, raw_data)
        }
        (Datatype::String { .. }, ..) => return None,
        _ => {
            super::fixed_values(&datatype, raw_data).filter(|all| all.len() as u64 == shape.iter().product::<u64>())?
        }
    };
    Some((name, values))
}
