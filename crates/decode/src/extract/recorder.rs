//! Makes the structure of a file's encoding record, by comparing its description before and after decoding.
//!
//! That takes about as long as reading a small file. Most files of a collection have one of a few structures, so those
//! are remembered by what they depend on.

use std::sync::Arc;

use arrow::buffer::Buffer;
use ndkeep_plugin::Type;
use rustc_hash::{FxHashMap, FxHashSet};

use super::plans::Plan;
use super::shaping::Shaping;
use super::slabs::Slabs;
use crate::cf::Planned;
use crate::dataset::stored::{Description, StoredVariable};
use crate::dataset::{Attributes, Header, Item, find};
use crate::encoding::{AttributeEntry, Cut, DimensionEntry, Structure, TypeUse, VariableEntry};

const MAX_REMEMBERED_BYTES: usize = 2 << 20;

/// The structures of the files so far.
#[derive(Default)]
pub struct Recorder {
    /// Positions in `kinds`.
    by_likeness: FxHashMap<Box<[u8]>, usize>,
    kinds: Vec<Kind>,
    remembered_bytes: usize,
}

/// Files that are alike, apart from their sizes and from the attributes that decoding ignores.
struct Kind {
    undecoded: Description,
    added: Vec<String>,
    /// The positions of the declared dimensions that no variable has.
    unused_dimensions: Vec<usize>,
    /// By the few sizes that a structure has.
    structures: FxHashMap<Vec<u64>, Buffer>,
}

/// Says which kind a file is of. It holds until the next file is looked at.
pub struct KindId(usize);

/// Whether decoding looks at a variable's attribute, or changes it.
pub fn affects_decoding(name: &str) -> bool {
    name.starts_with('_')
        || name.starts_with("missing_value")
        || matches!(name, "scale_factor" | "add_offset" | "units" | "calendar" | "bounds" | "climatology")
        || matches!(name, "valid_range" | "valid_min" | "valid_max" | "actual_range" | "flag_values" | "flag_masks")
}

/// Bytes that are the same for files of one kind, and for no others.
struct Likeness(Vec<u8>);

impl Likeness {
    /// The start of a likeness, which the variables or their pattern complete.
    fn without_variables(description: &Description, added: &Attributes) -> Self {
        let mut likeness = Self(Vec::with_capacity(1024));
        for (topic, text) in &description.notes {
            likeness.text(b'n', topic);
            likeness.text(b'n', text);
        }
        for (name, _, is_unlimited) in &description.dimensions {
            likeness.text(if *is_unlimited { b'U' } else { b'D' }, name);
        }
        added.iter().for_each(|(name, _)| likeness.text(b'+', name));
        for ((name, _), kind) in description.attributes.iter().zip(&description.attribute_types) {
            likeness.text(*kind as u8, name);
        }
        likeness
    }

    /// No text has the byte that ends it.
    fn text(&mut self, tag: u8, text: &str) {
        self.0.push(tag);
        self.0.extend_from_slice(text.as_bytes());
        self.0.push(0xff);
    }

    fn variable(&mut self, variable: &StoredVariable) {
        self.text(b'v', &variable.name);
        self.0.push(variable.kind as u8);
        variable.dimensions.iter().for_each(|(name, _)| self.text(b'd', name));
        for ((name, value), kind) in variable.attributes.iter().zip(&variable.attribute_types) {
            self.text(*kind as u8, name);
            for item in if affects_decoding(name) { value.items() } else { &[] } {
                let bits = match item {
                    Item::Int(value) => *value as u64,
                    Item::UInt(value) => *value,
                    Item::Float(value) => value.to_bits(),
                    Item::Bool(value) => u64::from(*value),
                    Item::Text(text) => {
                        self.text(b't', text);
                        continue;
                    }
                };
                self.0.push(b'#');
                self.0.extend_from_slice(&bits.to_ne_bytes());
            }
        }
    }
}

impl Recorder {
    /// Takes a look at a file before it is decoded. `added` are the recipe's attributes.
    pub fn look_at(&mut self, description: &Description, added: &Attributes) -> KindId {
        if self.remembered_bytes > MAX_REMEMBERED_BYTES {
            *self = Self::default();
        }
        let Some(pattern) = &description.pattern else { return KindId(self.find_kind(description, added)) };
        let mut likeness = Likeness::without_variables(description, added);
        likeness.text(b'p', pattern.as_str());
        if let Some(&known) = self.by_likeness.get(&likeness.0[..]) {
            return KindId(known);
        }
        let kind = self.find_kind(description, added);
        self.remembered_bytes += likeness.0.len();
        self.by_likeness.insert(likeness.0.into(), kind);
        KindId(kind)
    }

    /// Goes by the variables themselves, and adds the kind if it is new.
    fn find_kind(&mut self, description: &Description, added: &Attributes) -> usize {
        let mut likeness = Likeness::without_variables(description, added);
        description.variables.iter().for_each(|variable| likeness.variable(variable));
        let Likeness(likeness) = likeness;
        if let Some(&known) = self.by_likeness.get(&likeness[..]) {
            return known;
        }
        let all_attributes = description.variables.iter().flat_map(|variable| &variable.attributes);
        let attribute_bytes = all_attributes.chain(&description.attributes).map(|(_, value)| value.bytes());
        self.remembered_bytes += likeness.len() + attribute_bytes.sum::<usize>();
        self.by_likeness.insert(likeness.into(), self.kinds.len());
        self.kinds.push(Kind::of(description, added));
        self.kinds.len() - 1
    }

