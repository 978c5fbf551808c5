//! What all datasets agree on.

use ndkeep_decode::dataset::{Attribute, Attributes, Item};
use ndkeep_decode::encoding::VariableEntry;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

/// The attributes that every owner so far has, with the same value.
#[derive(Default)]
pub struct AgreedAttributes(Option<Attributes>);

fn are_equal(one: &Attribute, other: &Attribute) -> bool {
    let are_same = |pair: (&Item, &Item)| match (pair.0.number(), pair.1.number()) {
        (Some(one), Some(other)) => {
            one.compare(other).is_some_and(|order| order.is_eq()) || one.rounded().is_nan() && other.rounded().is_nan()
        }
        _ => pair.0 == pair.1,
    };
    one.items().len() == other.items().len() && one.items().iter().zip(other.items()).all(are_same)
}

impl AgreedAttributes {
    pub fn add(&mut self, attributes: &Attributes) {
        match &mut self.0 {
            Some(agreed) if agreed == attributes => {}
            Some(agreed) => {
                let by_name: FxHashMap<&String, &Attribute> =
                    attributes.iter().map(|(name, value)| (name, value)).collect();
                agreed.retain(|(name, value)| by_name.get(name).is_some_and(|other| are_equal(value, other)));
            }
            None => self.0 = Some(attributes.clone()),
        }
    }

    pub fn finish(self) -> Attributes {
        self.0.unwrap_or_default()
    }
}

/// How every dataset so far stores a variable. One file's packing could not hold another's values.
#[derive(Default)]
pub enum AgreedEncoding {
    #[default]
    Unseen,
    Agreed(Value),
    Mixed,
}

impl AgreedEncoding {
    pub fn add(&mut self, entry: Option<&VariableEntry>) {
        if matches!(self, Self::Mixed) {
            return;
        }
        let stored = entry.map(|entry| {
            let mut stored = json!(entry);
            stored["attributes"] =
                entry.attributes.iter().filter(|each| each.2.is_some()).map(|each| json!(each)).collect();
            stored
        });
        *self = match (std::mem::take(self), stored) {
            (Self::Unseen, Some(stored)) => Self::Agreed(stored),
            (Self::Agreed(known), Some(stored)) if known == stored => Self::Agreed(known),
            _ => Self::Mixed,
        };
    }

    pub fn finish(self) -> Option<Value> {
        if let Self::Agreed(stored) = self { Some(stored) } else { None }
    }
}
