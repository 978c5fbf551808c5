//! All that a file will hold but its values, in the terms of neither format.

use encoding_rs::Encoding;
use indexmap::IndexMap;
use ndkeep_decode::dataset::{self, Dataset, type_name};
use ndkeep_decode::encoding::{Codec, Cut, NetcdfFormat, Structure, TypeUse, UserType, VariableEntry};
use ndkeep_decode::failure::{Failure, FailureKind};
use ndkeep_decode::warning::{Warning, WarningKind};
use ndkeep_plugin::Type;
use rustc_hash::FxHashMap;

use crate::attributes::{self, StoredAttribute};
use crate::plain::Plain;
use crate::survey::Survey;
use crate::{damaged, not_as_source};

const CHUNK_BYTES: u64 = 4 << 20;

/// Whether all of a dataset's variables are exported.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Whole,
    /// Groups and dimensions that the chosen variables do not need are left out.
    Projected,
}

/// The metadata of a file to be.
pub struct Blueprint {
    /// `None` unless the source is known to be NetCDF.
    pub(crate) format: Option<NetcdfFormat>,
    pub(crate) extent: Extent,
    pub(crate) text_encoding: &'static Encoding,
    pub(crate) groups: Vec<String>,
    pub(crate) types: Vec<UserType>,
    pub(crate) uses: Vec<TypeUse>,
    pub(crate) dimensions: IndexMap<String, Dimension>,
    pub(crate) cuts: Vec<Cut>,
    pub(crate) attributes: Vec<StoredAttribute>,
    pub(crate) variables: Vec<Variable>,
    pub(crate) warnings: Vec<Warning>,
}

#[derive(Clone, Copy, Default)]
pub struct Dimension {
    /// `None` if only variables that are not exported have it.
    pub size: Option<u64>,
    pub is_unlimited: bool,
    /// Whether the source has it without any variable.
    pub is_idle: bool,
}

pub struct Variable {
    pub name: String,
    pub kind: Type,
    pub codec: Codec,
    /// As the table has them.
    pub dimensions: Vec<String>,
    /// In the whole file.
    pub shape: Vec<u64>,
    /// In one row, but for the last ones of a split file.
    pub slab: Vec<u64>,
    pub characters: Option<(String, u64)>,
    pub repeats: Vec<(usize, usize)>,
    pub attributes: Vec<StoredAttribute>,
    /// Its position in the record, if its codec is from there.
    pub position: Option<usize>,
}

impl Blueprint {
    /// Plans the file for a dataset, from any one of its rows.
    pub fn new(row: &Dataset, structure: Option<&Structure>, survey: &Survey, extent: Extent) -> Result<Self, Failure> {
        let unrecorded = Structure::default();
        let record = structure.unwrap_or(&unrecorded);
        let cuts = if structure.is_some() { record.cuts.clone() } else { survey.cuts() };
        let split = cuts.iter().map(|cut| cut.dimension.as_str());
        let globals = attributes::of_file(&row.attributes, &record.attributes, split);
        let declared = record.dimensions.iter().map(|entry| {
            let dimension =
                Dimension { size: entry.size, is_unlimited: entry.is_unlimited, is_idle: entry.size.is_some() };
            (entry.name.clone(), dimension)
        });
        let mut blueprint = Self {
            format: record.format,
            extent,
            text_encoding: Encoding::for_label(record.text_encoding.as_bytes()).unwrap_or(encoding_rs::UTF_8),
            groups: record.groups.clone(),
            types: record.types.clone(),
            uses: record.uses.clone(),
            dimensions: declared.collect(),
            cuts,
            attributes: attributes::restore(&record.attributes, &globals, &record.added),
            variables: Vec::with_capacity(row.variables.len()),
            warnings: Vec::new(),
        };
        if structure.is_none() {
            let message = "its rows have no encoding record, so it has plain types and no packing";
            blueprint.warnings.push(Warning::new(WarningKind::NoEncoding, message));
        }

        let positions: FxHashMap<&str, usize> =
            record.variables.iter().enumerate().map(|(position, entry)| (entry.name.as_str(), position)).collect();
        let mut in_order: Vec<_> =
            row.variables.iter().map(|each| (positions.get(each.name()).copied(), each)).collect();
        in_order.sort_by_key(|(position, _)| position.unwrap_or(usize::MAX));
        for (position, variable) in in_order {
            blueprint.add(variable, position.map(|position| (position, &record.variables[position])), survey)?;
        }
        Ok(blueprint)
    }

