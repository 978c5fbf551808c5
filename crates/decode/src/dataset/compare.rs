//! A digest of what a dataset means, which a cast or another order of its fields does not change.

use std::io::Write;

use arrow::array::Array;

use super::numbers::Number;
use super::{Attributes, Dataset, json};

/// Leaves out the global attributes that are named.
pub fn fingerprint(dataset: &Dataset, ignored: &[&str]) -> std::io::Result<blake3::Hash> {
    let mut out = std::io::BufWriter::new(blake3::Hasher::new());
    write(dataset, ignored, &mut out)?;
    out.flush()?;
    Ok(out.get_ref().finalize())
}

fn write(dataset: &Dataset, ignored: &[&str], out: &mut impl Write) -> std::io::Result<()> {
    write_attributes(&dataset.attributes, ignored, out)?;
    let mut variables: Vec<_> = dataset.variables.iter().collect();
    variables.sort_by_key(|variable| variable.name());
    for variable in variables {
        write!(out, "{:?}{:?}{:?}", variable.name(), variable.header.dimensions, variable.shape)?;
        write_attributes(&variable.header.attributes, &[], out)?;
        for piece in variable.values.pieces() {
            let piece = piece?;
            for at in 0..piece.len() {
                match Number::at(&piece, at) {
                    Some(number) => write_number(number, out)?,
                    None => write!(out, "{}", json::value(&piece, at))?,
                }
            }
        }
    }
    Ok(())
}

fn write_attributes(attributes: &Attributes, ignored: &[&str], out: &mut impl Write) -> std::io::Result<()> {
    let mut sorted: Vec<_> = attributes.iter().filter(|(name, _)| !ignored.contains(&name.as_str())).collect();
    sorted.sort_by_key(|(name, _)| name);
    for (name, value) in sorted {
        write!(out, "{name:?}")?;
        for item in value.items() {
            match item.number() {
                Some(number) => write_number(number, out)?,
                None => write!(out, "{item:?}")?,
            }
        }
    }
    Ok(())
}

fn write_number(number: Number, out: &mut impl Write) -> std::io::Result<()> {
    match number.real() {
        Some(real) if real.is_nan() => out.write_all(b"nan"),
        Some(real) => out.write_all(&real.to_le_bytes()),
        None => write!(out, "{number:?}"),
    }
}
