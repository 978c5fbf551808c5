//! What a condition on a whole file can ask: its attributes, and each variable's shape and extremes.

use std::io::{Error, Result};
use std::sync::Arc;

use arrow::array::ArrayRef;

use super::bounds::Extremes;
use super::{Attributes, Dataset, Header, start_along};

/// The variables that a summary is to have.
#[derive(Clone, Default)]
pub struct Wanted(Vec<WantedVariable>);

#[derive(Clone)]
struct WantedVariable {
    name: String,
    with_extremes: bool,
}

impl Wanted {
    /// Asks for a variable. Only its extremes take any reading of values.
    pub fn add(&mut self, name: &str, with_extremes: bool) {
        match self.0.iter_mut().find(|known| known.name == name) {
            Some(known) => known.with_extremes |= with_extremes,
            None => self.0.push(WantedVariable { name: name.into(), with_extremes }),
        }
    }

    /// Each name, and whether its extremes are wanted.
    pub fn iter(&self) -> impl Iterator<Item = (&str, bool)> {
        self.0.iter().map(|wanted| (wanted.name.as_str(), wanted.with_extremes))
    }
}

/// A whole file, however many rows it takes.
#[derive(Default)]
pub struct Summary {
    pub attributes: Attributes,
    /// Those that were wanted, and that the file has.
    pub variables: Vec<VariableSummary>,
}

/// One variable of a whole file.
pub struct VariableSummary {
    pub header: Arc<Header>,
    pub shape: Vec<u64>,
    /// The least and the greatest value, if they were wanted.
    pub extremes: Option<ArrayRef>,
}

impl Summary {
    /// The variable with this name.
    pub fn variable(&self, name: &str) -> Option<&VariableSummary> {
        self.variables.iter().find(|variable| variable.header.name == name)
    }

    /// Takes in one of the file's rows.
    pub fn add_row(&mut self, row: &Dataset, wanted: &Wanted) -> Result<()> {
        if self.attributes.is_empty() {
            self.attributes.clone_from(&row.attributes);
        }
        for (name, with_extremes) in wanted.iter() {
            let Some(variable) = row.variable(name) else { continue };
            let position = self.variables.iter().position(|known| known.header.name == name).unwrap_or_else(|| {
                let shape = vec![0; variable.shape.len()];
                self.variables.push(VariableSummary { header: variable.header.clone(), shape, extremes: None });
                self.variables.len() - 1
            });
            let summary = &mut self.variables[position];
            for (axis, dimension) in variable.header.dimensions.iter().enumerate() {
                let end = start_along(&row.attributes, dimension) + u64::from(variable.shape[axis]);
                summary.shape[axis] = summary.shape[axis].max(end);
            }
            if with_extremes {
                let mut extremes = Extremes::default();
                for values in summary.extremes.iter().chain([&variable.values.with_same_bounds()?]) {
                    extremes.add(values).map_err(Error::other)?;
                }
                summary.extremes = Some(extremes.finish().map_err(Error::other)?);
            }
        }
        Ok(())
    }
}
