//! The stored values that a codec does not give back: a time that was finer than a microsecond, a second kind of
//! fill, odd padding, or bytes that are no text.
//!
//! ```text
//! patches = entry...
//! entry   = 2 * the variable's position + 1 if it is integers with a null, the bytes of its runs, run...
//! run     = values to skip, values to change, what to add to the bits of each (zigzag)
//! ```
//!
//! Every number is a LEB128. A difference is mostly small or the same as its neighbours', so this compresses well.

use std::io::{Error, Result};

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType;

use super::Codec;
use super::codec::to_bits;
use crate::cf::Planned;

/// What a row's patches say about one variable.
#[derive(Clone, Copy, Default)]
pub struct Patch<'a> {
    /// Whether it is integers of which some are missing. A cube needs that to choose a type without reading them.
    pub has_missing_integers: bool,
    runs: &'a [u8],
}

fn put(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn take(bytes: &mut &[u8]) -> Result<u64> {
    let last = bytes.iter().take(10).position(|byte| byte & 0x80 == 0).ok_or_else(damaged)?;
    let own = bytes.split_off(..=last).expect("just found");
    Ok(own.iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
}

fn damaged() -> Error {
    Error::other("its patches are damaged")
}

/// The entry for one slab of the variable at this position. It is empty if there is nothing to say.
pub fn entry(position: usize, variable: &Planned, stored: &dyn Array, decoded: &dyn Array) -> Vec<u8> {
    let runs = if variable.decoder.is_surely_undone(stored, decoded) { None } else { runs(variable, stored, decoded) };
    entry_with(position, decoded.null_count() > 0 && decoded.data_type().is_integer(), runs.unwrap_or_default())
}

/// The entry for a slab in tiles, which have the stored values themselves.
pub fn entry_for_tiles(position: usize, has_missing_integers: bool) -> Vec<u8> {
    entry_with(position, has_missing_integers, Vec::new())
}

/// A row's patches after some variables have got new values. Each comes with whether it has missing integers now.
pub(super) fn without_runs(patches: &[u8], changed: &[(usize, bool)]) -> Result<Vec<u8>> {
    let mut entries = parse(patches)?;
    entries.retain(|(position, _)| changed.iter().all(|(own, _)| own != position));
    entries.extend(changed.iter().map(|&(at, has_missing_integers)| (at, Patch { has_missing_integers, runs: &[] })));
    entries.sort_by_key(|(position, _)| *position);
    let bytes = |(position, patch): (usize, Patch)| entry_with(position, patch.has_missing_integers, patch.runs.into());
    Ok(entries.into_iter().flat_map(bytes).collect())
}

fn entry_with(position: usize, has_missing_integers: bool, runs: Vec<u8>) -> Vec<u8> {
    let mut entry = Vec::new();
    if has_missing_integers || !runs.is_empty() {
        put(2 * position as u64 + u64::from(has_missing_integers), &mut entry);
        put(runs.len() as u64, &mut entry);
        entry.extend(runs);
    }
    entry
}

fn runs(variable: &Planned, stored: &dyn Array, decoded: &dyn Array) -> Option<Vec<u8>> {
    let encoded = match variable.decoder.codec()? {
        Codec::Numbers(codec) => codec.encode(variable.kind, decoded).ok()?,
        Codec::Text(codec) => codec.characters(decoded.as_string(), variable.characters().unwrap_or(1) as usize),
    };
    let actual: &[u8] = arrow::array::downcast_primitive_array!(stored => stored.values().inner(), _ => return None);
    let is_nan = |bits: u64| match stored.data_type() {
        DataType::Float32 => f32::from_bits(bits as u32).is_nan(),
        DataType::Float64 => f64::from_bits(bits).is_nan(),
        _ => false,
    };
    // A null from the plugin has no stored value, and one NaN is as good as another.
    let matters = |index, ours, theirs| stored.is_valid(index) && !(is_nan(ours) && is_nan(theirs));
    Some(match variable.kind.width()? {
        1 => differences::<1>(&encoded.bytes, actual, matters),
        2 => differences::<2>(&encoded.bytes, actual, matters),
        4 => differences::<4>(&encoded.bytes, actual, matters),
        _ => differences::<8>(&encoded.bytes, actual, matters),
    })
}

fn differences<const WIDTH: usize>(ours: &[u8], theirs: &[u8], matters: impl Fn(usize, u64, u64) -> bool) -> Vec<u8> {
    let pairs = ours.as_chunks::<WIDTH>().0.iter().zip(theirs.as_chunks::<WIDTH>().0);
    let unused_bits = 64 - 8 * WIDTH;
    let mut changes = (pairs.map(|(ours, theirs)| (to_bits(ours), to_bits(theirs))).enumerate())
        .filter(|&(index, (ours, theirs))| ours != theirs && matters(index, ours, theirs))
        .map(|(index, (ours, theirs))| (index, (theirs.wrapping_sub(ours) << unused_bits) as i64 >> unused_bits))
        .peekable();
    let mut runs = Vec::new();
    let mut done = 0;
    while let Some((start, change)) = changes.next() {
        let mut end = start + 1;
        while changes.next_if_eq(&(end, change)).is_some() {
            end += 1;
        }
        for number in [(start - done) as u64, (end - start) as u64, (change << 1 ^ change >> 63) as u64] {
            put(number, &mut runs);
        }
        done = end;
    }
    runs
}

/// The entries of a row, each with its variable's position in the structure.
pub fn parse(mut patches: &[u8]) -> Result<Vec<(usize, Patch<'_>)>> {
    let mut entries = Vec::new();
    while !patches.is_empty() {
        let head = take(&mut patches)?;
        let length = take(&mut patches)? as usize;
        let runs = patches.split_off(..length).ok_or_else(damaged)?;
        entries.push((head as usize / 2, Patch { has_missing_integers: head % 2 == 1, runs }));
    }
    Ok(entries)
}

impl Patch<'_> {
    /// Whether it changes no value.
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Mends what a codec has made. A value has `width` bytes.
    pub fn apply(&self, mut values: &mut [u8], width: usize) -> Result<()> {
        let mut runs = self.runs;
        while !runs.is_empty() {
            let [skipped, changed] = [take(&mut runs)?, take(&mut runs)?].map(|n| (n as usize).saturating_mul(width));
            let zigzag = take(&mut runs)?;
            let change = zigzag >> 1 ^ (zigzag & 1).wrapping_neg();
            values.split_off_mut(..skipped).ok_or_else(damaged)?;
            for value in values.split_off_mut(..changed).ok_or_else(damaged)?.chunks_exact_mut(width) {
                value.copy_from_slice(&to_bits(value).wrapping_add(change).to_le_bytes()[..width]);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(values: &[i16]) -> Vec<u8> {
        values.iter().flat_map(|value| value.to_le_bytes()).collect()
    }

    #[test]
    fn runs_are_part_of_the_format() {
        let (mut ours, theirs) = (bytes(&[5, 5, 5, 0, i16::MAX, 7]), bytes(&[5, 4, 4, 300, i16::MIN, 7]));
        let runs = differences::<2>(&ours, &theirs, |_, _, _| true);
        assert_eq!(runs, [1, 2, 1, 0, 1, 0xd8, 4, 0, 1, 2]);
        Patch { has_missing_integers: false, runs: &runs }.apply(&mut ours, 2).unwrap();
        assert_eq!(ours, theirs);
    }

    #[test]
    fn damaged_patches_are_an_error() {
        assert!(parse(&[0, 9, 1]).is_err());
        assert!(parse(&[0x80]).is_err());
        assert!(parse(&[0, 3, 2, 1, 2]).unwrap()[0].1.apply(&mut [0; 4], 2).is_err());
    }
}
