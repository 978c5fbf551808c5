//! Bounds need not repeat the units and calendar of their coordinate.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::dataset::stored::StoredVariable;
use crate::dataset::{Attributes, find};

/// The `units` and `calendar` that each variable takes from the one that names it as `bounds` or `climatology`.
pub fn inherited_attributes(variables: &[StoredVariable]) -> FxHashMap<String, Attributes> {
    let mut inherited = FxHashMap::default();
    let mut names: Option<FxHashSet<&str>> = None;
    for variable in variables {
        for key in ["bounds", "climatology"] {
            let Some(reference) = find(&variable.attributes, key).and_then(|value| value.as_text()) else { continue };
            let names = names.get_or_insert_with(|| variables.iter().map(|variable| variable.name.as_str()).collect());
            if let Some(path) = candidates(&variable.name, reference.trim()).find(|path| names.contains(path.as_str()))
            {
                let shared = variable.attributes.iter().filter(|(name, _)| name == "units" || name == "calendar");
                inherited.insert(path, shared.cloned().collect());
            }
        }
    }
    inherited
}

/// The paths that a reference may mean, nearest first. By CF 2.7, a bare name is also looked for in the groups above.
pub fn candidates(owner: &str, reference: &str) -> impl Iterator<Item = String> {
    let mut group: Vec<&str> = if reference.starts_with('/') { vec![""] } else { owner.split('/').collect() };
    group.pop();
    let shallowest = if reference.contains('/') { group.len() } else { 0 };
    (shallowest..=group.len()).rev().map(move |depth| {
        let mut path = group[..depth].to_vec();
        for step in reference.split('/') {
            match step {
                "" | "." => {}
                ".." => drop(path.pop()),
                name => path.push(name),
            }
        }
        path.join("/")
    })
}
