//! Sets and removes attributes before decoding, as if the file had had them so.

use std::sync::Arc;

use ndkeep_plugin::Type;

use super::stored::{Description, StoredVariable, arrow_type};
use super::{Attribute, Attributes, Item};

/// CF gives these the type of their variable.
const OF_VARIABLE_TYPE: [&str; 7] =
    ["_FillValue", "missing_value", "valid_min", "valid_max", "valid_range", "flag_values", "flag_masks"];
const PACKING: [&str; 2] = ["scale_factor", "add_offset"];

/// Whether CF has an attribute of this name hold numbers, on a variable of numbers.
pub fn takes_numbers(name: &str) -> bool {
    OF_VARIABLE_TYPE.contains(&name) || PACKING.contains(&name)
}

/// Sets an attribute of a decoded dataset, or with `None` removes it.
pub fn edit(attributes: &mut Attributes, name: &str, value: Option<&Attribute>) {
    match value {
        Some(value) => super::set(attributes, name, value.clone()),
        None => attributes.retain(|(known, _)| known != name),
    }
}

impl Description {
    /// Sets a global attribute, or with `None` removes it.
    pub fn edit_attribute(&mut self, name: &str, value: Option<&Attribute>) {
        let typed = value.map(|value| with_type(value, None));
        replace(&mut self.attributes, &mut self.attribute_types, name, typed);
    }

    /// Sets an attribute of the variable with this index, or with `None` removes it.
    pub fn edit_variable_attribute(&mut self, index: usize, name: &str, value: Option<&Attribute>) {
        Arc::make_mut(&mut self.variables[index]).edit_attribute(name, value);
        self.pattern.iter_mut().for_each(|pattern| pattern.add_edit(index, name, value));
    }
}

impl StoredVariable {
    /// Sets an attribute, or with `None` removes it.
    ///
    /// A new `scale_factor` has the type of the old packing, which decides that of the decoded values.
    fn edit_attribute(&mut self, name: &str, value: Option<&Attribute>) {
        let packing_types = |variable: &Self| -> Vec<Type> {
            let typed = variable.attributes.iter().zip(&variable.attribute_types);
            typed.filter(|((name, _), _)| PACKING.contains(&name.as_str())).map(|(_, kind)| *kind).collect()
        };
        let preferred = match name {
            _ if OF_VARIABLE_TYPE.contains(&name) => Some(self.kind),
            _ if PACKING.contains(&name) => match packing_types(self)[..] {
                [Type::Float32] | [Type::Float32, Type::Float32] => Some(Type::Float32),
                [] if self.kind == Type::Float32 => Some(Type::Float32),
                _ => Some(Type::Float64),
            },
            _ => None,
        };
        let typed = value.map(|value| with_type(value, preferred));
        replace(&mut self.attributes, &mut self.attribute_types, name, typed);
        self.wide_packing = packing_types(self).iter().any(|kind| *kind != Type::Float32);
        self.has_doubtful_fill &= name != "_FillValue";
    }
}

/// The value as a file would store it: in the preferred type if that can be, and else in the plainest.
fn with_type(value: &Attribute, preferred: Option<Type>) -> (Attribute, Type) {
    let as_floats = |round: fn(f64) -> f64| {
        let floats = value.items().iter().map(|item| Some(round(item.number()?.rounded())).filter(|at| at.is_finite()));
        let mut items: Vec<Item> = floats.map(|float| float.map(Item::Float)).collect::<Option<_>>()?;
        Some(if matches!(value, Attribute::One(_)) { Attribute::One(items.remove(0)) } else { Attribute::Many(items) })
    };
    let floats = match preferred {
        Some(Type::Float32) => as_floats(|number| f64::from(number as f32)),
        Some(Type::Float64) => as_floats(|number| number),
        _ => None,
    };
    if let Some(typed) = floats.zip(preferred) {
        return typed;
    }
    let holds = |kind: &Type| {
        value.items().iter().all(|item| item.number().is_some_and(|number| number.fits(&arrow_type(*kind))))
    };
    let kind = match value.items() {
        [Item::Text(_)] => Type::Char,
        [Item::Text(_), ..] => Type::Utf8,
        [Item::Bool(_), ..] => Type::Bool,
        [Item::Float(_), ..] => Type::Float64,
        _ => {
            let integers = preferred.filter(|kind| !matches!(kind, Type::Char | Type::Bool)).into_iter();
            integers.chain([Type::Int32, Type::Int64]).find(holds).unwrap_or(Type::Float64)
        }
    };
    (value.clone(), kind)
}

fn replace(attributes: &mut Attributes, types: &mut Vec<Type>, name: &str, new: Option<(Attribute, Type)>) {
    let mut place = attributes.len();
    while let Some(position) = attributes.iter().rposition(|(known, _)| known == name) {
        attributes.remove(position);
        types.remove(position);
        place = position;
    }
    if let Some((value, kind)) = new {
        attributes.insert(place, (name.into(), value));
        types.insert(place, kind);
    }
}
