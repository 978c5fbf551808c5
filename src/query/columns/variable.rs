//! A variable as a query sees it.

use arrow::datatypes::DataType;
use ndkeep_decode::dataset::type_name;

use super::fold;
use crate::error::{Error, Result};
use crate::table::{Column, Portion, Snapshot, plain_type};

/// Between a variable's name and a type, it chooses the datasets that have the variable in that type.
const TYPE_MARK: &str = "%:";

/// A name, and the columns that hold its values.
#[derive(Clone)]
pub struct Variable {
    pub name: String,
    /// Its column and siblings, as far as the query's rows use them. There is at least one.
    pub columns: Vec<Column>,
}

fn columns_called(snapshot: &Snapshot, name: &str) -> Vec<Column> {
    let mut columns = snapshot.columns_of(name);
    if columns.is_empty()
        && let Some((variable, kind)) = name.rsplit_once(TYPE_MARK)
    {
        columns = snapshot.columns_of(variable);
        columns.retain(|column| type_name(column.kind()) == kind);
    }
    columns
}

impl Variable {
    /// Whether a name is that of a variable, or of one of its types.
    pub fn exists(snapshot: &Snapshot, name: &str) -> bool {
        !columns_called(snapshot, name).is_empty()
    }

    /// A variable that [exists](Self::exists). If it has siblings, this reads which of them the rows use.
    pub fn new(snapshot: &Snapshot, name: &str, rows: &[Portion]) -> Result<Self> {
        let mut columns = columns_called(snapshot, name);
        if columns.len() > 1 {
            let mut is_used = vec![false; columns.len()];
            for portion in rows {
                let outline = portion.outline(&columns, [])?;
                for (column, is_used) in columns.iter().zip(&mut is_used) {
                    let shapes = outline.shapes(column);
                    *is_used |= (0..portion.len()).any(|row| shapes.has(row));
                }
            }
            is_used[0] |= !is_used.contains(&true);
            let mut is_used = is_used.into_iter();
            columns.retain(|_| is_used.next() == Some(true));
        }
        Ok(Self { name: name.into(), columns })
    }

    /// The type of its values, unless it has siblings that only text can show together.
    pub fn common_type(&self) -> Option<DataType> {
        fold::common_type(&self.columns.iter().map(|column| plain_type(column.kind())).collect::<Vec<_>>())
    }

    /// The type in which a statement can compute with it.
    pub fn require_common_type(&self) -> Result<DataType> {
        self.common_type().ok_or_else(|| {
            let kinds: Vec<String> = self.columns.iter().map(|column| type_name(column.kind())).collect();
            let names: Vec<String> = kinds.iter().map(|kind| format!("\"{}{TYPE_MARK}{kind}\"", self.name)).collect();
            let message = format!("{} has siblings, and these datasets differ in its type", self.name);
            Error::usage(format!("{message}: {}", kinds.join(", ")))
                .hint(format!("name one type, which is null in the other datasets: {}", names.join(" or ")))
        })
    }
}
