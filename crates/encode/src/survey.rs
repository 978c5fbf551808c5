//! Finds out from the rows themselves what an encoding record would have told: a split file's sizes, and a fill.

use std::collections::BTreeMap;

use arrow::array::{Array, AsArray};
use ndkeep_decode::dataset::numbers::{Native, with_number_type};
use ndkeep_decode::dataset::{Dataset, split_offsets};
use ndkeep_decode::encoding::{Cut, Structure};
use ndkeep_decode::failure::Failure;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{damaged, plain};

/// What the rows of one dataset hold.
#[derive(Default)]
pub struct Survey {
    is_split: bool,
    /// The variables that the record tells enough about.
    recorded: FxHashSet<String>,
    cuts: BTreeMap<String, Cut>,
    seen: FxHashMap<String, Seen>,
}

/// What matters for choosing one variable's fill.
#[derive(Clone, Default)]
pub struct Seen {
    pub has_gaps: bool,
    pub has_empty_text: bool,
    /// The integers that occur, among those that could be its fill.
    pub taken: FxHashSet<i128>,
}

impl Survey {
    /// Starts one for a dataset with this record.
    pub fn new(structure: Option<&Structure>, is_split: bool) -> Self {
        let variables = structure.iter().flat_map(|structure| &structure.variables);
        let recorded = variables.filter(|entry| entry.codec.is_some()).map(|entry| entry.name.clone()).collect();
        Self { is_split, recorded, ..Self::default() }
    }

    /// Whether a dataset with this row needs one. It must then be given every row.
    pub fn is_needed_for(&self, row: &Dataset) -> bool {
        row.variables.iter().any(|variable| !self.recorded.contains(variable.name()))
    }

    /// Takes in one row.
    pub fn add(&mut self, row: &Dataset) -> Result<(), Failure> {
        for (dimension, offset) in split_offsets(&row.attributes).filter(|(_, offset)| self.is_split || *offset == 0) {
            let mut sizes = row.variables.iter().flat_map(|each| each.header.dimensions.iter().zip(&each.shape));
            let steps = sizes.find(|(name, _)| *name == dimension).map_or(0, |(_, &size)| u64::from(size));
            let unseen = || Cut { dimension: dimension.into(), size: 0, step: 0 };
            let cut = self.cuts.entry(dimension.into()).or_insert_with(unseen);
            (cut.size, cut.step) = (cut.size.max(offset.saturating_add(steps)), cut.step.max(steps));
        }
        for variable in row.variables.iter().filter(|variable| !self.recorded.contains(variable.name())) {
            let seen = self.seen.entry(variable.name().into()).or_default();
            for piece in variable.values.pieces() {
                seen.add(&piece.map_err(damaged)?);
            }
        }
        Ok(())
    }

    pub(crate) fn cuts(&self) -> Vec<Cut> {
        self.cuts.values().cloned().collect()
    }

    pub(crate) fn seen(&self, variable: &str) -> Seen {
        self.seen.get(variable).cloned().unwrap_or_default()
    }
}

impl Seen {
    fn add(&mut self, values: &dyn Array) {
        self.has_gaps |= values.null_count() > 0;
        if let Some(texts) = values.as_string_opt::<i32>() {
            self.has_empty_text |= texts.iter().any(|text| text == Some(""));
        } else if let Some([low, high]) = plain::spare_integers(values.data_type()) {
            with_number_type!(values.data_type(), T => {
                let integers = values.as_primitive::<T>().iter().filter_map(|value| value?.number().whole());
                self.taken.extend(integers.filter(|value| low.contains(value) || high.contains(value)));
            }, _ => {});
        }
    }
}
