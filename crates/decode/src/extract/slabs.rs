//! Divides a file into the rows that `split` asks for, and judges their size before any value is read.

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use super::shaping::Shaping;
use crate::cf::Planned;
use crate::failure::{Failure, FailureKind};
use crate::tiles::Tiling;

const MAX_PARTS: u64 = 1_000_000;
/// Tiles are read a variable at a time, so together they may take this many times a row's limit.
const TILES_PER_LIMIT: u64 = 32;
/// Arrow's lists count their values in 32 bits.
const MAX_VALUES: u64 = i32::MAX as u64;

/// A value for `read.split`: dimensions, each with its steps per row. It is shown as a recipe writes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Split(Box<[(String, u64)]>);

impl std::fmt::Display for Split {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let entries: Vec<String> = self.0.iter().map(|(dimension, steps)| format!("{dimension}: {steps}")).collect();
        write!(f, "{{{}}}", entries.join(", "))
    }
}

/// A slab that owns its numbers, so that one can serve each variable in turn.
#[derive(Default)]
pub struct Extent {
    pub start: Vec<u64>,
    pub count: Vec<u64>,
}

#[derive(Clone)]
struct Cut {
    dimension: String,
    size: u64,
    step: u64,
}

/// The split dimensions that the file has. The last one varies fastest.
#[derive(Clone)]
pub struct Slabs(Vec<Cut>);

impl Slabs {
    /// Applies `read.split`, and refuses a file whose rows would be too large.
    pub fn new(variables: &[(usize, Planned)], shaping: &Shaping) -> Result<Self, Failure> {
        let split = &shaping.split;
        let mut cuts: Vec<Cut> = Vec::new();
        for (name, size) in variables.iter().flat_map(|(_, variable)| &variable.dimensions) {
            if let Some(&step) = split.get(name).filter(|_| cuts.iter().all(|cut| cut.dimension != *name)) {
                cuts.push(Cut { dimension: name.clone(), size: *size, step });
            }
        }
        let slabs = Self(cuts);
        slabs.check_size(variables, shaping.max_dataset_size, shaping.tiling.as_ref()).map_err(
            |failure| match split.keys().find(|name| slabs.0.iter().all(|cut| cut.dimension != **name)) {
                Some(unused) => {
                    let message = format!("{}; it has no dimension {unused} to split", failure.message);
                    Failure { message, ..failure }
                }
                None => failure,
            },
        )?;
        if slabs.count() > MAX_PARTS {
            let message = format!("it would be split into {} rows, and the limit is {MAX_PARTS}", slabs.count());
            return Err(Failure::new(FailureKind::TooLarge, message).hint("take larger steps in `read.split`"));
        }
        Ok(slabs)
    }

    /// Each split dimension with its whole size, and the steps of one row.
    pub fn cuts(&self) -> impl Iterator<Item = (&str, u64, u64)> {
        self.0.iter().map(|cut| (cut.dimension.as_str(), cut.size, cut.step))
    }

    /// The number of rows.
    pub fn count(&self) -> u64 {
        self.0.iter().fold(1, |count, cut| count.saturating_mul(cut.size.div_ceil(cut.step).max(1)))
    }

    /// Where a part starts along each split dimension.
    pub fn offsets(&self, mut part: u64) -> Vec<(&str, u64)> {
        let mut offsets = Vec::new();
        for cut in self.0.iter().rev() {
            let steps = cut.size.div_ceil(cut.step).max(1);
            offsets.insert(0, (cut.dimension.as_str(), part % steps * cut.step));
            part /= steps;
        }
        offsets
    }

    /// Makes `extent` the stored values that a variable has in the part with these offsets.
    pub fn find_extent(&self, variable: &Planned, offsets: &[(&str, u64)], extent: &mut Extent) {
        let Extent { start, count } = extent;
        start.clear();
        start.resize(variable.stored_shape.len(), 0);
        count.clone_from(&variable.stored_shape);
        for (cut, &(_, offset)) in self.0.iter().zip(offsets) {
            if let Some(axis) = variable.dimensions.iter().position(|(name, _)| *name == cut.dimension) {
                (start[axis], count[axis]) = (offset, cut.step.min(cut.size - offset));
            }
        }
    }

    fn size_in_row(&self, (name, size): &(String, u64)) -> u64 {
        self.0.iter().find(|cut| cut.dimension == *name).map_or(*size, |cut| cut.step.min(*size))
    }

