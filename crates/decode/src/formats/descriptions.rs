//! Turns transcripts into descriptions, and remembers the variables that several files have had.
//!
//! An Argo profile has 500 attributes, and its neighbours have the same. A file is recognised by every byte that its
//! plugin has said about its variables, so one that differs in anything but sizes is read afresh.

use std::hash::BuildHasher;
use std::sync::Arc;

use encoding_rs::Encoding;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::transcript::Transcript;
use crate::dataset::stored::{Description, Pattern};

const MAX_REMEMBERED_BYTES: usize = 4 << 20;
/// What it costs to remember that a transcript has been seen.
const SIGHTING_BYTES: usize = 64;

/// The patterns of the files so far.
pub struct Descriptions {
    encoding: &'static Encoding,
    known: FxHashMap<Box<[u8]>, Known>,
    /// Remembering takes time, so it waits for a second file. These are hashes of the transcripts that have had one.
    seen: FxHashSet<u64>,
    remembered_bytes: usize,
}

struct Known {
    /// It has the sizes of the latest file.
    variables_only: Description,
    sizes: SizeRule,
}

/// Which sizes another file may have, and still get the same names for its dimensions.
enum SizeRule {
    /// Any that give each dimension one size. For each axis, this has the first with the same dimension.
    OnePerName(Vec<usize>),
    /// Some dimension has no name, or needs another, and such names depend on sizes.
    Exactly(Vec<u64>),
}

impl SizeRule {
    fn of(description: &Description, sizes: &[u64]) -> Self {
        let mut first_by_name: FxHashMap<&str, usize> = FxHashMap::default();
        let mut firsts = Vec::new();
        for dimensions in description.variables.iter().map(|variable| &variable.dimensions) {
            for (axis, (name, size)) in dimensions.iter().enumerate() {
                let first = *first_by_name.entry(name).or_insert(firsts.len());
                let is_repeated = dimensions[..axis].iter().any(|(earlier, _)| earlier == name);
                if name.is_empty() || is_repeated || sizes[first] != *size {
                    return Self::Exactly(sizes.into());
                }
                firsts.push(first);
            }
        }
        Self::OnePerName(firsts)
    }

    fn allows(&self, sizes: &[u64]) -> bool {
        match self {
            Self::OnePerName(firsts) => firsts.iter().zip(sizes).all(|(&first, size)| sizes[first] == *size),
            Self::Exactly(own) => own == sizes,
        }
    }
}

impl Known {
    fn with_sizes(&mut self, mut sizes: &[u64]) -> Description {
        for variable in &mut self.variables_only.variables {
            let own = sizes.split_off(..variable.dimensions.len()).expect("a size for each axis");
            if !variable.dimensions.iter().map(|(_, size)| size).eq(own) {
                let dimensions = &mut Arc::make_mut(variable).dimensions;
                dimensions.iter_mut().zip(own).for_each(|((_, old), new)| *old = *new);
            }
        }
        self.variables_only.clone()
    }
}

impl Descriptions {
    /// For files whose text has this encoding, unless they name another.
    pub fn new(encoding: &'static Encoding) -> Self {
        Self { encoding, known: FxHashMap::default(), seen: FxHashSet::default(), remembered_bytes: 0 }
    }

    pub(super) fn of(&mut self, transcript: &Transcript) -> Description {
        let mut description = self.of_variables(transcript);
        let of_variables = std::mem::take(&mut description.warnings);
        transcript.about_file.replay(&[], self.encoding, &mut description);
        // Its own warnings set a file apart.
        description.pattern.take_if(|_| !description.warnings.is_empty());
        description.warnings.extend(of_variables);
        description
    }

    fn of_variables(&mut self, Transcript { about_variables, sizes, .. }: &Transcript) -> Description {
        let said = &about_variables.0[..];
        let is_known = match self.known.get_mut(said) {
            Some(known) if known.sizes.allows(sizes) => return known.with_sizes(sizes),
            known => known.is_some(),
        };
        let mut description = Description::default();
        about_variables.replay(sizes, self.encoding, &mut description);
        if is_known || said.len() > MAX_REMEMBERED_BYTES / 4 {
            return description;
        }
        if self.remembered_bytes > MAX_REMEMBERED_BYTES {
            *self = Self::new(self.encoding);
        }
        if self.seen.insert(FxBuildHasher.hash_one(said)) {
            self.remembered_bytes += SIGHTING_BYTES;
            return description;
        }
        description.pattern = Some(Pattern::fresh());
        let known = Known { variables_only: description.clone(), sizes: SizeRule::of(&description, sizes) };
        self.remembered_bytes += said.len();
        self.known.insert(said.into(), known);
        description
    }
}
