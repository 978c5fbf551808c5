//! Zarr's data types, as the variables that an element holds and where their bytes lie.

use ndkeep_plugin::{Error, Result, Type, Values};
use serde_json::Value;

const NATIVE_IS_BIG: bool = cfg!(target_endian = "big");

#[derive(Clone, Copy, PartialEq)]
pub enum Scalar {
    Plain(Type),
    Half,
    Bytes,
    Utf32,
    /// Attoseconds per tick.
    Instant(i128),
    /// An instant that counts this many months per tick.
    Months(i64),
    Duration(i128),
    VariableLength(Type),
}

#[derive(Clone)]
pub struct Leaf {
    /// Empty, or a path such as `/member`.
    pub suffix: String,
    pub scalar: Scalar,
    offset: usize,
    width: usize,
    big_endian: bool,
}

#[derive(Default)]
pub struct Element {
    pub leaves: Vec<Leaf>,
    pub width: usize,
    /// Whether zarrs is to hand over the stored bytes, as it does not know the type.
    pub is_raw: bool,
}

const ATTOS_PER_NANO: i128 = 1_000_000_000;
const ATTOS_PER_MICRO: i128 = 1000 * ATTOS_PER_NANO;

fn time_scalar(is_instant: bool, unit: &str, scale: i64) -> Option<Scalar> {
    let second = 1_000_000 * ATTOS_PER_MICRO;
    let attos = match unit {
        "Y" | "M" if is_instant => return scale.checked_mul(if unit == "Y" { 12 } else { 1 }).map(Scalar::Months),
        "W" => 604_800 * second,
        "D" => 86_400 * second,
        "h" => 3600 * second,
        "m" => 60 * second,
        _ => {
            second
                / 1000i128.pow(
                    ["s", "ms", "us", "ns", "ps", "fs", "as"]
                        .iter()
                        .position(|known| *known == unit.replace('μ', "u"))? as u32,
                )
        }
    };
    let attos = attos.checked_mul(scale.into())?;
    if is_instant {
        Some(Scalar::Instant(attos))
    } else {
        (attos % ATTOS_PER_NANO == 0).then_some(Scalar::Duration(attos))
    }
}

impl Element {
    fn push(&mut self, suffix: String, scalar: Scalar, width: usize, big_endian: bool) -> Option<()> {
        self.leaves.push(Leaf { suffix, scalar, offset: self.width, width, big_endian });
        self.width = self.width.checked_add(width)?;
        Some(())
    }

    /// `code` is NumPy's letter for the kind.
    fn push_coded(&mut self, suffix: &str, code: char, width: usize, big_endian: bool) -> Option<()> {
        let scalar = match (code, width) {
            ('b', 1) => Scalar::Plain(Type::Bool),
            ('i' | 'u', 1 | 2 | 4 | 8) => Scalar::Plain(Type::integer(width, code == 'i')?),
            ('f', 2) => Scalar::Half,
            ('f', 4) => Scalar::Plain(Type::Float32),
            ('f', 8) => Scalar::Plain(Type::Float64),
            ('c', _) => {
                return ["r", "i"]
                    .iter()
                    .try_for_each(|part| self.push_coded(&format!("{suffix}/{part}"), 'f', width / 2, big_endian));
            }
            ('S', 1..) => Scalar::Bytes,
            ('U', 1..) => Scalar::Utf32,
            _ => return None,
        };
        self.push(suffix.into(), scalar, width, big_endian)
    }

    /// `None` for a type that cannot be stored.
    pub fn of_v2(dtype: &Value, filters: Option<&Value>) -> Option<Self> {
        let mut element = Self::default();
        if dtype.as_str().is_some_and(|dtype| dtype.ends_with('O')) {
            let kind = match filters?.get(0)?.get("id")?.as_str()? {
                "vlen-bytes" => Type::Bytes,
                "vlen-array" => return None,
                _ => Type::Utf8,
            };
            element.push(String::new(), Scalar::VariableLength(kind), 0, false)?;
            return Some(element);
        }
        element.is_raw = dtype.as_str().is_none_or(|dtype| dtype.contains(['S', 'U', 'M', 'm']));
        element.push_v2("", dtype).map(|()| element)
    }

