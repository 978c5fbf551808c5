//! Works out which variables the fixes of one file mean, and then gives each of its rows their new values.
//!
//! A variable is known by its slot, since its name may change from fix to fix. The file's own come first.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use ndkeep_decode::dataset::{Attribute, Dataset, Variable, editing, start_along};
use ndkeep_decode::encoding::{Change, Rewriter};
use ndkeep_decode::extract::shaping::Renaming;
use ndkeep_decode::failure::{Failure, FailureKind};
use ndkeep_decode::warning::{Warning, WarningKind};
use rustc_hash::FxHashMap;

use super::assignment::{Assignment, Bound, Operand};
use super::facts::{Facts, attribute_value};
use super::fix::{Expressions, Terms};
use crate::error::Error;
use crate::query::expression::{Expression, Name};

/// A fix that is ready for many files.
pub struct ReadyFix {
    pub terms: Terms,
    pub expressions: Expressions,
    pub renaming: Option<Renaming>,
}

impl ReadyFix {
    pub fn new(terms: &Terms) -> Result<Self, Error> {
        Ok(Self { expressions: terms.parse()?, renaming: terms.renaming(), terms: terms.clone() })
    }
}

/// The failure of a file that a fix cannot be applied to. `part` is the key or the variable at fault.
pub fn fix_failure(fix: &str, part: &str, error: Error) -> Failure {
    let failure = Failure::new(FailureKind::FixFailed, format!("the fix {fix} fails on {part}: {error}"));
    Failure { hint: error.hint.unwrap_or(failure.hint), ..failure }
}

/// The variables of a row before its fixes: in a file, or in the table.
pub trait Originals {
    /// The values of the variable in one of the file's own slots.
    fn read(&mut self, slot: usize, row: &Dataset) -> Result<Variable, Failure>;
    /// Whether the way in which the file stored that variable holds these values too.
    fn can_store(&self, slot: usize, new: &Operand) -> bool;
    /// The dimensions along which the file takes several rows.
    fn split_dimensions(&self) -> Vec<String>;
}

/// Where the values of one name come from.
enum Input {
    Slot(usize),
    Constant(Operand),
    /// No variable has the name, so it is the index along the first of these dimensions that there is.
    Index(Vec<String>),
}

/// The `set` of one fix.
struct Stage {
    /// Its position among the step's fixes.
    fix: usize,
    where_inputs: Vec<Input>,
    /// Each a position in `set`, the slot that it writes, and its inputs.
    targets: Vec<(usize, usize, Vec<Input>)>,
}

/// An attribute to set or remove.
pub struct Edit {
    pub slot: usize,
    pub name: String,
    pub value: Option<Attribute>,
}

/// What the fixes of one file do.
#[derive(Default)]
pub struct Script {
    /// How many slots are the file's own.
    originals: usize,
    stages: Vec<Stage>,
    edits: Vec<Edit>,
    /// The slots that get values and are not dropped, with their names after the last fix.
    results: Vec<(usize, String)>,
    most_values: usize,
}

fn slot_of(names: &[Option<&str>], name: &str) -> Option<usize> {
    names.iter().position(|known| *known == Some(name))
}

