//! Gives attributes the order, types and values that they had in their file.

use arrow::datatypes::DataType;
use ndkeep_decode::dataset::stored::arrow_type;
use ndkeep_decode::dataset::{Attribute, Attributes, Item, find};
use ndkeep_decode::encoding::{AttributeEntry, bits_of};
use ndkeep_plugin::Type;
use rustc_hash::{FxHashMap, FxHashSet};

pub const FILL: &str = "_FillValue";

/// An attribute whose type holds its value.
#[derive(Clone, Debug)]
pub struct StoredAttribute {
    pub name: String,
    pub kind: Type,
    pub value: Attribute,
}

pub fn is_text(kind: Type) -> bool {
    matches!(kind, Type::Char | Type::Bytes | Type::Utf8)
}

fn bits(item: &Item, kind: &DataType) -> Option<u64> {
    if let Item::Bool(flag) = item { Some(u64::from(*flag)) } else { bits_of(item.number()?, kind) }
}

fn holds(kind: Type, value: &Attribute) -> bool {
    let items = value.items();
    match kind {
        Type::Char => value.as_text().is_some(),
        Type::Bytes | Type::Utf8 => items.iter().all(|item| matches!(item, Item::Text(_))),
        Type::Bool => items.iter().all(|item| matches!(item, Item::Bool(_))),
        _ => items.iter().all(|item| item.number().is_some_and(|number| number.fits(&arrow_type(kind)))),
    }
}

impl StoredAttribute {
    /// With this type if that holds the value, and else with the plainest that does.
    pub fn new(name: &str, kind: Option<Type>, value: Attribute) -> Self {
        let plain: &[Type] = match value.items().first() {
            Some(Item::Text(_)) => &[Type::Char, Type::Utf8],
            Some(Item::Bool(_)) => &[Type::Bool],
            Some(Item::Int(_) | Item::UInt(_)) => &[Type::Int32, Type::Int64, Type::UInt64],
            Some(Item::Float(_)) | None => &[],
        };
        let kind = kind.iter().chain(plain).copied().find(|&kind| holds(kind, &value)).unwrap_or(Type::Float64);
        Self { name: name.into(), kind, value }
    }

    /// Its numbers in its type, or the first byte of each text.
    pub fn bytes(&self) -> Vec<u8> {
        let (kind, width) = (arrow_type(self.kind), self.kind.width().unwrap_or(1));
        let bits = |item: &Item| match item {
            Item::Text(text) => text.bytes().next().map(u64::from),
            _ => bits(item, &kind).or_else(|| Some(item.number()?.rounded().to_bits())),
        };
        let bytes = |item| bits(item).unwrap_or(0).to_le_bytes().into_iter().take(width);
        self.value.items().iter().flat_map(bytes).collect()
    }
}

/// Those of the record in its order, and then any others of the table but the `added` ones.
pub fn restore(recorded: &[AttributeEntry], in_table: &Attributes, added: &[String]) -> Vec<StoredAttribute> {
    // Of two attributes with one name, the table has the last.
    let last: FxHashMap<&str, usize> = recorded.iter().enumerate().map(|(at, entry)| (entry.0.as_str(), at)).collect();
    let by_name: FxHashMap<&str, &Attribute> = in_table.iter().map(|(name, value)| (name.as_str(), value)).collect();
    let mut restored = Vec::with_capacity(recorded.len());
    for (_, entry) in recorded.iter().enumerate().filter(|(at, entry)| last[entry.0.as_str()] == *at) {
        let value = entry.value().or_else(|| by_name.get(entry.0.as_str()).copied().cloned());
        restored.extend(value.map(|value| StoredAttribute::new(&entry.0, Some(entry.1), value)));
    }
    let others = in_table.iter().filter(|(name, _)| !last.contains_key(name.as_str()) && !added.contains(name));
    restored.extend(others.map(|(name, value)| StoredAttribute::new(name, None, value.clone())));
    restored
}

/// The global attributes without those that loading has added, and with the file's own `source_file` under that name.
pub fn of_file<'a>(
    in_table: &Attributes,
    recorded: &[AttributeEntry],
    split: impl Iterator<Item = &'a str>,
) -> Attributes {
    use ndkeep_decode::dataset::{SOURCE_FILE, SOURCE_FILE_ORIGINAL, SPLIT_OFFSET};
    let mut ours: FxHashSet<String> = split.map(|dimension| format!("{SPLIT_OFFSET}{dimension}")).collect();
    ours.insert(SOURCE_FILE.into());
    let had_own = recorded.is_empty() || recorded.iter().any(|entry| entry.0 == SOURCE_FILE);
    let own = find(in_table, SOURCE_FILE_ORIGINAL).filter(|_| had_own);
    ours.extend(own.map(|_| SOURCE_FILE_ORIGINAL.into()));
    let mut attributes: Attributes = in_table.iter().filter(|(name, _)| !ours.contains(name)).cloned().collect();
    attributes.extend(own.map(|own| (SOURCE_FILE.into(), own.clone())));
    attributes
}

/// The attributes of a compound's member that is written as a variable of its own. It keeps its part of the fills.
pub fn of_member<'a>(variable: &'a str, all: &'a [StoredAttribute]) -> impl Iterator<Item = StoredAttribute> + 'a {
    all.iter().filter_map(move |attribute| match attribute.name.split_once('/') {
        Some((plain @ (FILL | "missing_value"), member)) => {
            let is_own = variable.strip_suffix(member).is_some_and(|rest| rest.ends_with('/'));
            is_own.then(|| StoredAttribute { name: plain.into(), ..attribute.clone() })
        }
        _ => Some(attribute.clone()),
    })
}
