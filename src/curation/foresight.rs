//! Finds the stored datasets whose fixes are not the recipe's, without opening a file.
//!
//! A row records the conditions that its file has met. For any other, the table has the same values as the file,
//! unless a fix has changed them or their column has another type. Only the file can tell then.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp;
use arrow::datatypes::DataType;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::{Curation, Fix};
use crate::error::{ErrorKind, Result};
use crate::query::expression::{Expression, Name, Part, StoredValues, for_each_stored};
use crate::table::{AppliedFix, Fixed, Snapshot, Source, cast};

/// How the fixes of one stored dataset are out of date.
#[derive(Clone)]
pub struct Due {
    /// The positions of the fixes that its file surely meets.
    pub matched: Vec<usize>,
    /// Whether it may meet others too.
    pub is_in_doubt: bool,
    /// Those that its next row must note if the file turns out not to meet them, or they would be due again.
    pub to_note: Vec<usize>,
    /// Whether it has the right values, and only a name or a `why` is old.
    pub is_only_reworded: bool,
}

/// Whether a file meets a fix's `when`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Answer {
    Yes,
    No,
    /// No, by the row's own note.
    NotedNo,
    OnlyFileTells,
    TableTells,
}

/// Those of these datasets that need work, by key.
pub fn find_due<'a>(
    curation: &Curation,
    snapshot: &Snapshot,
    sources: impl Iterator<Item = (&'a str, &'a Source)>,
) -> Result<FxHashMap<&'a str, Due>> {
    let fixes = &curation.fixes[..];
    // Most rows share their record, and so their answers.
    let mut by_record: FxHashMap<Option<*const Fixed>, Vec<Answer>> = FxHashMap::default();
    let mut datasets: FxHashMap<&str, (&Source, Vec<Answer>)> = FxHashMap::default();
    for (key, source) in sources.filter(|(_, source)| !fixes.is_empty() || source.fixed.is_some()) {
        let recorded = || fixes.iter().map(|fix| recorded_answer(fix, source.fixed.as_deref())).collect();
        let answers = by_record.entry(source.fixed.as_ref().map(Arc::as_ptr)).or_insert_with(recorded);
        datasets.insert(key, (source, answers.clone()));
    }

    let is_open = |&position: &usize| by_record.values().any(|answers| answers[position] == Answer::TableTells);
    let open: Vec<usize> = (0..fixes.len()).filter(is_open).collect();
    if !open.is_empty() {
        match ask_table(snapshot, fixes, &open, &mut datasets) {
            // A variable whose types have nothing in common has no extremes in SQL. Its files still tell.
            Err(error) if error.kind == ErrorKind::Usage => {}
            asked => asked?,
        }
    }
    let due = |(key, (source, answers)): (&'a str, (&Source, Vec<Answer>))| Some((key, due(fixes, source, &answers)?));
    Ok(datasets.into_iter().filter_map(due).collect())
}

fn recorded_answer(fix: &Fix, fixed: Option<&Fixed>) -> Answer {
    let condition = &fix.record.condition;
    match fixed {
        _ if fix.terms.when.is_none() => Answer::Yes,
        Some(fixed) if fixed.applied.iter().any(|applied| applied.condition == *condition) => Answer::Yes,
        Some(fixed) if fixed.missed.contains(condition) => Answer::NotedNo,
        Some(fixed) if fix.is_hidden_by(&fixed.applied) => Answer::OnlyFileTells,
        _ => Answer::TableTells,
    }
}

fn due(fixes: &[Fix], source: &Source, answers: &[Answer]) -> Option<Due> {
    let positions = |wanted: fn(Answer) -> bool| (0..answers.len()).filter(move |&at| wanted(answers[at]));
    let matched = positions(|answer| answer == Answer::Yes);
    let is_in_doubt = answers.iter().any(|answer| matches!(answer, Answer::OnlyFileTells | Answer::TableTells));
    let agree = |same: fn(&AppliedFix, &AppliedFix) -> bool| {
        let (wanted, applied) = (matched.clone().map(|position| &fixes[position].record), source.applied_fixes());
        !is_in_doubt && wanted.clone().count() == applied.len() && wanted.zip(applied).all(|(new, old)| same(new, old))
    };
    let has_right_values = agree(|new, old| new.action == old.action);
    if has_right_values && agree(|new, old| (&new.name, &new.why) == (&old.name, &old.why)) {
        return None;
    }
    let to_note = positions(|answer| answer != Answer::No).collect();
    Some(Due { matched: matched.collect(), is_in_doubt, to_note, is_only_reworded: has_right_values })
}