impl Script {
    /// `names` has what each variable of the file is called before the fixes at the positions `matched`.
    pub fn new<'a>(
        mut names: Vec<Option<&'a str>>,
        fixes: &'a [ReadyFix],
        matched: &[usize],
        facts: Facts,
        max_row_bytes: u64,
    ) -> Self {
        let most_values = (max_row_bytes / 8).min(i32::MAX as u64) as usize;
        let mut script = Self { originals: names.len(), most_values, ..Self::default() };
        for (turn, &position) in matched.iter().enumerate() {
            let ReadyFix { terms, expressions, renaming } = &fixes[position];
            let before = names.clone();
            if let Some(renaming) = renaming {
                names.iter_mut().for_each(|name| *name = name.and_then(|name| renaming.of_variable(name)));
            }
            // Within a fix, a variable may go by its old name or its new one.
            let renamed = names.clone();
            let source = |name: &str| slot_of(&before, name).or_else(|| slot_of(&renamed, name));
            let target = |names: &[Option<&str>], name: &str| {
                slot_of(names, name).or_else(|| slot_of(&before, name).filter(|&slot| names[slot].is_some()))
            };
            let input = |name: &Name| match name {
                Name::Variable(name, _) => {
                    source(name).map_or_else(|| index(name, fixes, &matched[turn..]), Input::Slot)
                }
                _ => Input::Constant(constant(name, fixes, &matched[..turn], facts)),
            };
            let inputs = |expression: &Expression| expression.names.iter().map(input).collect::<Vec<_>>();

            let mut targets = Vec::new();
            for (entry, ((name, _), expression)) in terms.set.iter().zip(&expressions.set).enumerate() {
                let slot = target(&names, name).unwrap_or_else(|| {
                    names.push(Some(name));
                    names.len() - 1
                });
                targets.push((entry, slot, inputs(expression)));
            }
            if !targets.is_empty() {
                let where_inputs = expressions.only_where.as_ref().map(inputs).unwrap_or_default();
                script.stages.push(Stage { fix: position, where_inputs, targets });
            }
            for (variable, name, value) in &terms.attributes {
                let edit = |slot| Edit { slot, name: name.clone(), value: value.clone() };
                script.edits.extend(target(&names, variable).map(edit));
            }
        }
        let written: IndexSet<usize> = script.stages.iter().flat_map(|stage| &stage.targets).map(|at| at.1).collect();
        script.results = written.into_iter().filter_map(|slot| Some((slot, names[slot]?.into()))).collect();
        script
    }

    /// The edits of the file's own variables, in order. They are the caller's to make.
    pub fn edits_of_originals(&self) -> impl Iterator<Item = &Edit> {
        self.edits.iter().filter(|edit| edit.slot < self.originals)
    }

    /// The file's own slots that get new values.
    pub fn rewritten(&self) -> Vec<usize> {
        self.results.iter().map(|(slot, _)| *slot).filter(|&slot| slot < self.originals).collect()
    }

    /// Gives a row its new values and variables. Its variables have their last names already.
    pub fn run(
        &self,
        row: &mut Dataset,
        fixes: &mut [ReadyFix],
        originals: &mut dyn Originals,
        rewriter: &mut Rewriter,
        warnings: &mut Vec<Warning>,
    ) -> Result<(), Failure> {
        if self.stages.is_empty() {
            return Ok(());
        }
        let mut slots = Slots { row, originals, count: self.originals, values: FxHashMap::default() };
        for stage in &self.stages {
            let results = self.compute(stage, &mut fixes[stage.fix], &mut slots, warnings)?;
            slots.values.extend(results);
        }
        let mut values = slots.values;

        let mut changes = Vec::new();
        for (slot, name) in &self.results {
            let Some(new) = values.remove(slot) else { continue };
            let keeps_codec = *slot < self.originals && originals.can_store(*slot, &new);
            changes.push(Change { name: name.clone(), values: new.values.clone(), keeps_codec });
            match row.variables.iter_mut().find(|variable| variable.name() == name) {
                Some(variable) if *slot < self.originals => variable.values = new.values.into(),
                Some(_) => {
                    let message = format!("after its fixes, two of its variables would be called {name}");
                    return Err(Failure::new(FailureKind::FixFailed, message).hint("correct `rename`, or `drop` one"));
                }
                None => row.variables.push(self.new_variable(*slot, name, new)),
            }
        }
        row.encoding = row.encoding.as_ref().map(|record| rewriter.rewrite(record, &changes)).transpose()?;
        Ok(())
    }

    /// All entries of one `set` see the values from before it, so this changes no slot.
    fn compute(
        &self,
        stage: &Stage,
        fix: &mut ReadyFix,
        slots: &mut Slots,
        warnings: &mut Vec<Warning>,
    ) -> Result<IndexMap<usize, Operand>, Failure> {
        let ReadyFix { terms, expressions, .. } = fix;
        let split_dimensions = slots.originals.split_dimensions();
        let where_operands = slots.operands(&stage.where_inputs)?;
        let mut results = IndexMap::new();
        for (entry, slot, inputs) in &stage.targets {
            let old = slots.get(*slot)?;
            let operands = slots.operands(inputs)?;
            let only_where =
                expressions.only_where.as_mut().map(|expression| Bound { expression, operands: &where_operands });
            if let Some(name) = only_where.as_ref().filter(|_| old.is_some()).and_then(Bound::lacking_name) {
                let message = format!("`where` of the fix {} names {name}, which the file lacks", terms.name);
                let warning = Warning::new(WarningKind::FixLacksName, message);
                warnings.extend((!warnings.contains(&warning)).then_some(warning));
            }
            let assignment = Assignment {
                old: old.as_ref(),
                value: Bound { expression: &mut expressions.set[*entry], operands: &operands },
                only_where,
                split_dimensions: &split_dimensions,
                most_values: self.most_values,
            };
            let new = assignment.compute().map_err(|error| fix_failure(&terms.name, &terms.set[*entry].0, error))?;
            results.extend(new.map(|new| (*slot, new)));
        }
        Ok(results)
    }

    fn new_variable(&self, slot: usize, name: &str, values: Operand) -> Variable {
        let mut variable = values.into_variable(name);
        for edit in self.edits.iter().filter(|edit| edit.slot == slot) {
            editing::edit(&mut Arc::make_mut(&mut variable.header).attributes, &edit.name, edit.value.as_ref());
        }
        variable
    }
}