    fn values(&self, variable: &Planned) -> u64 {
        variable.dimensions.iter().fold(1, |all, dimension| all.saturating_mul(self.size_in_row(dimension)))
    }

    fn bytes<'a>(&self, variables: impl Iterator<Item = &'a Planned>) -> u64 {
        variables
            .fold(0, |sum, variable| sum.saturating_add(self.values(variable).saturating_mul(variable.decoder.width())))
    }

    /// Why a row would be too large, if it would.
    fn excess<'a>(
        &self,
        variables: impl Iterator<Item = &'a Planned> + Clone,
        limit: u64,
        tiling: Option<&Tiling>,
    ) -> Option<String> {
        let too_much = |what: &str, bytes: u64, limit: u64| {
            let excess =
                || format!("{what} would take {} decoded, and the limit is {}", ByteSize(bytes), ByteSize(limit));
            (bytes > limit).then(excess)
        };
        let is_long = |variable: &&Planned| {
            self.values(variable) > MAX_VALUES
                || variable.dimensions.iter().any(|d| self.size_in_row(d) > u32::MAX.into())
        };
        let too_long = variables.clone().find(is_long);
        let too_long = too_long.map(|long| format!("{} has more than {MAX_VALUES} values in a row", long.name));
        let all_bytes = self.bytes(variables.clone());
        let Some(tiling) = tiling.filter(|_| all_bytes > limit) else {
            return too_much("a row", all_bytes, limit).or(too_long);
        };
        let (tiled, others): (Vec<&Planned>, Vec<&Planned>) = variables.partition(|variable| {
            variable
                .grid(&variable.dimensions.iter().map(|d| self.size_in_row(d)).collect::<Vec<_>>(), tiling)
                .is_some()
        });
        let alone = |variable: &&Planned| too_much(&variable.name, self.bytes([*variable].into_iter()), limit);
        too_much("a row", self.bytes(others.into_iter()), limit)
            .or_else(|| tiled.iter().find_map(alone))
            .or_else(|| too_much("a row with its tiles", all_bytes, limit.saturating_mul(TILES_PER_LIMIT)))
            .or(too_long)
    }

    fn check_size(&self, variables: &[(usize, Planned)], limit: u64, tiling: Option<&Tiling>) -> Result<(), Failure> {
        let variables = variables.iter().map(|(_, variable)| variable);
        let Some(message) = self.excess(variables.clone(), limit, tiling) else { return Ok(()) };
        let would_tiles_do =
            tiling.is_none() && self.excess(variables.clone(), limit, Some(&Tiling::default())).is_none();
        let largest =
            variables.clone().max_by_key(|variable| self.bytes([*variable].into_iter())).expect("something is large");
        let suggested_split = self.suggestion(variables, largest, limit, tiling);
        let mut hint = match &suggested_split {
            Some(split) => format!("set `read.split: {split}`, or raise `read.max_dataset_size`"),
            None => "raise `read.max_dataset_size`, or `read.drop` large variables".into(),
        };
        if would_tiles_do {
            hint += "; a table with `table.layout: tiles` takes it as it is";
        }
        Err(Failure { suggested_split, ..Failure::new(FailureKind::TooLarge, message).hint(hint) })
    }

    /// Steps along the largest variable's outer dimensions that bring a row well under the limit.
    fn suggestion<'a>(
        &self,
        variables: impl Iterator<Item = &'a Planned> + Clone,
        largest: &Planned,
        limit: u64,
        tiling: Option<&Tiling>,
    ) -> Option<Split> {
        let comfortable = (limit / 2).min(64 << 20);
        // Tiles are read in parts, so their rows need not be small.
        let tiling = tiling.filter(|_| largest.decoder.meaning().is_some());
        let suits_tiles =
            |trial: &Self| tiling.is_some() && trial.excess(variables.clone(), limit / 4 * 3, tiling).is_none();
        let mut trial = Self(Vec::new());
        for (name, size) in largest.dimensions.iter().filter(|(_, size)| *size > 1) {
            trial.0.push(Cut { dimension: name.clone(), size: *size, step: *size });
            while trial.bytes(variables.clone()) > comfortable
                && !suits_tiles(&trial)
                && let Some(cut) = trial.0.last_mut().filter(|cut| cut.step > 1)
            {
                cut.step /= 2;
            }
            if trial.bytes(variables.clone()) <= limit || suits_tiles(&trial) {
                return Some(Split(trial.0.into_iter().map(|cut| (cut.dimension, cut.step)).collect()));
            }
        }
        None
    }
}
