//! Defines a NetCDF file's groups, types, dimensions and variables.

use std::ffi::c_int;

use ndkeep_decode::encoding::{Definition, Member, NetcdfFormat};
use ndkeep_decode::failure::Failure;
use ndkeep_decode::warning::Warning;
use ndkeep_plugin::Type;
use rustc_hash::FxHashMap;

use super::failed;
use super::outputs::{Output, outputs};
use super::user_types::Element;
use crate::attributes::{self, StoredAttribute};
use crate::blueprint::{Blueprint, Extent};
use crate::libnetcdf::{File, Group, Variable, type_code};
use crate::{encloses, not_as_source, split_path};

/// Smaller variables gain nothing from compression.
const COMPRESSED_BYTES: u64 = 4 << 10;

pub struct Definitions<'a> {
    pub blueprint: &'a Blueprint,
    pub format: NetcdfFormat,
    pub warnings: &'a mut Vec<Warning>,
    /// The types that can be written, and their codes in this file. Both go by their codes in the source.
    pub elements: FxHashMap<i32, Element>,
    pub codes: FxHashMap<i32, c_int>,
    /// The variables whose fill still goes by another name.
    pub with_odd_fills: Vec<Variable>,
    groups: FxHashMap<String, Group>,
    dimensions: FxHashMap<&'a str, c_int>,
}

/// The variables of a file whose metadata has been written.
pub struct Defined {
    pub variables: Vec<(Output, Variable)>,
    /// Those whose fill still goes by another name.
    pub with_odd_fills: Vec<Variable>,
}

/// Writes all metadata.
pub fn define(
    file: &File,
    format: NetcdfFormat,
    blueprint: &Blueprint,
    warnings: &mut Vec<Warning>,
) -> Result<Defined, Failure> {
    let mut definitions = Definitions {
        blueprint,
        format,
        warnings,
        elements: FxHashMap::default(),
        codes: FxHashMap::default(),
        with_odd_fills: Vec::new(),
        groups: FxHashMap::from_iter([(String::new(), file.root())]),
        dimensions: FxHashMap::default(),
    };
    for group in blueprint.groups.iter().filter(|_| blueprint.extent == Extent::Whole) {
        definitions.group(group)?;
    }
    definitions.user_types()?;
    let outputs = outputs(blueprint, &definitions.elements);
    definitions.dimensions(&outputs)?;
    definitions.global_attributes()?;
    let variables = outputs.into_iter().map(|output| definitions.variable(&output).map(|variable| (output, variable)));
    Ok(Defined { variables: variables.collect::<Result<_, _>>()?, with_odd_fills: definitions.with_odd_fills })
}

