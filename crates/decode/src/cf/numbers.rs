//! Masking with fills, `_Unsigned`, and packing with `scale_factor` and `add_offset`.

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray, make_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{ArrowPrimitiveType, DataType};
use ndkeep_plugin::Type;

use super::fills::{Fills, default_fill, in_other_signedness, numbers};
use super::unpacking::{Packing, mask_and_unpack};
use super::{ranges, use_up};
use crate::dataset::numbers::{Native, Number, with_number_type};
use crate::dataset::stored::{StoredVariable, arrow_type};
use crate::dataset::{Attribute, Item, find};
use crate::encoding::{self, NumberCodec};
use crate::tiles::Meaning;
use crate::warning::{Warning, WarningKind};

/// How the numbers of one variable are masked and unpacked.
pub struct Rule {
    kind: Type,
    stored_width: u64,
    /// `None` leaves the values as they are.
    fills: Option<Fills>,
    /// The integer type of the other signedness that the bits really are.
    reinterpret: Option<DataType>,
    packing: Option<Packing>,
}

impl Rule {
    /// Makes the rule from a variable's attributes, and removes those that it applies.
    pub fn new(variable: &mut StoredVariable, enabled: bool, warnings: &mut Vec<Warning>) -> Self {
        let kind = variable.kind;
        let stored_width = kind.width().unwrap_or(8) as u64;
        if !enabled {
            return Self { kind, stored_width, fills: None, reinterpret: None, packing: None };
        }
        let unsigned = use_up(&mut variable.attributes, "_Unsigned", |attribute| match attribute.items() {
            [Item::Text(text)] => text.trim().to_lowercase().parse().ok(),
            [Item::Bool(flag)] => Some(*flag),
            _ => None,
        });
        let reinterpret = unsigned.and_then(|unsigned| other_signedness(kind, unsigned));
        let fills = Fills::new(variable, reinterpret.is_some());
        let attributes = &mut variable.attributes;
        if reinterpret.is_some() {
            ranges::reinterpret(attributes, |stored| in_other_signedness(stored, kind));
        }

        let one = |attribute: &Attribute| numbers(attribute).filter(|all| all.len() == 1).map(|all| all[0].rounded());
        // Half a packing would give wrong values that look right.
        let usable =
            ["scale_factor", "add_offset"].iter().all(|name| find(attributes, name).is_none_or(|a| one(a).is_some()));
        let mut take = |name| use_up(attributes, name, |attribute| one(attribute).filter(|_| usable));
        let scale = take("scale_factor");
        let offset = take("add_offset");
        let single = scale.is_some() && !variable.wide_packing && (stored_width <= 2 || kind == Type::Float32);
        let packing =
            scale.or(offset).map(|_| Packing { scale: scale.unwrap_or(1.0), offset: offset.unwrap_or(0.0), single });
        if let Some(packing) = packing.filter(|packing| packing.scale != 1.0 || packing.offset != 0.0) {
            let stored_type = reinterpret.clone().unwrap_or_else(|| arrow_type(kind));
            ranges::unpack(attributes, |number| number.fits(&stored_type), |value| packing.formula(value));
        }
        for (name, _) in attributes.iter() {
            if matches!(name.as_str(), "_FillValue" | "missing_value" | "scale_factor" | "add_offset") {
                let message = format!("{}:{name} is kept and not applied, because a number is needed", variable.name);
                warnings.push(Warning::new(WarningKind::AttributeNotApplied, message));
            }
        }
        Self { kind, stored_width, fills: Some(fills), reinterpret, packing }
    }

    /// Also masks the least int64, which xarray writes for NaT without a fill attribute.
    pub fn masking_not_a_time(mut self) -> Self {
        self.fills.iter_mut().for_each(|fills| fills.all.push(Number::Whole(i64::MIN.into())));
        self
    }

    /// The bytes of one decoded value.
    pub fn width(&self) -> u64 {
        self.packing.as_ref().map_or(self.stored_width, |packing| if packing.single { 4 } else { 8 })
    }

    /// How to store the decoded values again.
    pub fn codec(&self) -> NumberCodec {
        let packing = self.packing.map(|packing| encoding::Packing { scale: packing.scale, offset: packing.offset });
        NumberCodec {
            gap: self.usual_gap(),
            is_reinterpreted: self.reinterpret.is_some(),
            packing: packing.filter(|packing| packing.scale.is_normal() && packing.offset.is_finite()),
            epoch: None,
        }
    }

    /// The bits that most likely stand where a value is missing.
    fn usual_gap(&self) -> u64 {
        let declared = self.fills.as_ref().map_or(&[][..], |fills| &fills.all[..fills.declared]);
        let kind = arrow_type(self.kind);
        let otherwise = match default_fill(self.kind) {
            _ if kind.is_floating() => Number::Real(f64::NAN),
            Some(default) => Number::Whole(default),
            None => Number::Whole(if self.kind == Type::Int8 { -127 } else { 255 }),
        };
        let bits =
            |fill| encoding::bits_of(fill, &kind).or_else(|| encoding::bits_of(fill, self.reinterpret.as_ref()?));
        declared.iter().copied().chain([otherwise]).find_map(bits).unwrap_or_default()
    }

