//! Notes the units of the variables that a query reads, to warn where datasets disagree and to label its answer.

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
const UNITS: &str = "units";
const LABELS: [&str; 3] = [UNITS, "calendar", "long_name"];

/// Whether an answer goes to a format that has attributes for its columns. Finding them takes more reading.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Labels {
    #[default]
    Unwanted,
    Wanted,
}

/// The values that an attribute has been seen with, each with a row that has it.
type Seen = BTreeMap<String, Portion>;

/// What has been seen, by the names of the variable and the attribute.
#[derive(Default)]
pub struct Units {
    seen: Mutex<BTreeMap<(String, String), Seen>>,
    pub labels: Labels,
}

impl Units {
    pub fn new(labels: Labels) -> Self {
        Self { labels, ..Self::default() }
    }

    /// What an outline must have for [`Self::note`].
    pub fn leaves(&self, variable: &Variable) -> Vec<Leaf> {
        let names = if self.labels == Labels::Wanted { &LABELS[..] } else { &LABELS[..1] };
        let attributes = variable.columns.iter().flat_map(Leaf::attributes_of);
        attributes.filter(|leaf| names.contains(&leaf.name.as_str()) && leaf.kind == DataType::Utf8).collect()
    }

    /// The attributes of a variable on which the datasets so far agree.
    pub fn labels_of(&self, variable: &str) -> Vec<(&'static str, String)> {
        let all = self.seen.lock().expect("not poisoned");
        let seen = |name: &str| all.get(&(variable.into(), name.into()));
        // Without their calendar, the units of a time would give other dates.
        let are_calendars_mixed = seen("calendar").is_some_and(|seen| seen.len() > 1);
        let agreed =
            |name: &'static str| Some((name, seen(name).filter(|seen| seen.len() == 1)?.keys().next()?.clone()));
        LABELS.into_iter().filter(|name| *name != UNITS || !are_calendars_mixed).filter_map(agreed).collect()
    }

    /// Takes note of a variable's units in these rows of a portion.
    pub fn note(
        &self,
        variable: &Variable,
        portion: &Portion,
        outline: &Outline,
        rows: impl Iterator<Item = usize> + Clone,
    ) -> Result<()> {
        for leaf in self.leaves(variable) {
            let units = outline.leaf(&leaf)?;
            let units = units.as_string::<i32>();
            let mut previous = "";
            for row in rows.clone().filter(|&row| units.is_valid(row)) {
                let text = units.value(row);
                if std::mem::replace(&mut previous, text) != text && !text.trim().is_empty() {
                    let mut all = self.seen.lock().expect("not poisoned");
                    let seen = all.entry((variable.name.clone(), leaf.name.clone())).or_default();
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
        let all = self.seen.lock().expect("not poisoned").clone();
        let mut warnings = Vec::new();
        for ((name, _), seen) in all.iter().filter(|((_, attribute), seen)| attribute == UNITS && seen.len() > 1) {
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
