//! Which NetCDF variables a blueprint gives, and the format that can hold them.

use ndkeep_decode::encoding::NetcdfFormat;
use ndkeep_plugin::Type;
use rustc_hash::FxHashMap;

use super::user_types::Element;
use crate::attributes::is_text;
use crate::blueprint::Blueprint;

/// One variable of the file.
pub struct Output {
    pub name: String,
    /// The positions of the blueprint's variables that it is made of. Only a compound has several.
    pub parts: Vec<usize>,
    /// Its type's code in the source, and its layout, if the file defines it.
    pub user_type: Option<(i32, Element)>,
    /// With the one for characters.
    pub dimensions: Vec<String>,
}

/// The variables of the file, in order. `elements` has the types that can be written, by their codes in the source.
pub fn outputs(blueprint: &Blueprint, elements: &FxHashMap<i32, Element>) -> Vec<Output> {
    let variables = &blueprint.variables;
    let plain = |position: usize| {
        let variable = &variables[position];
        let mut dimensions = variable.dimensions.clone();
        variable.repeats.iter().for_each(|&(axis, earlier)| dimensions[axis] = dimensions[earlier].clone());
        dimensions.extend(variable.characters.iter().map(|(name, _)| name.clone()));
        Output { name: variable.name.clone(), parts: vec![position], user_type: None, dimensions }
    };
    let mut outputs: Vec<Option<Output>> = (0..variables.len()).map(plain).map(Some).collect();

    let positions: FxHashMap<&str, usize> = variables.iter().map(|each| each.name.as_str()).zip(0..).collect();
    for usage in blueprint.uses.iter().filter(|usage| usage.attribute.is_none()) {
        let (Some(name), Some(element)) = (&usage.variable, elements.get(&usage.code)) else { continue };
        let parts = element.leaves.iter().map(|leaf| {
            let position = *positions.get(format!("{name}{}", leaf.suffix).as_str())?;
            let variable = &variables[position];
            let is_split = variable.slab != variable.shape;
            let is_whole = variable
                .shape
                .len()
                .checked_sub(leaf.rank)
                .is_some_and(|rank| !is_split || variable.slab[rank..] == variable.shape[rank..]);
            (is_whole && variable.kind.width().unwrap_or(1) == leaf.width).then_some(position)
        });
        let Some(parts) = parts.collect::<Option<Vec<usize>>>() else { continue };
        let mut dimensions = plain(parts[0]).dimensions;
        dimensions.truncate(variables[parts[0]].shape.len() - element.leaves[0].rank);
        parts.iter().for_each(|&part| outputs[part] = None);
        let first = parts[0];
        outputs[first] =
            Some(Output { name: name.clone(), parts, user_type: Some((usage.code, element.clone())), dimensions });
    }
    outputs.into_iter().flatten().collect()
}

/// That of the source, unless the recipe has given the dataset something that only NetCDF-4 holds.
pub fn format(blueprint: &Blueprint) -> NetcdfFormat {
    let format = blueprint.format.unwrap_or(NetcdfFormat::Netcdf4);
    let holds = |kind| match kind {
        Type::Int8 | Type::Int16 | Type::Int32 | Type::Float32 | Type::Float64 | Type::Char | Type::Bool => true,
        _ => format == NetcdfFormat::Cdf5 && !is_text(kind),
    };
    let attributes = blueprint.variables.iter().flat_map(|variable| &variable.attributes).chain(&blueprint.attributes);
    let is_classic = blueprint.variables.iter().all(|variable| holds(variable.kind) && !variable.name.contains('/'))
        && attributes.into_iter().all(|attribute| holds(attribute.kind) || attribute.value.as_text().is_some());
    if is_classic { format } else { NetcdfFormat::Netcdf4 }
}
