//! Puts enums and compounds together again. The table has a compound as a variable or attribute for each member.

use ndkeep_decode::encoding::{Definition, UserType};
use rustc_hash::FxHashMap;

/// The bytes of each of NetCDF's own types, by its code from 1 on. Strings come next, and have no fixed size.
const WIDTHS: [usize; 11] = [1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8];
const MAX_ELEMENT_BYTES: usize = 1 << 30;

/// A number or character within an element of some type, or an array of them.
#[derive(Clone)]
pub struct Leaf {
    /// Empty, or `/member` and `/member/inner` in a compound.
    pub suffix: String,
    /// How many dimensions its arrays add.
    pub rank: usize,
    pub width: usize,
    /// Where each of its values is in an element, in C order.
    pub offsets: Vec<usize>,
    /// For an enum, the `flag_meanings` that loading has made of its labels.
    pub meanings: Option<String>,
}

/// How the elements of a type are laid out.
#[derive(Clone)]
pub struct Element {
    pub bytes: usize,
    pub leaves: Vec<Leaf>,
}

impl Element {
    fn single(code: i32, meanings: Option<String>) -> Option<Self> {
        let width = *WIDTHS.get((code as usize).wrapping_sub(1))?;
        let leaf = Leaf { suffix: String::new(), rank: 0, width, offsets: vec![0], meanings };
        Some(Self { bytes: width, leaves: vec![leaf] })
    }

    /// `None` for a type with strings or with something that no table holds. `known` has the earlier types, by code.
    pub fn of(user_type: &UserType, known: &FxHashMap<i32, Self>) -> Option<Self> {
        match &user_type.definition {
            Definition::Enum { base, labels } => {
                let labels: Vec<String> = labels.iter().map(|(label, _)| label.replace(' ', "_")).collect();
                Self::single(*base, Some(labels.join(" ")))
            }
            Definition::Compound { size, members } if *size <= MAX_ELEMENT_BYTES => {
                let mut leaves = Vec::new();
                for member in members {
                    let inner = Self::single(member.code, None).or_else(|| known.get(&member.code).cloned())?;
                    let count = member.shape.iter().try_fold(1usize, |all, &size| all.checked_mul(size as usize))?;
                    count.checked_mul(inner.bytes)?.checked_add(member.offset).filter(|end| end <= size)?;
                    let starts = (0..count).map(|index| member.offset + index * inner.bytes);
                    leaves.extend(inner.leaves.into_iter().map(|leaf| Leaf {
                        suffix: format!("/{}{}", member.name, leaf.suffix),
                        rank: member.shape.len() + leaf.rank,
                        offsets:
                            starts.clone().flat_map(|start| leaf.offsets.iter().map(move |at| start + at)).collect(),
                        ..leaf
                    }));
                }
                Some(Self { bytes: *size, leaves }).filter(|element| !element.leaves.is_empty())
            }
            _ => None,
        }
    }

    /// Interleaves the values of each leaf. `None` unless they make whole elements.
    pub fn assemble(&self, values: &[Vec<u8>]) -> Option<Vec<u8>> {
        let bytes_in_element = |leaf: &Leaf| leaf.width * leaf.offsets.len();
        let count = values.first()?.len().checked_div(bytes_in_element(&self.leaves[0]))?;
        let mut elements = vec![0; count * self.bytes];
        for (leaf, values) in self.leaves.iter().zip(values) {
            if values.len() != count * bytes_in_element(leaf) {
                return None;
            }
            let places = (0..count).flat_map(|index| leaf.offsets.iter().map(move |at| index * self.bytes + at));
            for (place, value) in places.zip(values.chunks_exact(leaf.width)) {
                elements[place..][..leaf.width].copy_from_slice(value);
            }
        }
        Some(elements)
    }
}