    fn push_v2(&mut self, suffix: &str, dtype: &Value) -> Option<()> {
        if let Some(members) = dtype.as_array() {
            return members.iter().try_for_each(|member| match member.as_array()?.as_slice() {
                [name, dtype] => self.push_v2(&format!("{suffix}/{}", name.as_str()?), dtype),
                _ => None,
            });
        }
        let mut characters = dtype.as_str()?.chars();
        let order = characters.next()?;
        let code = characters.next()?;
        let rest = characters.as_str();
        let big_endian = if self.is_raw { order == '>' } else { NATIVE_IS_BIG };
        match code {
            'M' | 'm' => {
                let step = rest.strip_prefix("8[")?.strip_suffix(']')?;
                let (scale, unit) = step.split_at(step.find(|c: char| !c.is_ascii_digit())?);
                self.push(suffix.into(), time_scalar(code == 'M', unit, scale.parse().unwrap_or(1))?, 8, big_endian)
            }
            // The padding of an aligned record.
            'V' if suffix.ends_with('/') => self.width.checked_add(rest.parse().ok()?).map(|width| self.width = width),
            _ => self.push_coded(
                suffix,
                code,
                rest.parse::<usize>().ok()?.checked_mul(if code == 'U' { 4 } else { 1 })?,
                big_endian,
            ),
        }
    }

    pub fn of_v3(data_type: &Value) -> Option<Self> {
        let name = data_type.as_str().or_else(|| data_type["name"].as_str())?;
        let settings = &data_type["configuration"];
        let length = || settings["length_bytes"].as_u64().map(|length| length as usize);
        let mut element = Self { is_raw: name == "null_terminated_bytes", ..Self::default() };
        match name {
            "bool" => element.push_coded("", 'b', 1, false),
            "string" => element.push(String::new(), Scalar::VariableLength(Type::Utf8), 0, false),
            "bytes" | "variable_length_bytes" => {
                element.push(String::new(), Scalar::VariableLength(Type::Bytes), 0, false)
            }
            "null_terminated_bytes" => element.push_coded("", 'S', length()?, false),
            "fixed_length_utf32" => element.push_coded("", 'U', length()?, NATIVE_IS_BIG),
            "numpy.datetime64" | "numpy.timedelta64" => {
                let scalar = time_scalar(
                    name == "numpy.datetime64",
                    settings["unit"].as_str()?,
                    settings["scale_factor"].as_i64()?,
                )?;
                element.push(String::new(), scalar, 8, NATIVE_IS_BIG)
            }
            _ => {
                let bits = ["int", "uint", "float", "complex"].iter().find_map(|family| name.strip_prefix(family))?;
                element.push_coded("", name.chars().next()?, bits.parse::<usize>().ok()? / 8, NATIVE_IS_BIG)
            }
        }?;
        Some(element)
    }

    /// The bytes of a fill value, for a raw type.
    pub fn fill_bytes(&self, fill: &Value) -> Vec<u8> {
        use base64::Engine;
        let leaf = &self.leaves[0];
        let ordered = |mut little: Vec<u8>| {
            if leaf.big_endian {
                little.reverse();
            }
            little
        };
        let mut bytes = match (leaf.scalar, fill.as_str()) {
            (Scalar::Utf32, Some(text)) if leaf.suffix.is_empty() => {
                text.chars().flat_map(|c| ordered(u32::from(c).to_le_bytes().into())).collect()
            }
            (Scalar::Instant(_) | Scalar::Months(_) | Scalar::Duration(_), _) if leaf.suffix.is_empty() => {
                ordered(fill.as_i64().unwrap_or(i64::MIN).to_le_bytes().into())
            }
            (_, text) => base64::prelude::BASE64_STANDARD.decode(text.unwrap_or_default()).unwrap_or_default(),
        };
        bytes.resize(self.width, 0);
        bytes
    }
}

