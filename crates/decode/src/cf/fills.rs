//! Which stored numbers mean that a value is missing.

use ndkeep_plugin::Type;

use super::{time_units, use_up};
use crate::dataset::numbers::Number;
use crate::dataset::stored::StoredVariable;
use crate::dataset::{Attribute, Item, find};

const FILL: &str = "_FillValue";
const MISSING: &str = "missing_value";
/// What libnetcdf leaves in a float that was never written. Both float types hold it exactly.
const NEVER_WRITTEN: f64 = 9.969_209_968_386_869e36;

/// The fills of one variable.
pub struct Fills {
    pub all: Vec<Number>,
    /// The one among them that may as well be a real value.
    pub doubtful: Option<Number>,
    /// How many of the first ones the attributes name.
    pub declared: usize,
    /// What libnetcdf reads where nothing was written, unless that is the `_FillValue`.
    pub unwritten: Option<Number>,
}

/// An attribute's items, if they are all numbers.
pub fn numbers(attribute: &Attribute) -> Option<Vec<Number>> {
    attribute.items().iter().map(Item::number).collect()
}

impl Fills {
    /// Finds the fills, and removes the attributes that name them. With `is_reinterpreted`, `_Unsigned` gives the bits
    /// the other signedness.
    pub fn new(variable: &mut StoredVariable, is_reinterpreted: bool) -> Self {
        let declares_fill = find(&variable.attributes, FILL).is_some();
        let declared = use_up(&mut variable.attributes, FILL, numbers).unwrap_or_default();
        let mut doubtful = declared.iter().copied().find(|fill| variable.has_doubtful_fill && fill.rounded() == 0.0);
        let mut all = declared;
        all.extend(use_up(&mut variable.attributes, MISSING, numbers).unwrap_or_default());
        let declared = all.len();
        match variable.kind {
            Type::Float32 => {
                all.iter_mut().for_each(|fill| *fill = nearest_single(*fill));
                all.push(Number::Real(NEVER_WRITTEN));
            }
            Type::Float64 => {
                all.extend(all.iter().filter_map(|fill| as_typed(*fill)).collect::<Vec<_>>());
                all.push(Number::Real(NEVER_WRITTEN));
            }
            // xarray writes NaT so, without a fill attribute.
            Type::Int64 if counts_time(variable) => all.push(Number::Whole(i64::MIN.into())),
            _ => {}
        }
        let is_among = |numbers: &[Number], whole| numbers.iter().any(|number| number.whole() == Some(whole));
        let flags = || find(&variable.attributes, "flag_values").and_then(numbers).unwrap_or_default();
        let default = default_fill(variable.kind).filter(|_| !declares_fill);
        if let Some(default) = default.filter(|&default| !is_among(&all, default) && !is_among(&flags(), default)) {
            all.push(Number::Whole(default));
            // Detectors saturate at the highest unsigned value. In the other signedness the fill is an ordinary number.
            if is_reinterpreted {
                doubtful = Some(Number::Whole(in_other_signedness(default, variable.kind)));
            } else if variable.has_doubtful_fill && matches!(variable.kind, Type::UInt16 | Type::UInt32) {
                doubtful = Some(Number::Whole(default));
            }
        }
        if is_reinterpreted {
            let respelled = all.iter().filter_map(|fill| Some(in_other_signedness(fill.whole()?, variable.kind)));
            all.extend(respelled.map(Number::Whole).collect::<Vec<_>>());
        }
        let unwritten = match variable.kind {
            Type::Float32 | Type::Float64 if !declares_fill => Some(Number::Real(NEVER_WRITTEN)),
            _ => default.map(Number::Whole),
        };
        Self { all, doubtful, declared, unwritten }
    }
}

/// What an integer that is spelled as the stored type `kind` means in the type of the other signedness.
pub fn in_other_signedness(value: i128, kind: Type) -> i128 {
    let span = 1i128 << (8 * kind.width().unwrap_or(8));
    match kind {
        Type::Int8 | Type::Int16 | Type::Int32 | Type::Int64 if value < 0 => value + span,
        Type::UInt8 | Type::UInt16 | Type::UInt32 | Type::UInt64 if value >= span / 2 => value - span,
        _ => value,
    }
}

/// What libnetcdf leaves in an integer that was never written. Bytes have too few values to spare one.
pub fn default_fill(kind: Type) -> Option<i128> {
    Some(match kind {
        Type::Int16 => -32_767,
        Type::Int32 => -2_147_483_647,
        Type::Int64 => -9_223_372_036_854_775_806,
        Type::UInt16 => 65_535,
        Type::UInt32 => 4_294_967_295,
        Type::UInt64 => 18_446_744_073_709_551_614,
        _ => return None,
    })
}

fn counts_time(variable: &StoredVariable) -> bool {
    let units = find(&variable.attributes, "units").and_then(Attribute::as_text).unwrap_or_default();
    time_units::may_count_time(units)
}

/// A fill that was typed as a double means the nearest float.
fn nearest_single(fill: Number) -> Number {
    let single = fill.rounded() as f32;
    if single.is_finite() { Number::Real(single.into()) } else { fill }
}

/// The double that was meant by a fill which has been through a float32: -999.9 for -999.9000244140625.
fn as_typed(fill: Number) -> Option<Number> {
    let single = Some(fill.rounded() as f32).filter(|&single| f64::from(single) == fill.rounded())?;
    let shortest = format!("{single:e}");
    // A float32 keeps seven digits of what someone typed. One that needs more was not typed.
    let digits = shortest.split('e').next()?.bytes().filter(u8::is_ascii_digit).count();
    shortest.parse().ok().filter(|&typed| digits <= 7 && typed != fill.rounded()).map(Number::Real)
}

/// A compound's fill reaches each of its members as an attribute `_FillValue/MEMBER` for every member. This leaves a
/// member its own, under the plain name.
pub fn choose_own_of_compound(variable: &mut StoredVariable) {
    for plain in [FILL, MISSING] {
        let member = |name: &str| name.strip_prefix(plain).filter(|member| member.starts_with('/')).map(String::from);
        let members = variable.attributes.iter().filter_map(|(name, _)| member(name));
        let Some(own) = members.filter(|member| variable.name.ends_with(member)).max_by_key(String::len) else {
            continue;
        };
        variable.attributes.retain(|(name, _)| member(name).is_none_or(|member| member == own));
        variable.attributes.iter_mut().filter(|(name, _)| member(name).is_some()).for_each(|(name, _)| {
            *name = plain.into();
        });
        // -9999 as a complex fill does not mean that no real number may occur.
        if own == "/i" {
            let is_zero =
                |fill: &Attribute| numbers(fill).is_some_and(|all| all.iter().all(|one| one.rounded() == 0.0));
            variable.attributes.retain(|(name, fill)| name != plain || !is_zero(fill));
        }
        // A record that marks a gap often has zeros in the members that its writer did not care about.
        variable.has_doubtful_fill = true;
    }
}
