//! Numbers in the NumPy types that filters name, converted as NumPy converts them.

use half::f16;
use ndkeep_plugin::{Error, Result};

#[derive(Clone, Copy)]
pub enum Sample {
    Whole(i128),
    Real(f64),
}

impl Sample {
    pub fn real(self) -> f64 {
        match self {
            Self::Whole(value) => value as f64,
            Self::Real(value) => value,
        }
    }

    pub fn whole(self) -> i128 {
        match self {
            Self::Whole(value) => value,
            Self::Real(value) => value as i128,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Family {
    Signed,
    Unsigned,
    Float,
}

#[derive(Clone, Copy, Debug)]
pub struct SampleType {
    family: Family,
    width: usize,
    big_endian: bool,
}

impl SampleType {
    /// Reads `<f4` or `float32`. A time counts as its ticks.
    pub fn parse(text: &str) -> Option<Self> {
        let name = text.trim_start_matches(['<', '>', '|', '=']);
        let digits = name.find(|character: char| character.is_ascii_digit())?;
        let size = || name[digits..].parse::<usize>().ok();
        let (family, width) = match &name[..digits] {
            "i" => (Family::Signed, size()?),
            "u" | "b" => (Family::Unsigned, size()?),
            "f" => (Family::Float, size()?),
            "int" => (Family::Signed, size()? / 8),
            "uint" => (Family::Unsigned, size()? / 8),
            "float" => (Family::Float, size()? / 8),
            "M" | "m" | "datetime" | "timedelta" => (Family::Signed, 8),
            _ => return None,
        };
        let exists = matches!(width, 2 | 4 | 8) || width == 1 && family != Family::Float;
        exists.then_some(Self { family, width, big_endian: text.starts_with('>') })
    }

    /// Its short spelling, in the given byte order.
    pub fn spelled(self, big_endian: bool) -> String {
        let letter = match self.family {
            Family::Signed => 'i',
            Family::Unsigned => 'u',
            Family::Float => 'f',
        };
        format!("{}{letter}{}", if big_endian { '>' } else { '<' }, self.width)
    }

    pub fn is_float(self) -> bool {
        self.family == Family::Float
    }

    /// The nearest value that arithmetic on this type gives. Integers divide as float64.
    pub fn round(self, value: f64) -> f64 {
        match (self.family, self.width) {
            (Family::Float, 2) => f16::from_f64(value).to_f64(),
            (Family::Float, 4) => f64::from(value as f32),
            _ => value,
        }
    }

    pub fn read(self, bytes: &[u8]) -> Result<impl Iterator<Item = Sample>> {
        if !bytes.len().is_multiple_of(self.width) {
            return Err(Error::corrupt("it does not hold whole values"));
        }
        Ok(bytes.chunks_exact(self.width).map(move |stored| self.read_one(stored)))
    }

    fn read_one(self, stored: &[u8]) -> Sample {
        let push = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        let bits = if self.big_endian { stored.iter().fold(0, push) } else { stored.iter().rfold(0, push) };
        let unused = 64 - 8 * self.width;
        match (self.family, self.width) {
            (Family::Unsigned, _) => Sample::Whole(bits.into()),
            (Family::Signed, _) => Sample::Whole((((bits << unused) as i64) >> unused).into()),
            (Family::Float, 2) => Sample::Real(f16::from_bits(bits as u16).into()),
            (Family::Float, 4) => Sample::Real(f32::from_bits(bits as u32).into()),
            (Family::Float, _) => Sample::Real(f64::from_bits(bits)),
        }
    }

    /// Integers wrap around, and lose their decimals.
    pub fn write(self, samples: impl Iterator<Item = Sample>) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(samples.size_hint().0 * self.width);
        for sample in samples {
            let bits = match (self.family, self.width) {
                (Family::Float, 2) => f16::from_f64(sample.real()).to_bits().into(),
                (Family::Float, 4) => (sample.real() as f32).to_bits().into(),
                (Family::Float, _) => sample.real().to_bits(),
                _ => sample.whole() as u64,
            };
            match self.big_endian {
                true => bytes.extend_from_slice(&bits.to_be_bytes()[8 - self.width..]),
                false => bytes.extend_from_slice(&bits.to_le_bytes()[..self.width]),
            }
        }
        bytes
    }
}
