//! The arithmetic that turns stored numbers into decoded ones. Tiles are decoded with it, so it is part of the
//! table's format and must not change.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{ArrowPrimitiveType, Float32Type, Float64Type};

use crate::dataset::numbers::{Native, Number, with_number_type};

/// A value is its stored number times `scale`, plus `offset`.
#[derive(Clone, Copy, Debug)]
pub struct Packing {
    pub scale: f64,
    pub offset: f64,
    /// Whether it is worked out in float32, and not in float64.
    pub single: bool,
}

impl Packing {
    fn in_float32(self, value: f64) -> f32 {
        value as f32 * self.scale as f32 + self.offset as f32
    }

    fn in_float64(self, value: f64) -> f64 {
        value * self.scale + self.offset
    }

    /// For an attribute, which must round exactly as the values do.
    pub(super) fn formula(self, value: f64) -> f64 {
        if self.single { self.in_float32(value).into() } else { self.in_float64(value) }
    }
}

/// Makes NaN and these fills null, and unpacks the other numbers.
pub fn mask_and_unpack(values: &ArrayRef, fills: &[Number], packing: Option<Packing>) -> ArrayRef {
    with_number_type!(values.data_type(), T => {
        let values = values.as_primitive::<T>();
        let nulls = nulls(values, fills);
        match packing {
            None => without(values, nulls),
            Some(packing) if packing.single => {
                unpack::<T, Float32Type>(values, nulls, |value| packing.in_float32(value))
            }
            Some(packing) => unpack::<T, Float64Type>(values, nulls, |value| packing.in_float64(value)),
        }
    }, _ => values.clone())
}

fn mask<N: Native>(values: &[N], known: Option<&NullBuffer>, is_fill: impl Fn(N) -> bool) -> Option<NullBuffer> {
    let is_null = |value: N| is_fill(value) | value.partial_cmp(&value).is_none();
    let found = NullBuffer::new(bits(values, |value| !is_null(value)));
    NullBuffer::union(known, Some(&found)).filter(|nulls| nulls.null_count() > 0)
}

/// A bit for each value. Testing into bytes first lets the compiler take many values at once.
pub(super) fn bits<N: Copy>(values: &[N], test: impl Fn(N) -> bool) -> BooleanBuffer {
    // The product has the lowest bits of all eight bytes in its highest byte.
    let pack = |bytes: &[u8; 8]| (u64::from_le_bytes(*bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
    let mut packed: Vec<u8> = Vec::with_capacity(values.len().div_ceil(8));
    for some in values.chunks(256) {
        let mut bytes = [0; 256];
        bytes.iter_mut().zip(some).for_each(|(byte, &value)| *byte = u8::from(test(value)));
        packed.extend(bytes.as_chunks().0[..some.len().div_ceil(8)].iter().map(pack));
    }
    BooleanBuffer::new(packed.into(), 0, values.len())
}

fn nulls<T: ArrowPrimitiveType<Native: Native>>(values: &PrimitiveArray<T>, fills: &[Number]) -> Option<NullBuffer> {
    let fills: Vec<T::Native> = fills.iter().filter_map(|&fill| Native::exactly(fill)).collect();
    match fills[..] {
        [one] => mask(values.values(), values.nulls(), |value| value == one),
        [one, other] => mask(values.values(), values.nulls(), |value| (value == one) | (value == other)),
        _ => mask(values.values(), values.nulls(), |value| fills.contains(&value)),
    }
}

/// Lance stores the bytes under nulls, and zeros compress best.
fn zeroed<T: ArrowPrimitiveType>(mut values: Vec<T::Native>, nulls: Option<NullBuffer>) -> ArrayRef {
    if let Some(nulls) = &nulls {
        (!nulls.inner()).set_slices().for_each(|(start, end)| values[start..end].fill(Default::default()));
    }
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls))
}

fn without<T: ArrowPrimitiveType>(values: &PrimitiveArray<T>, nulls: Option<NullBuffer>) -> ArrayRef {
    if nulls.is_some() { zeroed::<T>(values.values().to_vec(), nulls) } else { Arc::new(values.clone()) }
}

fn unpack<T: ArrowPrimitiveType<Native: Native>, Real: ArrowPrimitiveType<Native: Native>>(
    packed: &PrimitiveArray<T>,
    nulls: Option<NullBuffer>,
    formula: impl Fn(f64) -> Real::Native,
) -> ArrayRef {
    let values: Vec<_> = packed.values().iter().map(|value| formula(value.to_f64())).collect();
    // A scale or offset that is NaN makes more nulls.
    let nulls = if formula(0.0).to_f64().is_finite() { nulls } else { mask(&values, nulls.as_ref(), |_| false) };
    zeroed::<Real>(values, nulls)
}
