//! The attributes that hold values in their variable's stored units. Left as they are, they would mask or mislabel the
//! decoded values, so they are decoded too, or left out.

use super::fills::numbers;
use crate::dataset::numbers::Number;
use crate::dataset::{Attribute, Attributes, Item};

const NAMES: [&str; 6] = ["valid_range", "valid_min", "valid_max", "actual_range", "flag_values", "flag_masks"];

/// For a variable that has become timestamps, which no attribute can hold.
pub fn leave_out(attributes: &mut Attributes) {
    attributes.retain(|(name, _)| !NAMES.contains(&name.as_str()));
}

/// Gives their integers the signedness that `_Unsigned` gives the values.
pub fn reinterpret(attributes: &mut Attributes, reinterpret: impl Fn(i128) -> i128) {
    for (_, attribute) in attributes.iter_mut().filter(|(name, _)| NAMES.contains(&name.as_str())) {
        for item in items_mut(attribute) {
            let Some(Number::Whole(stored)) = item.number() else { continue };
            let meant = reinterpret(stored);
            *item = u64::try_from(meant).map_or(Item::Int(meant as i64), Item::unsigned);
        }
    }
}

/// Unpacks them with the formula of the values. `can_be_stored` says whether the stored type holds a number.
pub fn unpack(attributes: &mut Attributes, can_be_stored: impl Fn(Number) -> bool, formula: impl Fn(f64) -> f64) {
    let stores_floats = can_be_stored(Number::Real(0.5));
    let is_reversed = formula(1e6) < formula(0.0);
    attributes.retain_mut(|(name, attribute)| {
        let Some(stored) = NAMES.contains(&name.as_str()).then(|| numbers(attribute)).flatten() else { return true };
        let are_floats = stored.iter().any(|number| matches!(number, Number::Real(_)));
        match name.as_str() {
            "flag_masks" => return false,
            // CF has this one in unpacked units.
            "actual_range" if are_floats || stores_floats => return true,
            // Floats on packed integers are in either units, unless they cannot be stored values.
            _ if are_floats && !stores_floats => return !stored.iter().all(|&number| can_be_stored(number)),
            _ => {}
        }
        for (item, number) in items_mut(attribute).iter_mut().zip(stored) {
            *item = Item::Float(formula(number.rounded()));
        }
        match name.as_str() {
            "valid_min" if is_reversed => *name = "valid_max".into(),
            "valid_max" if is_reversed => *name = "valid_min".into(),
            "valid_range" | "actual_range" if is_reversed => items_mut(attribute).reverse(),
            _ => {}
        }
        true
    });
}

fn items_mut(attribute: &mut Attribute) -> &mut [Item] {
    match attribute {
        Attribute::One(item) => std::slice::from_mut(item),
        Attribute::Many(items) => items,
    }
}
