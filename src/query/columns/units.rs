//! Notices when the datasets that a query reads disagree on a variable's units.

use std::collections::BTreeMap;
use std::sync::Mutex;

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType;
use ndkeep_decode::warning::{Warning, WarningKind};

use super::Variable;
use crate::error::Result;
use crate::table::{Leaf, Outline, Portion};

/// Times in a model calendar may have other units in every file.
const MOST_NAMED: usize = 4;

/// The units that each variable has been seen in, each with a row that has them.
#[derive(Default)]
pub struct Units(Mutex<BTreeMap<String, BTreeMap<String, Portion>>>);

impl Units {
    /// What an outline must have for [`Self::note`].
    pub fn leaves(variable: &Variable) -> Vec<Leaf> {
        let attributes = variable.columns.iter().flat_map(Leaf::attributes_of);
        attributes.filter(|leaf| leaf.name == "units" && leaf.kind == DataType::Utf8).collect()
    }

    /// Takes note of a variable's units in these rows of a portion.
    pub fn note(
        &self,
        variable: &Variable,
        portion: &Portion,
        outline: &Outline,
        rows: impl Iterator<Item = usize> + Clone,
    ) -> Result<()> {
        for leaf in Self::leaves(variable) {
            let units = outline.leaf(&leaf)?;
            let units = units.as_string::<i32>();
            let mut previous = "";
            for row in rows.clone().filter(|&row| units.is_valid(row)) {
                let text = units.value(row);
                if std::mem::replace(&mut previous, text) != text && !text.trim().is_empty() {
                    let mut all = self.0.lock().expect("not poisoned");
                    let seen = all.entry(variable.name.clone()).or_default();
                    if seen.len() <= MOST_NAMED {
                        seen.entry(text.trim().into()).or_insert_with(|| portion.part([row]));
                    }
                }
            }
        }
        Ok(())
    }

    /// One for each variable that has been seen in several units.
    pub fn warnings(&self) -> Result<Vec<Warning>> {
        let all = self.0.lock().expect("not poisoned").clone();
        let mut warnings = Vec::new();
        for (name, seen) in all.iter().filter(|(_, seen)| seen.len() > 1) {
            let example = |(units, row): (&String, &Portion)| Ok(format!("'{units}' in {}", row.label(0)?));
            let mut examples = seen.iter().take(MOST_NAMED).map(example).collect::<Result<Vec<_>>>()?;
            examples.extend((seen.len() > MOST_NAMED).then(|| "and others".into()));
            let message = format!(
                "the datasets disagree on the units of {name}: {}; nothing is converted, and `datasets` has each \
                 file's {name}.attrs.units",
                examples.join(", ")
            );
            warnings.push(Warning::new(WarningKind::MixedUnits, message));
        }
        Ok(warnings)
    }
}
