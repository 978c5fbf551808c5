//! The attributes in which CF names other variables and dimensions.

use std::collections::BTreeMap;

use super::bounds::candidates;
use crate::dataset::{Attribute, Attributes, Item, find};

/// A label is a word before a colon. Labels are keywords in `area: cell_area`, and names in `time: mean`.
fn is_name(attribute: &str, is_label: bool) -> bool {
    match attribute {
        "ancillary_variables" | "bounds" | "climatology" | "coordinates" | "grid_mapping" => true,
        "cell_measures" | "formula_terms" => !is_label,
        "cell_methods" => is_label,
        _ => false,
    }
}

/// The variables that these attributes name as coordinates, bounds or a grid mapping, among those that `exist`.
///
/// `owner` is the name of their variable, and empty for the global ones.
pub fn coordinates_of(owner: &str, attributes: &Attributes, exists: impl Fn(&str) -> bool) -> Vec<String> {
    let named = ["coordinates", "bounds", "climatology", "grid_mapping"].map(|name| find(attributes, name));
    let texts = named.into_iter().flatten().flat_map(Attribute::items);
    let words = texts.flat_map(|item| if let Item::Text(text) = item { text.as_str() } else { "" }.split_whitespace());
    words.filter_map(|word| candidates(owner, word.trim_end_matches(':')).find(|path| exists(path))).collect()
}

/// Makes attributes such as `coordinates` and `bounds` follow `read.rename`.
pub fn rename_references(attributes: &mut Attributes, new_names: &BTreeMap<String, String>) {
    let ends_word = |character: char| character.is_whitespace() || character == ':';
    for (name, value) in attributes.iter_mut().filter(|(name, _)| is_name(name, false) || is_name(name, true)) {
        let Some(text) = value.as_text() else { continue };
        let renamed = text.split_inclusive(ends_word).flat_map(|piece| {
            let word = piece.trim_end_matches(ends_word);
            let new = new_names.get(word).filter(|_| is_name(name, piece.ends_with(':')));
            [new.map_or(word, String::as_str), &piece[word.len()..]]
        });
        *value = Attribute::text(renamed.collect::<String>());
    }
}
