//! The units that a table's variables have, in each spelling.

use std::ops::ControlFlow;

use arrow::array::AsArray;

use super::leaves::Leaf;
use super::portion::Portion;
use super::scan::{Query, Scan};
use super::snapshot::Snapshot;
use crate::error::Result;

const PORTION_ROWS: usize = 8192;

/// Units that a variable has in some row.
pub struct Spelling<'a> {
    pub variable: &'a str,
    pub units: &'a str,
    portion: &'a Portion,
    row: usize,
}

impl Spelling<'_> {
    /// The key of that row.
    pub fn key(&self) -> Result<String> {
        self.portion.label(self.row)
    }
}

impl Snapshot {
    /// Hands over the units of these variables, newest rows first, until `each` has seen enough. A spelling may come
    /// more than once.
    pub fn for_each_spelling(
        &self,
        variables: &[&str],
        mut each: impl FnMut(Spelling) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut leaves: Vec<(&str, Leaf)> = Vec::new();
        for &variable in variables {
            let attributes = self.layout.columns.called(variable).flat_map(Leaf::attributes_of);
            leaves.extend(attributes.filter(|leaf| leaf.name == "units").map(|leaf| (variable, leaf)));
        }
        if leaves.is_empty() {
            return Ok(());
        }
        for portion in Scan::new(self, &Query::default())?.portions(PORTION_ROWS)?.iter().rev() {
            let outline = portion.outline([], leaves.iter().map(|(_, leaf)| leaf))?;
            for (variable, leaf) in &leaves {
                let values = outline.leaf(leaf)?;
                let mut previous = None;
                for (row, units) in values.as_string_opt::<i32>().into_iter().flatten().enumerate() {
                    let Some(units) = units.filter(|units| previous.replace(*units) != Some(units)) else { continue };
                    if each(Spelling { variable, units, portion, row })?.is_break() {
                        return Ok(());
                    }
                }
            }
        }
        Ok(())
    }
}
