//! Numbers of any type, compared and converted without rounding.

use std::cmp::Ordering;

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType;

/// Runs `$body` with `$T` as the Arrow type of a number, and `$other` for any other type.
#[macro_export]
macro_rules! with_number_type {
    ($kind:expr, $T:ident => $body:expr, _ => $other:expr) => {
        $crate::dataset::numbers::with_number_type!(@ $kind, $T, $body, $other,
            Int8 Int8Type, Int16 Int16Type, Int32 Int32Type, Int64 Int64Type, UInt8 UInt8Type, UInt16 UInt16Type,
            UInt32 UInt32Type, UInt64 UInt64Type, Float32 Float32Type, Float64 Float64Type)
    };
    (@ $kind:expr, $T:ident, $body:expr, $other:expr, $($variant:ident $arrow:ident),*) => {
        match $kind {
            $(arrow::datatypes::DataType::$variant => {
                type $T = arrow::datatypes::$arrow;
                $body
            })*
            _ => $other,
        }
    };
}
pub use with_number_type;

/// A value of any of the numeric types, held exactly.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Whole(i128),
    Real(f64),
}

impl Number {
    /// An array's value at an index, unless it is null or no number.
    pub fn at(array: &dyn Array, index: usize) -> Option<Self> {
        with_number_type!(array.data_type(), T => {
            array.is_valid(index).then(|| array.as_primitive::<T>().value(index).number())
        }, _ => None)
    }

    /// The nearest float64.
    pub fn rounded(self) -> f64 {
        match self {
            Self::Whole(value) => value as f64,
            Self::Real(value) => value,
        }
    }

    /// Its value as an integer, if that is exact.
    pub fn whole(self) -> Option<i128> {
        match self {
            Self::Whole(value) => Some(value),
            // Comparing bits also turns away NaN and negative zero.
            Self::Real(value) => Some(value as i128).filter(|&whole| (whole as f64).to_bits() == value.to_bits()),
        }
    }

    /// Its value as a float64, if that is exact.
    pub fn real(self) -> Option<f64> {
        match self {
            Self::Whole(value) => Some(value as f64).filter(|&real| real as i128 == value),
            Self::Real(value) => Some(value),
        }
    }

    /// Orders two numbers by their exact values.
    pub fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Whole(left), Self::Whole(right)) => Some(left.cmp(&right)),
            (Self::Real(left), Self::Real(right)) => left.partial_cmp(&right),
            (Self::Whole(left), Self::Real(right)) => {
                Some(left.cmp(&(right.floor() as i128)).then(right.floor().partial_cmp(&right)?))
            }
            (Self::Real(_), Self::Whole(_)) => other.compare(self).map(Ordering::reverse),
        }
    }

    /// Whether a type holds it exactly.
    pub fn fits(self, kind: &DataType) -> bool {
        with_number_type!(kind, T => {
            <T as arrow::datatypes::ArrowPrimitiveType>::Native::exactly(self).is_some()
        }, _ => false)
    }
}

/// The Rust type of an Arrow number.
pub trait Native: Copy + PartialOrd + Default {
    fn number(self) -> Number;
    fn exactly(number: Number) -> Option<Self>;
    fn to_f64(self) -> f64;
    /// The nearest value, and whether the number lies within the type's range.
    fn nearest(number: f64) -> (Self, bool);
}

macro_rules! integers {
    ($($native:ty)*) => {$(
        impl Native for $native {
            fn number(self) -> Number {
                Number::Whole(self.into())
            }
            fn exactly(number: Number) -> Option<Self> {
                number.whole()?.try_into().ok()
            }
            fn to_f64(self) -> f64 {
                self as f64
            }
            fn nearest(number: f64) -> (Self, bool) {
                let whole = number.round();
                (whole as Self, whole >= Self::MIN as f64 && whole <= Self::MAX as f64)
            }
        }
    )*};
}
integers!(i8 i16 i32 i64 u8 u16 u32 u64);

impl Native for f32 {
    fn number(self) -> Number {
        Number::Real(self.into())
    }
    fn exactly(number: Number) -> Option<Self> {
        number.real().filter(|&real| real.is_nan() || f64::from(real as f32) == real).map(|real| real as f32)
    }
    fn to_f64(self) -> f64 {
        self.into()
    }
    fn nearest(number: f64) -> (Self, bool) {
        (number as f32, true)
    }
}

impl Native for f64 {
    fn number(self) -> Number {
        Number::Real(self)
    }
    fn exactly(number: Number) -> Option<Self> {
        number.real()
    }
    fn to_f64(self) -> f64 {
        self
    }
    fn nearest(number: f64) -> (Self, bool) {
        (number, true)
    }
}