impl Definitions<'_> {
    /// The group at a path, which is made if need be.
    pub fn group(&mut self, path: &str) -> Result<Group, Failure> {
        if let Some(known) = self.groups.get(path) {
            return Ok(*known);
        }
        if self.blueprint.format.is_some() && !self.blueprint.groups.iter().any(|known| known == path) {
            self.warnings.push(not_as_source(format!("{path} is a group, with a variable for each of its members")));
        }
        let (outer, name) = split_path(path);
        let group = self.group(outer)?.group(name).map_err(failed(&format!("the group {path}")))?;
        self.groups.insert(path.into(), group);
        Ok(group)
    }

    fn user_types(&mut self) -> Result<(), Failure> {
        for user_type in &self.blueprint.types {
            let Some(element) = Element::of(user_type, &self.elements) else {
                let message =
                    format!("the type {} is left out, as it is opaque, ragged or has strings", user_type.name);
                self.warnings.push(not_as_source(message));
                continue;
            };
            let (group, name) = split_path(&user_type.name);
            let group = self.group(group)?;
            let code = match &user_type.definition {
                Definition::Enum { base, labels } => group.enumeration(name, *base, labels),
                Definition::Compound { size, members } => {
                    let code = |member: &Member| self.codes.get(&member.code).copied().unwrap_or(member.code);
                    let members: Vec<_> =
                        members.iter().map(|each| Member { code: code(each), ..each.clone() }).collect();
                    group.compound(name, *size, &members)
                }
                Definition::Other => unreachable!("it has no element"),
            };
            self.codes.insert(user_type.code, code.map_err(failed(&format!("the type {}", user_type.name)))?);
            self.elements.insert(user_type.code, element);
        }
        Ok(())
    }

    fn dimensions(&mut self, outputs: &[Output]) -> Result<(), Failure> {
        // For each dimension in use, whether all its variables are in its group or below.
        let mut are_in_reach: FxHashMap<&str, bool> = FxHashMap::default();
        for output in outputs {
            for dimension in &output.dimensions {
                *are_in_reach.entry(dimension).or_insert(true) &=
                    encloses(split_path(dimension).0, split_path(&output.name).0);
            }
        }
        for (path, dimension) in &self.blueprint.dimensions {
            let is_kept = dimension.is_idle && self.blueprint.extent == Extent::Whole;
            let Some(&is_in_reach) = are_in_reach.get(path.as_str()).or(is_kept.then_some(&true)) else { continue };
            let moved = path.replace('/', "_");
            let (group, name) = if is_in_reach { split_path(path) } else { ("", moved.as_str()) };
            if !is_in_reach {
                self.warnings.push(not_as_source(format!("the dimension {path} is {moved}, as other groups use it")));
            }
            // Only values make an unlimited dimension longer.
            let is_unlimited = dimension.is_unlimited && !dimension.is_idle;
            let size = if is_unlimited { 0 } else { dimension.size.unwrap_or(0) };
            let id = self.group(group)?.dimension(name, size).map_err(failed(&format!("the dimension {path}")))?;
            self.dimensions.insert(path, id);
        }
        Ok(())
    }

    fn global_attributes(&mut self) -> Result<(), Failure> {
        let mut plain = self.blueprint.attributes.clone();
        let mut all = self.take_typed(None, &mut plain);
        all.splice(..0, plain.iter().map(|attribute| self.ready(attribute, None)).collect::<Vec<_>>());
        all.into_iter().try_for_each(|attribute| self.put_global(attribute))
    }

    fn variable(&mut self, output: &Output) -> Result<Variable, Failure> {
        let first = &self.blueprint.variables[output.parts[0]];
        let code = output.user_type.as_ref().map_or(type_code(first.kind), |(code, _)| self.codes[code]);
        let dimensions: Vec<c_int> = output.dimensions.iter().map(|name| self.dimensions[name.as_str()]).collect();
        let (group, name) = split_path(&output.name);
        let variable = self.group(group)?.variable(name, code, &dimensions).map_err(failed(&output.name))?;
        if let Some(chunk) = self.chunk_shape(output) {
            let has_strings = output.user_type.is_none() && first.kind.width().is_none();
            variable.chunk(&chunk, !has_strings).map_err(failed(&output.name))?;
        }

        let mut plain = first.attributes.clone();
        let mut all = self.take_typed(Some(&output.name), &mut plain);
        match &output.user_type {
            Some((_, element)) => leave_out_labels(&mut plain, element.leaves[0].meanings.as_deref()),
            None => plain = attributes::of_member(&first.name, &plain).collect(),
        }
        all.extend(plain.iter().map(|attribute| self.ready(attribute, Some(first.kind))));
        all.iter().try_for_each(|attribute| self.put(variable, &output.name, Some(code), attribute))?;
        Ok(variable)
    }

    /// `None` leaves the choice to libnetcdf.
    fn chunk_shape(&self, output: &Output) -> Option<Vec<u64>> {
        let first = &self.blueprint.variables[output.parts[0]];
        let characters = first.characters.as_ref().map(|(_, width)| *width);
        let value_bytes = match &output.user_type {
            Some((_, element)) => element.bytes as u64,
            None => characters.or(first.kind.width().map(|width| width as u64)).unwrap_or(16),
        };
        let is_large = value_bytes * first.slab.iter().product::<u64>() >= COMPRESSED_BYTES;
        let is_netcdf4 = matches!(self.format, NetcdfFormat::Netcdf4 | NetcdfFormat::Netcdf4Classic);
        let mut chunk = first.chunk_shape(value_bytes);
        chunk.extend(characters.filter(|_| first.kind == Type::Char));
        chunk.truncate(output.dimensions.len());
        (is_netcdf4 && is_large && !chunk.is_empty()).then_some(chunk)
    }
}

/// Removes the attributes in which the table keeps an enum's labels.
fn leave_out_labels(attributes: &mut Vec<StoredAttribute>, meanings: Option<&str>) {
    let has_labels = |own: &StoredAttribute| own.name == "flag_meanings" && own.value.as_text() == meanings;
    if meanings.is_some() && attributes.iter().any(has_labels) {
        attributes.retain(|own| own.name != "flag_meanings" && own.name != "flag_values");
    }
}
