//! Reads small, plain NetCDF-4 files without libnetcdf, which takes ten times as long to open one.
//!
//! The whole file is read at once. Anything unusual, and any error, makes it decline, and libnetcdf takes over.

mod attributes;
mod dimensions;

use std::collections::HashSet;
use std::io::Read;
use std::path::Path;

use hdf5_reader::btree_v2::BTreeV2Header;
use hdf5_reader::group::Group;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::datatype::StringSize;
use hdf5_reader::messages::layout::DataLayout;
use hdf5_reader::{ByteOrder, Dataset, Datatype, Hdf5File};
use ndkeep_plugin::{Describer, Dimension, Owner, Result, Slab, Type, Values};

use crate::Reader;
use crate::reserved::NON_COORDINATE;
use attributes::Attributes;
use dimensions::Scales;

/// Past these sizes, opening no longer matters, and libhdf5 inflates faster.
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_VALUE_BYTES: usize = 4 << 20;
/// Deflate, shuffle and Fletcher-32.
const KNOWN_FILTERS: [u16; 3] = [1, 2, 3];
const UNDEFINED_ADDRESS: u64 = u64::MAX;

struct Variable {
    name: String,
    dimensions: Vec<Dimension>,
    attributes: Attributes,
    values: Values,
}

pub struct Small {
    has_classic_model: bool,
    /// Each with whether it is unlimited.
    dimensions: Vec<(Dimension, bool)>,
    attributes: Attributes,
    variables: Vec<Variable>,
}

impl Small {
    pub fn open(path: &Path) -> Option<Self> {
        let mut file = std::fs::File::open(path).ok()?;
        let size = file.metadata().ok().map(|metadata| metadata.len()).filter(|&size| size <= MAX_FILE_BYTES)?;
        let mut bytes = vec![0; size as usize];
        file.read_exact(&mut bytes).ok()?;
        std::panic::catch_unwind(|| Self::parse(bytes)).ok()?
    }

    fn parse(bytes: Vec<u8>) -> Option<Self> {
        let size = bytes.len() as u64;
        let options = hdf5_reader::OpenOptions::default().with_max_chunk_bytes(4 * MAX_VALUE_BYTES);
        let file = Hdf5File::from_vec_with_options(bytes, options.with_chunk_cache_slots(1)).ok()?;
        let block = file.superblock();
        (block.base_address == 0 && block.eof_address <= size && block.offset_size == 8).then_some(())?;
        let root = file.root_group().ok()?;
        let globals = root.attributes().ok()?;
        globals.iter().find(|attribute| attribute.name == "_NCProperties")?;
        let datasets = root.datasets().ok()?;
        // Groups, named types and links that are not hard ones all make these counts differ.
        let distinct: HashSet<u64> = datasets.iter().map(Dataset::address).collect();
        (count_links(&file, &root)? == distinct.len()).then_some(())?;

        let stored: Vec<_> = datasets.iter().map(Dataset::attributes).collect();
        let mut scales = Scales::of(&datasets, &stored)?;
        let mut variables = Vec::new();
        let mut room = MAX_VALUE_BYTES;
        for (dataset, stored) in datasets.iter().zip(stored).filter(|(_, stored)| !dimensions::is_bare(stored)) {
            room = room.checked_sub(dataset.raw_byte_len().ok()?)?;
            (!dataset.name().starts_with(NON_COORDINATE) && is_plainly_stored(&file, dataset)?).then_some(())?;
            variables.push(Variable {
                name: dataset.name().into(),
                dimensions: scales.dimensions(dataset, &stored)?,
                attributes: attributes::visible(stored)?,
                values: fixed_values(dataset.dtype(), dataset.read_raw_bytes().ok()?)?,
            });
        }
        Some(Self {
            has_classic_model: globals.iter().any(|attribute| attribute.name == "_nc3_strict"),
            dimensions: scales.declared(),
            attributes: attributes::visible(globals)?,
            variables,
        })
    }
}

fn count_links(file: &Hdf5File, group: &Group) -> Option<usize> {
    let header = file.get_or_parse_header(group.address()).ok()?;
    let compact = header.messages.iter().filter(|message| matches!(message, HdfMessage::Link(_))).count();
    let index = header.messages.iter().find_map(|message| match message {
        HdfMessage::LinkInfo(info) if info.creation_order_tracked => Some(info.btree_name_index_address),
        _ => None,
    })?;
    if index == UNDEFINED_ADDRESS {
        return Some(compact);
    }
    let tree = BTreeV2Header::parse_at_storage(file.storage(), index, 8, group.length_size()).ok()?;
    Some(compact + tree.total_records as usize)
}

/// Whether the values are in this file, and the file itself says what stands where none was written.
fn is_plainly_stored(file: &Hdf5File, dataset: &Dataset) -> Option<bool> {
    let header = file.get_or_parse_header(dataset.address()).ok()?;
    let has_fill = |message: &HdfMessage| matches!(message, HdfMessage::FillValue(fill) if fill.value.is_some());
    Some(header.messages.iter().all(|message| match message {
        HdfMessage::DataLayout(stored) => match stored.layout {
            DataLayout::Compact { .. } => true,
            DataLayout::Contiguous { address, .. } if address != UNDEFINED_ADDRESS => true,
            _ => header.messages.iter().any(has_fill),
        },
        HdfMessage::Dataspace(space) => space.num_elements().is_ok_and(|count| count > 0),
        HdfMessage::FilterPipeline(pipeline) => {
            pipeline.filters.iter().all(|filter| KNOWN_FILTERS.contains(&filter.id))
        }
        HdfMessage::ExternalFiles(_) | HdfMessage::Shared(_) | HdfMessage::Unknown { .. } => false,
        _ => true,
    }))
}

fn fixed_values(stored: &Datatype, bytes: Vec<u8>) -> Option<Values> {
    let (kind, order) = match *stored {
        Datatype::FixedPoint { size: size @ (1 | 2 | 4 | 8), signed, byte_order } => {
            (Type::integer(size.into(), signed)?, byte_order)
        }
        Datatype::FloatingPoint { size: 4, byte_order } => (Type::Float32, byte_order),
        Datatype::FloatingPoint { size: 8, byte_order } => (Type::Float64, byte_order),
        Datatype::String { size: StringSize::Fixed(1), .. } => (Type::Char, ByteOrder::LittleEndian),
        _ => return None,
    };
    Some(Values::ordered(kind, bytes, order == ByteOrder::BigEndian))
}

impl Reader for Small {
    fn describe(&mut self, out: &mut Describer) -> Result<()> {
        out.note("format", if self.has_classic_model { "netcdf4_classic" } else { "netcdf4" });
        self.dimensions.iter().for_each(|(dimension, is_unlimited)| out.dimension(dimension, *is_unlimited));
        self.attributes.iter().for_each(|(name, values)| out.attribute(Owner::GLOBAL, name, values));
        for variable in &self.variables {
            let owner = out.variable(&variable.name, variable.values.kind(), &variable.dimensions);
            variable.attributes.iter().for_each(|(name, values)| out.attribute(owner, name, values));
        }
        Ok(())
    }

    fn read(&mut self, variable: usize, slab: Slab) -> Result<Values> {
        let Variable { dimensions, values, .. } = &self.variables[variable];
        let shape: Vec<u64> = dimensions.iter().map(|dimension| dimension.size).collect();
        Ok(values.clone().cropped(&shape, slab))
    }
}