    /// Puts the default fill in place of nulls, unless the variable has one of its own.
    pub fn with_unwritten(&self, stored: ArrayRef) -> ArrayRef {
        let Some(fill) = self.fills.as_ref().and_then(|fills| fills.unwritten) else { return stored };
        with_number_type!(stored.data_type(), T => {
            let fill = <T as ArrowPrimitiveType>::Native::exactly(fill).unwrap_or_default();
            let values = stored.as_primitive::<T>().iter().map(|value| value.unwrap_or(fill));
            std::sync::Arc::new(PrimitiveArray::<T>::from_iter_values(values))
        }, _ => stored)
    }

    /// Whether unpacking leaves every stored number far enough from its neighbours to be found again.
    pub fn keeps_numbers_apart(&self) -> bool {
        let Some(Packing { scale, offset, single }) = self.packing else { return true };
        let is_float = matches!(self.kind, Type::Float32 | Type::Float64);
        let largest = scale.abs() * 256f64.powi(self.stored_width as i32) + offset.abs();
        let (precision, least, most) = match single {
            true => (f32::EPSILON.into(), f32::MIN_POSITIVE.into(), f32::MAX.into()),
            false => (f64::EPSILON, f64::MIN_POSITIVE, f64::MAX),
        };
        !is_float && 8.0 * precision * largest < scale.abs() && scale.abs() > least && largest < most
    }

    /// What the stored numbers mean, for tiles that keep them. JSON has no number for a packing that is not finite.
    pub fn meaning(&self) -> Option<Meaning> {
        self.packing.is_none_or(|packing| packing.scale.is_finite() && packing.offset.is_finite()).then(|| Meaning {
            kind: self.reinterpret.clone().unwrap_or_else(|| arrow_type(self.kind)),
            gap: self.usual_gap(),
            missing: self.fills.as_ref().map(|fills| fills.all.clone()),
            packing: self.packing,
            is_as_in_file: true,
        })
    }

    /// Decodes stored values.
    pub fn apply(&self, name: &str, mut values: ArrayRef, warnings: &mut Vec<Warning>) -> ArrayRef {
        let Some(fills) = &self.fills else { return values };
        if let Some(kind) = &self.reinterpret {
            values =
                make_array(values.to_data().into_builder().data_type(kind.clone()).build().expect("the same width"));
        }
        let decoded = mask_and_unpack(&values, &fills.all, self.packing);
        with_number_type!(values.data_type(), T => {
            let values = values.as_primitive::<T>();
            if let Some(fill) = fills.doubtful.filter(|&fill| contains(values, fill)) {
                warnings.push(doubtful_fill(name, fill));
            }
            if self.packing.is_some() && self.stored_width == 8 && has_rounded_integers(values, decoded.nulls()) {
                let message = format!(
                    "{name} is rounded to float64 to unpack it; `read.decode.mask_and_scale: false` keeps its integers"
                );
                warnings.push(Warning::new(WarningKind::LeftOut, message));
            }
        }, _ => {});
        decoded
    }
}

fn doubtful_fill(name: &str, fill: Number) -> Warning {
    let message = format!(
        "{name} is null wherever it has {}, which may be a fill only by default; \
         if those are real values, set `read.decode.mask_and_scale: false`",
        fill.rounded()
    );
    Warning::new(WarningKind::DoubtfulFill, message)
}

fn contains<T: ArrowPrimitiveType<Native: Native>>(values: &PrimitiveArray<T>, number: Number) -> bool {
    T::Native::exactly(number).is_some_and(|wanted| values.iter().any(|value| value == Some(wanted)))
}

fn has_rounded_integers<T: ArrowPrimitiveType<Native: Native>>(
    values: &PrimitiveArray<T>,
    nulls: Option<&NullBuffer>,
) -> bool {
    let is_valid = |index| nulls.is_none_or(|nulls| nulls.is_valid(index));
    values.values().iter().enumerate().any(|(index, value)| value.number().real().is_none() && is_valid(index))
}

/// The type that `_Unsigned` gives integers of this kind, if it is another.
pub fn other_signedness(kind: Type, unsigned: bool) -> Option<DataType> {
    Some(match (kind, unsigned) {
        (Type::Int8, true) => DataType::UInt8,
        (Type::Int16, true) => DataType::UInt16,
        (Type::Int32, true) => DataType::UInt32,
        (Type::Int64, true) => DataType::UInt64,
        (Type::UInt8, false) => DataType::Int8,
        (Type::UInt16, false) => DataType::Int16,
        (Type::UInt32, false) => DataType::Int32,
        (Type::UInt64, false) => DataType::Int64,
        _ => return None,
    })
}
