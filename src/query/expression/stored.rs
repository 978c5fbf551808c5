//! The values that a table's datasets have for the names of expressions.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, NullArray, StringArray};

use super::{Name, Part};
use crate::error::Result;
use crate::query::columns::OwnColumn;
use crate::query::{DEFAULT_MEMORY_BYTES, Labels, Statement, quoted};
use crate::table::{Leaf, Snapshot};

/// The values of one name for some datasets.
#[derive(Clone)]
pub struct StoredValues {
    pub values: ArrayRef,
    /// Whether files have it in several types, which are then folded into one.
    pub has_siblings: bool,
}

/// Hands over the keys of the datasets in batches, with their values for each name. A dataset from Python has no key.
pub fn for_each_stored(
    snapshot: &Snapshot,
    names: &[Name],
    mut each: impl FnMut(&StringArray, &[StoredValues]) -> Result<()>,
) -> Result<()> {
    let siblings: Vec<usize> = names.iter().map(|name| count_fields(snapshot, name)).collect();
    let present = names.iter().zip(&siblings).filter(|(_, count)| **count > 0).map(|(name, _)| name);
    let key = Name::Source("key".into());
    let column = |(position, name)| format!("{} AS \"%{position}\"", in_sql(snapshot, name));
    let columns: Vec<String> = [&key].into_iter().chain(present).enumerate().map(column).collect();
    let text = format!("SELECT {} FROM datasets", columns.join(", "));
    let statement = Statement { text, parameters: Default::default(), memory_bytes: DEFAULT_MEMORY_BYTES };

    let mut answer = statement.run(snapshot, Labels::Unwanted)?;
    while let Some(batch) = answer.next_batch()? {
        let mut columns = batch.columns()[1..].iter().cloned();
        let values_of = |&count: &usize| StoredValues {
            values: match count {
                0 => Arc::new(NullArray::new(batch.num_rows())),
                _ => columns.next().expect("a column for each name that is present"),
            },
            has_siblings: count > 1,
        };
        each(batch.column(0).as_string(), &siblings.iter().map(values_of).collect::<Vec<_>>())?;
    }
    Ok(())
}

fn count_fields(snapshot: &Snapshot, name: &Name) -> usize {
    let count = |leaves: Vec<Leaf>, name: &str| leaves.iter().filter(|leaf| leaf.name == name).count();
    match name {
        Name::Source(_) => 1,
        Name::Global(name) => count(snapshot.global_attributes(), name),
        Name::Variable(variable, Part::Attribute(name)) => {
            count(snapshot.columns_of(variable).iter().flat_map(Leaf::attributes_of).collect(), name)
        }
        Name::Variable(variable, _) => snapshot.columns_of(variable).len(),
    }
}

fn in_sql(snapshot: &Snapshot, name: &Name) -> String {
    let mut words: Vec<String> = name.path().into_iter().map(quoted).collect();
    match name {
        Name::Global(_) => words[0] = OwnColumn::Attrs.name(snapshot),
        Name::Source(_) => words[0] = OwnColumn::Source.name(snapshot),
        Name::Variable(_, Part::Itself) => return format!("nullif({} IS NOT NULL, false)", words[0]),
        Name::Variable(..) => {}
    }
    words.join(".")
}
