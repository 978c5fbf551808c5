//! Where the values of one row go in their file, and what they are there.

use arrow::array::{AsArray, StringArray};
use ndkeep_decode::dataset::{Dataset, Values, split_offsets};
use ndkeep_decode::encoding::patches::{self, Patch};
use ndkeep_decode::encoding::{Codec, Encoded};
use ndkeep_decode::failure::{Failure, FailureKind};
use rustc_hash::FxHashMap;

use crate::blueprint::{Blueprint, Variable};
use crate::damaged;

pub struct Row<'a> {
    /// For each variable of the blueprint. One that lacks a split dimension is in several rows, and is taken from one.
    pub pieces: Vec<Option<Piece<'a>>>,
}

/// A slab of one variable.
pub struct Piece<'a> {
    pub variable: &'a Variable,
    pub start: Vec<u64>,
    pub count: Vec<u64>,
    values: &'a Values,
    patch: Patch<'a>,
}

impl<'a> Row<'a> {
    pub fn new(blueprint: &'a Blueprint, dataset: &'a Dataset) -> Result<Self, Failure> {
        let is_cut = |(dimension, _): &(&str, u64)| blueprint.cuts.iter().any(|cut| cut.dimension == *dimension);
        let offsets: FxHashMap<&str, u64> = split_offsets(&dataset.attributes).filter(is_cut).collect();
        let all_patches = dataset.encoding.as_ref().map_or(&[][..], |record| &record.patches);
        let all_patches: FxHashMap<usize, Patch> = patches::parse(all_patches).map_err(damaged)?.into_iter().collect();
        let by_name: FxHashMap<&str, _> = dataset.variables.iter().map(|each| (each.name(), each)).collect();

        let piece = |variable: &'a Variable| {
            let has = |dimension: &str| variable.dimensions.iter().any(|own| own == dimension);
            if offsets.iter().any(|(dimension, &offset)| offset > 0 && !has(dimension)) {
                return Ok(None);
            }
            let misshapen = || damaged(format!("{} does not have the shape that it states", variable.name));
            let found = by_name.get(variable.name.as_str()).ok_or_else(misshapen)?;
            let start: Vec<u64> =
                variable.dimensions.iter().map(|name| offsets.get(name.as_str()).copied().unwrap_or(0)).collect();
            let count: Vec<u64> = found.shape.iter().map(|&size| size.into()).collect();
            let is_a_slab = |axis: usize| {
                let (step, rest) = (variable.slab[axis], variable.shape[axis].checked_sub(start[axis]));
                start[axis].is_multiple_of(step) && rest.is_some_and(|rest| count[axis] == step.min(rest))
            };
            if count.len() != start.len()
                || count.iter().fold(1, |all: u64, &size| all.saturating_mul(size)) != found.values.len() as u64
                || !(0..count.len()).all(is_a_slab)
            {
                return Err(misshapen());
            }
            let patch = variable.position.and_then(|position| all_patches.get(&position)).copied().unwrap_or_default();
            Ok(Some(Piece { variable, start, count, values: &found.values, patch }))
        };
        Ok(Self { pieces: blueprint.variables.iter().map(piece).collect::<Result<_, _>>()? })
    }
}

impl<'a> Piece<'a> {
    fn unfit(&self) -> Failure {
        let message = format!("{} has values that its file's type cannot hold", self.variable.name);
        Failure::new(FailureKind::Unwritable, message).hint("export without it; `ndkeep sql` gives its values")
    }

    pub fn texts(&self) -> Result<StringArray, Failure> {
        self.values.whole().map_err(damaged)?.as_string_opt().cloned().ok_or_else(|| self.unfit())
    }

    /// The stored numbers or characters.
    pub fn bytes(&self) -> Result<Vec<u8>, Failure> {
        let Variable { kind, codec, characters, position, .. } = self.variable;
        let width = kind.width().unwrap_or(1);
        // Without a position, the codec is not that of the source.
        if position.is_some()
            && let Some(bytes) = self.values.as_in_file().map_err(damaged)?
        {
            return if bytes.len() == width * self.values.len() { Ok(bytes) } else { Err(self.unfit()) };
        }
        let Encoded { mut bytes, fits } = match codec {
            Codec::Numbers(codec) => {
                codec.encode(*kind, &self.values.whole().map_err(damaged)?).map_err(|_| self.unfit())?
            }
            Codec::Text(codec) => codec.characters(&self.texts()?, characters.as_ref().map_or(1, |own| own.1 as usize)),
        };
        if !fits && self.patch.is_empty() {
            return Err(self.unfit());
        }
        self.patch.apply(&mut bytes, width).map_err(damaged)?;
        Ok(bytes)
    }
}
