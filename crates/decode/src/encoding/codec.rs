//! Turns decoded values back into stored ones.
//!
//! Patches are differences from what this gives, so its arithmetic is part of the table's format and must not change.
//! It goes by the values alone, and not by their type, which the table may have widened.

use std::borrow::Cow;

use arrow::array::{Array, AsArray, StringArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Float64Type, ToByteSlice};
use arrow::error::ArrowError;
use encoding_rs::Encoding;
use ndkeep_plugin::Type;
use serde::{Deserialize, Serialize};

use crate::cf::other_signedness;
use crate::dataset::numbers::{Native, Number, with_number_type};
use crate::dataset::stored::arrow_type;
use crate::dataset::time;

/// How one variable is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Codec {
    Numbers(NumberCodec),
    Text(TextCodec),
}

/// How numbers and times are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NumberCodec {
    /// The bits that stand for a missing value.
    pub gap: u64,
    /// Whether `_Unsigned` gives the bits the other signedness.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_reinterpreted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub packing: Option<Packing>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epoch: Option<Epoch>,
}

/// A value is its stored number times `scale`, plus `offset`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Packing {
    pub scale: f64,
    pub offset: f64,
}

/// A time is its number times `step`, plus `origin`, in nanoseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Epoch {
    pub step: i128,
    pub origin: i128,
}

/// How text is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TextCodec {
    pub encoding: Cow<'static, str>,
    /// What stands for a missing text. In a char array it is one character or none, and is repeated.
    pub gap: String,
    /// Whether a char array is padded with blanks, and not with NULs.
    pub is_blank_padded: bool,
}

/// Stored values of a fixed width, in the machine's byte order.
pub struct Encoded {
    pub bytes: Vec<u8>,
    /// Whether every value has found room. Those that a patch mends need not.
    pub fits: bool,
}

/// The bits of a number in a type, if that holds it exactly.
pub fn bits_of(number: Number, kind: &DataType) -> Option<u64> {
    with_number_type!(kind, T => {
        <T as ArrowPrimitiveType>::Native::exactly(number).map(|value| to_bits(value.to_byte_slice()))
    }, _ => None)
}

/// The bytes of one value as a number.
pub(crate) fn to_bits(value: &[u8]) -> u64 {
    let mut bytes = [0; 8];
    bytes[..value.len()].copy_from_slice(value);
    u64::from_le_bytes(bytes)
}

impl NumberCodec {
    /// The values as the stored type `kind` has them.
    pub fn encode(&self, kind: Type, values: &dyn Array) -> Result<Encoded, ArrowError> {
        let other = || other_signedness(kind, true).or(other_signedness(kind, false));
        let meant = self.is_reinterpreted.then(other).flatten().unwrap_or(arrow_type(kind));
        let mut encoded = with_number_type!(&meant, T => self.encode_as::<T>(values)?, _ => {
            return Err(ArrowError::CastError(format!("{kind:?} is no number")));
        });
        let width = meant.primitive_width().expect("a number");
        let gap = &self.gap.to_le_bytes()[..width];
        for (start, end) in values.nulls().map(|nulls| !nulls.inner()).iter().flat_map(|gaps| gaps.set_slices()) {
            encoded.bytes[start * width..end * width].chunks_exact_mut(width).for_each(|at| at.copy_from_slice(gap));
        }
        Ok(encoded)
    }

    fn encode_as<T: ArrowPrimitiveType<Native: Native>>(&self, values: &dyn Array) -> Result<Encoded, ArrowError> {
        let mut fits = true;
        let mut checked = |index: usize, (value, is_in_range): (T::Native, bool)| {
            fits &= is_in_range || values.is_null(index);
            value
        };
        let packed = |value: f64| match self.packing {
            Some(Packing { scale, offset }) => T::Native::nearest((value - offset) / scale),
            None => T::Native::nearest(value),
        };
        let stored: Vec<T::Native> = match (self.epoch, values.data_type()) {
            (Some(Epoch { step, origin }), DataType::Timestamp(unit, _)) if step > 0 => {
                let counted = |tick: i64| {
                    let nanos = (i128::from(tick) * time::nanos_per(*unit)).saturating_sub(origin);
                    let (steps, rest) = (nanos.div_euclid(step), nanos.rem_euclid(step));
                    if T::DATA_TYPE.is_integer() && self.packing.is_none() {
                        let whole = T::Native::exactly(Number::Whole(steps + i128::from(rest >= step - rest)));
                        return (whole.unwrap_or_default(), whole.is_some());
                    }
                    packed(steps as f64 + rest as f64 / step as f64)
                };
                time::ticks(values).values().iter().enumerate().map(|(at, &tick)| checked(at, counted(tick))).collect()
            }
            (Some(_), other) => return Err(ArrowError::CastError(format!("{other} is no time"))),
            (None, _) if self.packing.is_some() => {
                let reals = arrow::compute::cast(values, &DataType::Float64)?;
                let reals = reals.as_primitive::<Float64Type>().values().iter();
                reals.enumerate().map(|(at, &real)| checked(at, packed(real))).collect()
            }
            (None, _) => {
                let cast = arrow::compute::cast(values, &T::DATA_TYPE)?;
                let bytes = cast.as_primitive::<T>().values().inner().to_vec();
                return Ok(Encoded { bytes, fits: cast.null_count() == values.null_count() });
            }
        };
        Ok(Encoded { bytes: stored.to_byte_slice().into(), fits })
    }

    /// Whether the stored values have `gap` wherever the decoded ones are null.
    pub(crate) fn is_in_every_gap(&self, stored: &dyn Array, nulls: &NullBuffer) -> bool {
        with_number_type!(stored.data_type(), T => {
            let values = stored.as_primitive::<T>().values();
            let is_gap = |value: &<T as ArrowPrimitiveType>::Native| to_bits(value.to_byte_slice()) == self.gap;
            // Without an early exit, the loop takes many values at once.
            let are_gaps = |(start, end): (usize, usize)| values[start..end].iter().filter(|at| !is_gap(at)).count() == 0;
            (!nulls.inner()).set_slices().all(are_gaps)
        }, _ => false)
    }
}

impl TextCodec {
    /// The bytes of one text. One that the encoding cannot hold stays UTF-8.
    pub fn bytes_of<'a>(encoding: &'static Encoding, text: &'a str) -> Cow<'a, [u8]> {
        match encoding.encode(text) {
            (_, _, true) => text.as_bytes().into(),
            (bytes, _, false) => bytes,
        }
    }

    /// The bytes of each text, with `gap` for a missing one.
    pub fn strings<'a>(&'a self, texts: &'a StringArray) -> impl Iterator<Item = Cow<'a, [u8]>> {
        let encoding = Encoding::for_label(self.encoding.as_bytes()).unwrap_or(encoding_rs::UTF_8);
        texts.iter().map(move |text| Self::bytes_of(encoding, text.unwrap_or(&self.gap)))
    }

    /// The texts as a char array with `width` characters for each.
    pub fn characters(&self, texts: &StringArray, width: usize) -> Encoded {
        let padding = if self.is_blank_padded { b' ' } else { 0 };
        let mut encoded = Encoded { bytes: vec![padding; texts.len() * width], fits: true };
        for (index, text) in self.strings(texts).enumerate() {
            let place = &mut encoded.bytes[index * width..][..width];
            if texts.is_null(index) {
                place.fill(text.first().copied().unwrap_or(0));
            } else {
                let length = text.len().min(width);
                place[..length].copy_from_slice(&text[..length]);
                encoded.fits &= text.len() <= width;
            }
        }
        encoded
    }
}