    fn add(
        &mut self,
        variable: &dataset::Variable,
        recorded: Option<(usize, &VariableEntry)>,
        survey: &Survey,
    ) -> Result<(), Failure> {
        let name = variable.name();
        let entry = recorded.map(|(_, entry)| entry);
        let (listed, added) = entry.map_or((&[][..], &[][..]), |entry| (&entry.attributes[..], &entry.added[..]));
        let mut attributes = attributes::restore(listed, &variable.header.attributes, added);
        let own = recorded.and_then(|(position, entry)| Some((entry.kind, entry.codec.clone()?, Some(position))));
        let (kind, codec, position) = match own {
            Some(own) => own,
            None => {
                let plain = Plain::of(variable, &survey.seen(name))?;
                attributes.retain(|own| plain.attributes.iter().all(|needed| needed.name != own.name));
                attributes.extend(plain.attributes);
                if entry.is_some() {
                    let kind = type_name(variable.values.data_type());
                    self.warnings
                        .push(not_as_source(format!("{name} is {kind}, and is written as xarray writes that")));
                }
                (plain.kind, plain.codec, None)
            }
        };

        let dimensions = variable.header.dimensions.clone();
        if dimensions.len() != variable.shape.len() {
            return Err(damaged(format!("{name} does not have a size for each dimension")));
        }
        let sizes = |(dimension, &size): (&String, &u32)| match self.cuts.iter().find(|cut| cut.dimension == *dimension)
        {
            Some(cut) => (cut.size, cut.step.min(cut.size)),
            None => (size.into(), size.into()),
        };
        let (shape, slab): (Vec<u64>, Vec<u64>) = dimensions.iter().zip(&variable.shape).map(sizes).unzip();
        let characters = entry.and_then(|entry| entry.characters.clone());
        for (dimension, &size) in
            dimensions.iter().zip(&shape).chain(characters.iter().map(|(name, size)| (name, size)))
        {
            self.set_size(dimension, size, name)?;
        }
        let repeats = entry.iter().flat_map(|entry| &entry.repeats).copied();
        let repeats =
            repeats.filter(|&(axis, earlier)| earlier < axis && shape.get(axis) == shape.get(earlier)).collect();
        let name = name.into();
        self.variables.push(Variable {
            name,
            kind,
            codec,
            dimensions,
            shape,
            slab,
            characters,
            repeats,
            attributes,
            position,
        });
        Ok(())
    }

    fn set_size(&mut self, dimension: &str, size: u64, variable: &str) -> Result<(), Failure> {
        let known = match self.dimensions.get_mut(dimension) {
            Some(known) => known,
            None => self.dimensions.entry(dimension.into()).or_default(),
        };
        match *known.size.get_or_insert(size) {
            other if other != size => Err(Failure::new(
                FailureKind::Unwritable,
                format!("{variable} has {size} steps along {dimension}, and another variable has {other}"),
            )
            .hint("export the two apart, with `project`")),
            _ => Ok(()),
        }
    }
}

impl Variable {
    /// A shape for chunks of which no two rows share one.
    pub fn chunk_shape(&self, value_bytes: u64) -> Vec<u64> {
        let mut chunk: Vec<u64> = self.slab.iter().map(|&size| size.max(1)).collect();
        for axis in 0..chunk.len() {
            while chunk[axis] > 1 && value_bytes * chunk.iter().product::<u64>() > CHUNK_BYTES {
                let size = chunk[axis];
                chunk[axis] = match self.slab[axis] < self.shape[axis] {
                    true => {
                        (2..=size.isqrt()).find(|&factor| size.is_multiple_of(factor)).map_or(1, |factor| size / factor)
                    }
                    false => size.div_ceil(2),
                };
            }
        }
        chunk
    }
}