impl Leaf {
    pub fn kind(&self) -> Type {
        match self.scalar {
            Scalar::Plain(kind) | Scalar::VariableLength(kind) => kind,
            Scalar::Half => Type::Float32,
            Scalar::Bytes => Type::Bytes,
            Scalar::Utf32 => Type::Utf8,
            Scalar::Instant(_) | Scalar::Months(_) => Type::TimestampMicros,
            Scalar::Duration(attos) if attos % ATTOS_PER_MICRO == 0 => Type::DurationMicros,
            Scalar::Duration(_) => Type::DurationNanos,
        }
    }

    /// What one text takes, as far as the metadata tells: its fixed width, or else the length of the fill.
    pub fn text_bytes(&self, fill: &Value) -> Option<usize> {
        match self.scalar {
            Scalar::Bytes | Scalar::Utf32 => Some(self.width),
            Scalar::VariableLength(_) => fill.as_str().map(str::len).or(fill.as_array().map(Vec::len)),
            _ => None,
        }
    }

    /// This leaf of each of the elements.
    pub fn values(&self, elements: Vec<u8>, element_width: usize) -> Result<Values> {
        let bytes = match element_width == self.width {
            true => elements,
            false => elements
                .chunks_exact(element_width)
                .flat_map(|element| &element[self.offset..][..self.width])
                .copied()
                .collect(),
        };
        let native = |kind, bytes| Values::ordered(kind, bytes, self.big_endian);
        Ok(match self.scalar {
            Scalar::Plain(kind) | Scalar::VariableLength(kind) => native(kind, bytes),
            Scalar::Half => {
                let halves = native(Type::UInt16, bytes);
                let floats = halves
                    .bytes()
                    .as_chunks()
                    .0
                    .iter()
                    .flat_map(|half| half::f16::from_ne_bytes(*half).to_f32().to_ne_bytes());
                Values::fixed(Type::Float32, floats.collect())
            }
            Scalar::Bytes => Values::text(Type::Bytes, bytes.chunks_exact(self.width)),
            Scalar::Utf32 => {
                let character =
                    |code: &[u8; 4]| char::from_u32(u32::from_ne_bytes(*code)).unwrap_or(char::REPLACEMENT_CHARACTER);
                let codes = native(Type::UInt32, bytes);
                Values::text(
                    Type::Utf8,
                    codes
                        .bytes()
                        .chunks_exact(self.width)
                        .map(|text| text.as_chunks().0.iter().map(character).collect::<String>()),
                )
            }
            Scalar::Instant(_) | Scalar::Months(_) | Scalar::Duration(_) => {
                let ticks = native(Type::Int64, bytes);
                let times = ticks
                    .bytes()
                    .as_chunks()
                    .0
                    .iter()
                    .map(|tick| self.time(i64::from_ne_bytes(*tick)).map(i64::to_ne_bytes));
                let times: Vec<_> = times
                    .collect::<Option<_>>()
                    .ok_or_else(|| Error::unsupported("it has a time that no timestamp holds"))?;
                Values::fixed(self.kind(), times.into_flattened())
            }
        })
    }

    fn time(&self, tick: i64) -> Option<i64> {
        let unit = if self.kind() == Type::DurationNanos { ATTOS_PER_NANO } else { ATTOS_PER_MICRO };
        match self.scalar {
            _ if tick == i64::MIN => Some(tick),
            Scalar::Months(step) => days_at_month(tick.checked_mul(step)?)?.checked_mul(86_400_000_000),
            Scalar::Instant(attos) | Scalar::Duration(attos) => {
                (i128::from(tick).checked_mul(attos)? + unit / 2).div_euclid(unit).try_into().ok()
            }
            _ => None,
        }
    }
}

/// Days from 1970 to the start of a month that is counted from January 1970.
fn days_at_month(month: i64) -> Option<i64> {
    // Years that start in March end with their leap day.
    let from_march = i64::from(i32::try_from(month).ok()?) + 1970 * 12 - 2;
    let year = from_march.div_euclid(12);
    let month = from_march.rem_euclid(12);
    Some(
        365 * year + year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400) + (153 * month + 2) / 5 - 719_468,
    )
}
