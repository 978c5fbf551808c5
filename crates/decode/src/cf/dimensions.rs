//! Which dimensions a decoded variable has, and what they are called.

use ndkeep_plugin::Type;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::dataset::stored::StoredVariable;
use crate::warning::{Warning, WarningKind};

/// Removes the last dimension of each char array that spells strings along it.
/// Returns the characters per string for each variable.
pub fn join_characters(variables: &mut [StoredVariable]) -> Vec<u64> {
    let mut meaningful = FxHashSet::default();
    for variable in variables.iter() {
        let kept = variable.dimensions.len().saturating_sub(usize::from(variable.kind == Type::Char));
        meaningful.extend(variable.dimensions[..kept].iter().map(|(name, _)| name.as_str()));
        // A dimension with a coordinate variable counts things, not characters.
        meaningful.insert(variable.name.as_str());
    }
    let joins = |variable: &StoredVariable| {
        variable.kind == Type::Char
            && variable
                .dimensions
                .last()
                .is_some_and(|(name, _)| name.is_empty() || !meaningful.contains(name.as_str()))
    };
    let joined: Vec<bool> = variables.iter().map(joins).collect();
    let width =
        |(variable, joined): (&mut StoredVariable, bool)| variable.dimensions.pop_if(|_| joined).map_or(1, |d| d.1);
    variables.iter_mut().zip(joined).map(width).collect()
}

/// Gives every dimension a name that is unique in its variable and has one size in the file.
pub fn name_uniquely(variables: &mut [StoredVariable]) -> Vec<(Option<usize>, Warning)> {
    let mut sizes: FxHashMap<String, u64> = FxHashMap::default();
    // Where a file gives a dimension two sizes, its coordinate keeps the name.
    for variable in variables.iter() {
        if let [(name, size)] = &variable.dimensions[..]
            && *name == variable.name
        {
            sizes.insert(name.clone(), *size);
        }
    }
    let mut warnings = Vec::new();
    for (index, variable) in variables.iter_mut().enumerate() {
        for axis in 0..variable.dimensions.len() {
            let (earlier, [(name, size), ..]) = variable.dimensions.split_at_mut(axis) else { continue };
            if name.is_empty() {
                *name = format!("dim_{size}");
            }
            let has_other_size = |name: &str| sizes.get(name).is_some_and(|known| known != size);
            let is_repeated = |name: &str| earlier.iter().any(|(known, _)| known == name);
            if is_repeated(name) || has_other_size(name) {
                let mut numbered = (2..).map(|number| format!("{name}_{number}"));
                let free = numbered.find(|name| !is_repeated(name) && !has_other_size(name)).expect("endless");
                if !is_repeated(name) {
                    let message =
                        format!("{} gives the dimension {name} another size, so it is {free} there", variable.name);
                    warnings.push((Some(index), Warning::new(WarningKind::DimensionRenamed, message)));
                }
                *name = free;
            }
            if !sizes.contains_key(name) {
                sizes.insert(name.clone(), *size);
            }
        }
    }
    warnings
}
