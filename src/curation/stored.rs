//! Gives a stored dataset new fixes, where that has the same result as reading its file again.

use std::sync::Arc;

use ndkeep_decode::dataset::summary::Summary;
use ndkeep_decode::dataset::{Attribute, Dataset, Variable, editing, find, split_offsets};
use ndkeep_decode::encoding::{Rewriter, Structure, VariableEntry};
use ndkeep_decode::extract::shaping::Shaping;
use ndkeep_decode::failure::{Failure, FailureKind};
use ndkeep_decode::warning::Warning;

use super::assignment::Operand;
use super::expectation::Judge;
use super::facts::{Facts, SourceFacts};
use super::script::{Originals, ReadyFix, Script};
use super::{Curation, Due};
use crate::error::Result;
use crate::table::{AppliedFix, cast};

/// A step's fixes and expectations, ready for many stored datasets.
pub struct StoredFixer<'a> {
    curation: &'a Curation,
    shaping: &'a Shaping,
    fixes: Vec<ReadyFix>,
    judge: Judge,
    rewriter: Rewriter,
    /// The structure of the latest row, which the next one mostly shares.
    structure: Option<(Box<[u8]>, Arc<Structure>)>,
    /// Of the fixed rows of the current dataset.
    summary: Summary,
}

fn needs_file(cause: &str) -> Failure {
    Failure::new(FailureKind::FixFailed, cause)
}

impl<'a> StoredFixer<'a> {
    /// Parses the expressions.
    pub fn new(curation: &'a Curation, shaping: &'a Shaping) -> Result<Self> {
        let fixes = curation.fixes.iter().map(|fix| ReadyFix::new(&fix.terms)).collect::<Result<_>>()?;
        let (rewriter, structure, summary) = Default::default();
        Ok(Self { curation, shaping, fixes, judge: Judge::new(&curation.expectations)?, rewriter, structure, summary })
    }

    /// The positions of the fixes that a dataset still lacks, if they can follow those that it has.
    pub fn missing_fixes(&self, applied: &[AppliedFix], due: &Due) -> Result<Vec<usize>, Failure> {
        if due.is_in_doubt {
            return Err(needs_file("only the file can tell whether a fix's `when` is true"));
        }
        let fixes = &self.curation.fixes;
        let mut missing = due.matched.clone();
        let mut order = Vec::new();
        for old in applied {
            let Some(at) = missing.iter().position(|&position| fixes[position].record.action == old.action) else {
                return Err(needs_file(&format!("only the file can take back the fix {}", old.name)));
            };
            order.push(missing.remove(at));
        }
        if let Some(&position) = missing.iter().find(|&&position| fixes[position].terms.changes_reading()) {
            return Err(needs_file(&format!("the fix {} changes how the file is read", fixes[position].terms.name)));
        }
        order.extend(&missing);
        for (turn, &first) in order.iter().enumerate() {
            let clashes = |&&then: &&usize| then < first && !fixes[first].commutes_with(&fixes[then]);
            if let Some(&earlier) = order[turn..].iter().find(clashes) {
                let [earlier, later] = [earlier, first].map(|position| &fixes[position].terms.name);
                return Err(needs_file(&format!("the fix {earlier} must come before {later}, which it has already")));
            }
        }
        Ok(missing)
    }

    /// Applies the `missing` fixes to one row of a dataset that takes `rows` of them.
    pub fn fix_row(
        &mut self,
        row: &mut Dataset,
        rows: usize,
        missing: &[usize],
        source: SourceFacts,
    ) -> Result<(), Failure> {
        let structure = self.structure_of(row)?;
        let summary = Summary { attributes: row.attributes.clone(), variables: Vec::new() };
        let names = row.variables.iter().map(|variable| Some(variable.name())).collect();
        let facts = Facts { source, summary: &summary };
        let script = Script::new(names, &self.fixes, missing, facts, self.shaping.max_dataset_size);

        let entry_of = |variable: &Variable| structure.variables.iter().find(|entry| entry.name == variable.name());
        let split = split_offsets(&row.attributes).map(|(name, _)| name.into()).filter(|_| rows > 1).collect();
        let mut originals = InTable { entries: row.variables.iter().map(entry_of).collect(), split };
        for edit in script.edits_of_originals() {
            let variable = &mut row.variables[edit.slot];
            if edit.name == "units" && may_have_been_times(variable, originals.entries[edit.slot]) {
                return Err(needs_file(&format!("other units change how {} is read", variable.name())));
            }
            editing::edit(&mut Arc::make_mut(&mut variable.header).attributes, &edit.name, edit.value.as_ref());
        }
        for (name, value) in missing.iter().flat_map(|&position| &self.fixes[position].terms.global_attributes) {
            editing::edit(&mut row.attributes, name, value.as_ref());
        }
        script.run(row, &mut self.fixes, &mut originals, &mut self.rewriter, &mut Vec::new())?;
        Ok(self.summary.add_row(row, &self.judge.wanted)?)
    }

    /// Forgets the rows so far. It comes before the first row of each dataset.
    pub fn begin(&mut self) {
        self.summary = Summary::default();
    }

    /// Holds the dataset against the expectations, once all its rows are fixed.
    pub fn finish(&mut self, source: SourceFacts) -> Result<Vec<Warning>, Failure> {
        let warnings = self.judge.judge(Facts { source, summary: &self.summary })?;
        self.shaping.refuse_if_strict(&warnings).map(|()| warnings)
    }

    fn structure_of(&mut self, row: &Dataset) -> Result<Arc<Structure>, Failure> {
        let record = row.encoding.as_ref().ok_or_else(|| needs_file("its row does not record the file's types"))?;
        if self.structure.as_ref().is_none_or(|(compressed, _)| **compressed != *record.structure) {
            self.structure = Some((record.structure[..].into(), Structure::inflate(&record.structure)?.into()));
        }
        Ok(self.structure.as_ref().expect("just set").1.clone())
    }
}

fn may_have_been_times(variable: &Variable, entry: Option<&VariableEntry>) -> bool {
    let units = find(&variable.header.attributes, "units").and_then(Attribute::as_text);
    entry.is_none_or(|entry| entry.decoded_type().is_temporal()) || units.is_some_and(ndkeep_decode::cf::may_count_time)
}

/// The variables of a stored row. Their slots are their positions in it.
struct InTable<'a> {
    entries: Vec<Option<&'a VariableEntry>>,
    split: Vec<String>,
}

impl Originals for InTable<'_> {
    /// In the type that the file gave, since a wider column would round the results in another way.
    fn read(&mut self, slot: usize, row: &Dataset) -> Result<Variable, Failure> {
        let variable = &row.variables[slot];
        let entry = self.entries[slot].ok_or_else(|| needs_file("its row does not record the file's types"))?;
        let values = cast(&variable.values.whole()?, &entry.decoded_type());
        Ok(Variable { values: values.map_err(|error| needs_file(&error.message))?.into(), ..variable.clone() })
    }

    fn can_store(&self, slot: usize, new: &Operand) -> bool {
        let codec = self.entries[slot].and_then(|entry| entry.codec.as_ref());
        codec.is_none_or(|codec| codec.holds_any(new.values.data_type()))
    }

    fn split_dimensions(&self) -> Vec<String> {
        self.split.clone()
    }
}