/// A row has the dimensions' last names, which the `later` fixes may give.
fn index(name: &str, fixes: &[ReadyFix], later: &[usize]) -> Input {
    let renamings = || later.iter().filter_map(|&position| fixes[position].renaming.as_ref());
    let last_name = |name| renamings().fold(name, |name, renaming| renaming.of_dimension(name)).into();
    Input::Index([Some(name), name.strip_suffix("_index")].into_iter().flatten().map(last_name).collect())
}

/// An attribute or a source detail, as the `earlier` fixes have left it.
fn constant(name: &Name, fixes: &[ReadyFix], earlier: &[usize], facts: Facts) -> Operand {
    let mut edits = earlier.iter().rev().flat_map(|&position| &fixes[position].terms.global_attributes);
    Operand::constant(match edits.find(|(edited, _)| matches!(name, Name::Global(own) if own == edited)) {
        Some((_, value)) => attribute_value(value.as_ref()),
        None => facts.value(name),
    })
}

/// The values of one row as the fixes go on. The file's own are read when they are first needed.
struct Slots<'a> {
    row: &'a Dataset,
    originals: &'a mut dyn Originals,
    count: usize,
    values: FxHashMap<usize, Operand>,
}

impl Slots<'_> {
    fn get(&mut self, slot: usize) -> Result<Option<Operand>, Failure> {
        if slot < self.count && !self.values.contains_key(&slot) {
            let operand = Operand::of(&self.originals.read(slot, self.row)?);
            self.values.insert(slot, operand.map_err(|error| Failure::new(FailureKind::Corrupt, error))?);
        }
        Ok(self.values.get(&slot).cloned())
    }

    fn operands(&mut self, inputs: &[Input]) -> Result<Vec<Operand>, Failure> {
        let operand = |input: &Input| match input {
            Input::Slot(slot) => Ok(self.get(*slot)?.unwrap_or_else(Operand::lacking)),
            Input::Constant(value) => Ok(value.clone()),
            Input::Index(names) => Ok(names.iter().find_map(|name| self.index(name)).unwrap_or_else(Operand::lacking)),
        };
        inputs.iter().map(operand).collect()
    }

    fn index(&self, dimension: &str) -> Option<Operand> {
        let mut sizes = self.row.variables.iter().flat_map(|each| each.header.dimensions.iter().zip(&each.shape));
        let (_, &size) = sizes.find(|(name, _)| *name == dimension)?;
        let start = start_along(&self.row.attributes, dimension);
        Some(Operand::index(dimension, start..start + u64::from(size)))
    }
}