/// Answers the conditions of the `open` fixes for all datasets, in one query.
fn ask_table(
    snapshot: &Snapshot,
    fixes: &[Fix],
    open: &[usize],
    datasets: &mut FxHashMap<&str, (&Source, Vec<Answer>)>,
) -> Result<()> {
    let names: IndexSet<&Name> = open.iter().flat_map(|&position| &fixes[position].asks).collect();
    let mut conditions = Vec::new();
    for &position in open {
        conditions.extend(fixes[position].terms.parse()?.when.map(|condition| (position, condition)));
    }
    for_each_stored(snapshot, &Vec::from_iter(names.iter().copied().cloned()), |keys, stored| {
        let mut results = Vec::new();
        for (position, condition) in &mut conditions {
            let own = |name: &Name| &stored[names.get_index_of(name).expect("all were asked for")];
            let inputs: Vec<&StoredValues> = condition.names.iter().map(own).collect();
            results.push((*position, judge(condition, &inputs, keys.len())));
        }
        for (row, key) in keys.iter().enumerate() {
            let Some((_, answers)) = key.and_then(|key| datasets.get_mut(key)) else { continue };
            for (position, result) in &results {
                if answers[*position] == Answer::TableTells && result.is_valid(row) {
                    answers[*position] = if result.value(row) { Answer::Yes } else { Answer::No };
                }
            }
        }
        Ok(())
    })
}

/// Whether each row meets a condition. It is null where the answer depends on the type that a value has in the file.
fn judge(condition: &mut Expression, stored: &[&StoredValues], rows: usize) -> BooleanArray {
    let inputs: Vec<ArrayRef> = stored.iter().map(|each| each.values.clone()).collect();
    let Some(met) = truths(condition, &inputs, rows) else { return BooleanArray::new_null(rows) };
    let mut is_sure = BooleanBuffer::new_set(rows);
    for (position, each) in stored.iter().enumerate() {
        for kind in narrower_types(&condition.names[position], each) {
            let Some((narrow, is_possible)) = narrowed(&each.values, kind) else { continue };
            let mut other_inputs = inputs.clone();
            other_inputs[position] = narrow;
            if let Some(other) = truths(condition, &other_inputs, rows) {
                is_sure = &is_sure & &!&(&is_possible & &(&met ^ &other));
            }
        }
    }
    BooleanArray::new(met, Some(is_sure.into()))
}

/// Where a condition is true, unless it cannot be evaluated.
fn truths(condition: &mut Expression, inputs: &[ArrayRef], rows: usize) -> Option<BooleanBuffer> {
    condition.test(inputs, rows).ok().map(|result| where_true(&result))
}

fn where_true(result: &BooleanArray) -> BooleanBuffer {
    result.nulls().map_or_else(|| result.values().clone(), |nulls| result.values() & nulls.inner())
}

/// The types that a file may have had for values that are stored like these.
fn narrower_types(name: &Name, stored: &StoredValues) -> &'static [DataType] {
    let is_extreme = matches!(name, Name::Variable(_, Part::Min | Part::Max));
    match stored.values.data_type() {
        DataType::Float64 if is_extreme => &[DataType::Float32, DataType::Int64],
        DataType::Float64 | DataType::Float32 => &[DataType::Int64],
        DataType::Utf8 if stored.has_siblings => &[DataType::Int64, DataType::Float64],
        _ => &[],
    }
}

/// The values in another type, and where that is the same value, if it is anywhere.
fn narrowed(values: &ArrayRef, kind: &DataType) -> Option<(ArrayRef, BooleanBuffer)> {
    let narrow = cast(values, kind).ok()?;
    let is_same = where_true(&cmp::eq(&cast(&narrow, values.data_type()).ok()?, values).ok()?);
    (is_same.count_set_bits() > 0).then_some((narrow, is_same))
}
