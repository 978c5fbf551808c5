//! A look at a few things in a file, as it reads without any fix.
//!
//! It refuses nothing that a fix could mend, such as a missing variable or too large a row.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::ArrayRef;
use ndkeep_plugin::Slab;

use super::memory_limit::MemoryLimit;
use super::shaping::Selector;
use super::{add_recipe_attributes, drop_repeats, unreadable_variable};
use crate::cf::{self, Planned};
use crate::dataset::bounds::Extremes;
use crate::dataset::stored::{Description, StoredVariable};
use crate::dataset::summary::{Summary, VariableSummary, Wanted};
use crate::dataset::{Attributes, Header, find};
use crate::failure::{Failure, FailureKind};
use crate::formats::OpenFile;
use crate::tiles::Grid;

/// Extremes are found in blocks of this many values, so that a file of any size takes little memory.
const BLOCK_VALUES: usize = 4 << 20;

/// A file that has been described, and the `read` options that apply to it.
pub struct Glance<'a, 'b> {
    pub file: &'a mut OpenFile<'b>,
    pub description: &'a Description,
    pub selector: &'a Selector,
}

impl Glance<'_, '_> {
    /// The summary of the file called `name`, to which the recipe has `added` attributes.
    pub fn summary(&mut self, wanted: &Wanted, name: &str, added: &Attributes) -> Result<Summary, Failure> {
        let renames = &self.selector.shaping.rename;
        let mut attributes = self.description.attributes.clone();
        cf::rename_references(&mut attributes, renames);
        add_recipe_attributes(&mut attributes, added, name, &mut Vec::new());

        let find_kept = |(name, with_extremes)| {
            let mut stored = self.description.variables.iter();
            Some((stored.position(|variable| self.selector.name_of(&variable.name) == Some(name))?, with_extremes))
        };
        let found: Vec<(usize, bool)> = wanted.iter().filter_map(find_kept).collect();
        let mut plans = self.plan(found.iter().map(|(index, _)| *index).collect());
        let mut variables = Vec::new();
        for (index, with_extremes) in found {
            let planned = plans.get_mut(&index).expect("just planned");
            let extremes = with_extremes.then(|| self.extremes(index, planned)).transpose()?;
            self.selector.rename_variable(planned);
            let mut attributes = std::mem::take(&mut planned.attributes);
            drop_repeats(&mut attributes, "", &mut Vec::new());
            let renamed = |(name, size): &(String, u64)| (renames.get(name).unwrap_or(name).clone(), *size);
            let (dimensions, shape) = planned.dimensions.iter().map(renamed).unzip();
            let header = Arc::new(Header { name: planned.name.clone(), dimensions, attributes });
            variables.push(VariableSummary { header, shape, extremes });
        }
        Ok(Summary { attributes, variables })
    }

    /// The first value of each of these variables, if it has one. It need not be a variable that is stored.
    pub fn first_values(&mut self, names: &[String]) -> Result<Vec<Option<ArrayRef>>, Failure> {
        let stored = &self.description.variables;
        let index_of = |name: &String| {
            let new_name = |variable: &StoredVariable| self.selector.shaping.rename.get(&variable.name);
            stored
                .iter()
                .position(|variable| new_name(variable) == Some(name))
                .or_else(|| stored.iter().position(|variable| variable.name == *name))
        };
        let indices: Vec<Option<usize>> = names.iter().map(index_of).collect();
        let plans = self.plan(indices.iter().flatten().copied().collect());
        let first_value = |index: Option<usize>| {
            let Some(index) = index.filter(|index| plans[index].dimensions.iter().all(|(_, size)| *size > 0)) else {
                return Ok(None);
            };
            let rank = plans[&index].dimensions.len();
            self.read(index, &plans[&index], &vec![0; rank], &vec![1; rank]).map(Some)
        };
        indices.into_iter().map(first_value).collect()
    }

    /// Plans the variables at these indices. Copying the others' attributes would take as long as reading a small file.
    fn plan(&self, indices: BTreeSet<usize>) -> BTreeMap<usize, Planned> {
        if indices.is_empty() {
            return BTreeMap::new();
        }
        let copy = |(index, variable): (usize, &StoredVariable)| {
            let has_bounds = ["bounds", "climatology"].iter().any(|name| find(&variable.attributes, name).is_some());
            if indices.contains(&index) || has_bounds {
                return variable.clone();
            }
            let (name, dimensions) = (variable.name.clone(), variable.dimensions.clone());
            StoredVariable { name, dimensions, attributes: Vec::new(), attribute_types: Vec::new(), ..*variable }
        };
        let variables = self.description.variables.iter().map(Arc::as_ref).enumerate().map(copy).collect();
        let options = &self.selector.shaping.decode;
        let planned = cf::plan_chosen(variables, options, |at| indices.contains(&at), &mut Vec::new());
        indices.into_iter().zip(planned).collect()
    }

    fn extremes(&mut self, index: usize, planned: &Planned) -> Result<ArrayRef, Failure> {
        let unsupported = |error| Failure::new(FailureKind::Unsupported, format!("{}: {error}", planned.name));
        let shape: Vec<usize> = planned.dimensions.iter().map(|(_, size)| *size as usize).collect();
        let mut extremes = Extremes::default();
        if shape.iter().fold(1, |all: usize, size| all.saturating_mul(*size)) <= BLOCK_VALUES {
            extremes.add(&self.read(index, planned, &vec![0; shape.len()], &shape)?).map_err(unsupported)?;
        } else {
            for (start, size) in (Grid { tile: vec![1; shape.len()], shape }).blocks(BLOCK_VALUES).boxes() {
                extremes.add(&self.read(index, planned, &start, &size)?).map_err(unsupported)?;
            }
        }
        extremes.finish().map_err(unsupported)
    }

    /// The decoded values in a box.
    fn read(&mut self, index: usize, planned: &Planned, start: &[usize], size: &[usize]) -> Result<ArrayRef, Failure> {
        let values: usize = size.iter().product();
        let limit = self.selector.shaping.max_dataset_size;
        if (values as u64).saturating_mul(planned.characters().unwrap_or(1)) > limit.max(BLOCK_VALUES as u64) {
            let message = format!("the text of {} is larger than `read.max_dataset_size`", planned.name);
            return Err(Failure::new(FailureKind::TooLarge, message));
        }
        let start: Vec<u64> = start.iter().map(|&at| at as u64).chain(planned.characters().map(|_| 0)).collect();
        let count: Vec<u64> = size.iter().map(|&size| size as u64).chain(planned.characters()).collect();
        let _memory_limit = self.file.has_strings(index).then(|| MemoryLimit::for_text(limit));
        let stored = self.file.read(index, Slab { start: &start, count: &count });
        let stored = stored.map_err(|failure| unreadable_variable(&planned.name, failure))?;
        planned.decoder.decode(&planned.name, stored, values, &mut Vec::new())
    }
}
