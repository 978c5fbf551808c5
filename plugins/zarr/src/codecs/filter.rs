//! The filters of numcodecs that change numbers. They give what numcodecs gives, bit for bit.
//!
//! Of these, zarrs has only `fixedscaleoffset`, and there it rounds every value to float32.

use ndkeep_plugin::{Error, Result};
use serde_json::{Value, json};

use super::samples::{Sample, SampleType};
use super::{Named, unsupported};

pub const NAMES: [&str; 5] = ["astype", "delta", "fixedscaleoffset", "packbits", "quantize"];

#[derive(Debug)]
pub enum Filter {
    Numbers { stored: SampleType, decoded: SampleType, formula: Formula },
    PackedBits,
}

#[derive(Clone, Copy, Debug)]
pub enum Formula {
    Same,
    RunningSum,
    Scaled { scale: f64, offset: f64 },
}

/// Whether a filter treats each value alone, so that their order does not matter to it.
pub fn is_elementwise(name: &str) -> bool {
    name != "delta" && name != "packbits"
}

/// The settings that name the decoded and the stored type.
fn type_keys(codec: &Named) -> (&'static str, &'static str) {
    if codec.name == "astype" { ("decode_dtype", "encode_dtype") } else { ("dtype", "astype") }
}

fn sample_type(codec: &Named, spelled: &Value) -> Result<SampleType> {
    spelled.as_str().and_then(SampleType::parse).ok_or_else(|| unsupported(format_args!("{} on {spelled}", codec.name)))
}

/// In v3 a filter may leave its types out, and `bytes` decides the byte order of what the last one gives.
pub(super) fn settle_types(filters: &mut [Named], data_type: &Value, big_endian: bool) -> Result<()> {
    let mut incoming = data_type.clone();
    let last = filters.len() - 1;
    for (position, filter) in filters.iter_mut().enumerate().filter(|(_, filter)| filter.name != "packbits") {
        if !filter.settings.is_object() {
            filter.settings = json!({});
        }
        let (decoded_key, stored_key) = type_keys(filter);
        let given = |key| Some(&filter.settings[key]).filter(|given| !given.is_null());
        let decoded = sample_type(filter, given(decoded_key).unwrap_or(&incoming))?;
        let stored = given(stored_key).map_or(Ok(decoded), |given| sample_type(filter, given))?;
        incoming = stored.spelled(big_endian && position == last).into();
        filter.settings[decoded_key] = decoded.spelled(false).into();
        filter.settings[stored_key] = incoming.clone();
    }
    Ok(())
}

impl Filter {
    pub(super) fn new(codec: &Named) -> Result<Self> {
        let number = |key| codec.number(key).ok_or_else(|| codec.lacks(key));
        let formula = match codec.name.as_str() {
            "packbits" => return Ok(Self::PackedBits),
            "delta" => Formula::RunningSum,
            "fixedscaleoffset" => Formula::Scaled { scale: number("scale")?, offset: number("offset")? },
            _ => Formula::Same,
        };
        let (decoded_key, stored_key) = type_keys(codec);
        let decoded = sample_type(codec, &codec.settings[decoded_key])?;
        let stored = match &codec.settings[stored_key] {
            Value::Null => decoded,
            given => sample_type(codec, given)?,
        };
        Ok(Self::Numbers { stored, decoded, formula })
    }

    pub fn undo(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        let &Self::Numbers { stored, decoded, formula } = self else { return unpack_bits(bytes) };
        let samples = stored.read(bytes)?;
        Ok(match formula {
            Formula::Same => decoded.write(samples),
            Formula::RunningSum => {
                let add = |sum: Sample, step: Sample| match decoded.is_float() {
                    true => Sample::Real(decoded.round(sum.real() + step.real())),
                    false => Sample::Whole(sum.whole().wrapping_add(step.whole())),
                };
                let mut sum = None;
                decoded.write(samples.map(|step| *sum.insert(sum.map_or(step, |sum| add(sum, step)))))
            }
            Formula::Scaled { scale, offset } => {
                let (scale, offset) = (stored.round(scale), stored.round(offset));
                let unscale = |sample: Sample| stored.round(stored.round(sample.real() / scale) + offset);
                decoded.write(samples.map(unscale).map(Sample::Real))
            }
        })
    }
}

/// The first byte says how many bits at the end are padding.
fn unpack_bits(bytes: &[u8]) -> Result<Vec<u8>> {
    let (&padding, packed) = bytes.split_first().ok_or_else(|| Error::corrupt("it is empty"))?;
    let bits = packed.iter().flat_map(|byte| (0..8).rev().map(move |place| byte >> place & 1));
    Ok(bits.take((8 * packed.len()).saturating_sub(padding.into())).collect())
}