    /// The compressed structure of that file, now that its variables are planned.
    pub fn structure(
        &mut self,
        KindId(kind): KindId,
        description: &Description,
        plan: &Plan,
        slabs: &Slabs,
        shaping: &Shaping,
    ) -> Buffer {
        let kind = &mut self.kinds[kind];
        let mut sizes: Vec<u64> = kind.unused_dimensions.iter().map(|&at| description.dimensions[at].1).collect();
        sizes.extend(plan.selection.variables.iter().filter_map(|(_, variable)| variable.characters()));
        // A dimension without a name is called after its size, so even the names of the cuts may differ.
        for (dimension, size, _) in slabs.cuts() {
            sizes.extend([shaping.split.keys().position(|name| name == dimension).unwrap_or(0) as u64, size]);
        }
        if let Some(known) = kind.structures.get(&sizes) {
            return known.clone();
        }
        let structure = kind.structure(description, plan, slabs, shaping).compress();
        self.remembered_bytes += structure.len();
        kind.structures.insert(sizes, structure.clone());
        structure
    }
}

impl Kind {
    fn of(description: &Description, added: &Attributes) -> Self {
        let dimensions = description.variables.iter().flat_map(|variable| &variable.dimensions);
        let used: FxHashSet<&str> = dimensions.map(|(name, _)| name.as_str()).collect();
        let is_unused = |position: &usize| !used.contains(description.dimensions[*position].0.as_str());
        let added = added.iter().map(|(name, _)| name).filter(|name| find(&description.attributes, name).is_none());
        Self {
            undecoded: description.clone(),
            added: added.cloned().collect(),
            unused_dimensions: (0..description.dimensions.len()).filter(is_unused).collect(),
            structures: FxHashMap::default(),
        }
    }

    fn notes<'a>(&'a self, topic: &'a str) -> impl Iterator<Item = &'a str> {
        self.undecoded.notes.iter().filter(move |(known, _)| known == topic).map(|(_, text)| text.as_str())
    }

    fn structure(&self, description: &Description, plan: &Plan, slabs: &Slabs, shaping: &Shaping) -> Structure {
        let renamed = |name: &String| shaping.rename.get(name).unwrap_or(name).clone();
        let dimension = |(position, (name, size, is_unlimited)): (usize, &(String, u64, bool))| DimensionEntry {
            name: renamed(name),
            is_unlimited: *is_unlimited,
            size: self.unused_dimensions.binary_search(&position).ok().map(|_| *size),
        };
        let uses = self.notes("use").filter_map(|json| serde_json::from_str::<TypeUse>(json).ok());
        let globals = self.undecoded.attributes.iter().zip(&self.undecoded.attribute_types);
        let variable = |((index, planned), header): (&(usize, Planned), &Arc<Header>)| {
            variable_entry(&self.undecoded.variables[*index], planned, &header.attributes, renamed)
        };
        Structure {
            format: self.notes("format").find_map(|name| serde_json::from_value(name.into()).ok()),
            text_encoding: shaping.decode.encoding().name().into(),
            groups: self.notes("group").map(String::from).collect(),
            types: self.notes("type").filter_map(|json| serde_json::from_str(json).ok()).collect(),
            uses: uses.map(|each| TypeUse { variable: each.variable.as_ref().map(renamed), ..each }).collect(),
            dimensions: description.dimensions.iter().enumerate().map(dimension).collect(),
            cuts: slabs.cuts().map(|(name, size, step)| Cut { dimension: name.into(), size, step }).collect(),
            attributes: globals.map(|((name, _), kind)| AttributeEntry(name.clone(), *kind, None)).collect(),
            added: self.added.clone(),
            variables: plan.selection.variables.iter().zip(&plan.headers).map(variable).collect(),
        }
    }
}

fn variable_entry(
    stored: &StoredVariable,
    planned: &Planned,
    decoded_attributes: &Attributes,
    renamed: impl Fn(&String) -> String,
) -> VariableEntry {
    let attribute = |((name, value), kind): (&(String, _), &Type)| {
        // `bounds` may follow `read.rename`, and then stays so.
        let is_used_up = affects_decoding(name)
            && !matches!(name.as_str(), "bounds" | "climatology")
            && find(decoded_attributes, name) != Some(value);
        AttributeEntry(name.clone(), *kind, is_used_up.then(|| AttributeEntry::spell(value)))
    };
    let names: Vec<&String> = stored.dimensions.iter().map(|(name, _)| name).collect();
    let repeat = |axis: usize| {
        let earlier = names[..axis].iter().position(|name| *name == names[axis] && !name.is_empty());
        earlier.map(|earlier| (axis, earlier))
    };
    let is_new = |name: &&String| affects_decoding(name) && find(&stored.attributes, name).is_none();
    VariableEntry {
        name: planned.name.clone(),
        kind: stored.kind,
        characters: planned.characters().map(|width| (renamed(names[planned.dimensions.len()]), width)),
        repeats: (0..planned.dimensions.len()).filter_map(repeat).collect(),
        codec: planned.decoder.codec(),
        attributes: stored.attributes.iter().zip(&stored.attribute_types).map(attribute).collect(),
        added: decoded_attributes.iter().map(|(name, _)| name).filter(is_new).cloned().collect(),
    }
}
