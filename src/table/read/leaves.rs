//! The attributes and source details of a table, as things that a [`Portion`](super::portion::Portion) can read.

use arrow::datatypes::{DataType, FieldRef};

use super::snapshot::Snapshot;
use crate::error::Error;
use crate::table::layout::names::{ATTRS, GLOBALS, SOURCE};
use crate::table::layout::{Column, children, names, source};

/// A field with one value for each row. An attribute with siblings has several of one name.
#[derive(Clone, Debug)]
pub struct Leaf {
    /// Its real name.
    pub name: String,
    pub kind: DataType,
    /// The stored names on the way down to it.
    pub(super) path: Vec<String>,
}

fn leaves(owner: &[&str], fields: &[FieldRef]) -> Vec<Leaf> {
    let leaf = |field: &FieldRef| Leaf {
        name: names::real(field).into(),
        kind: field.data_type().clone(),
        path: owner.iter().map(ToString::to_string).chain([field.name().clone()]).collect(),
    };
    fields.iter().map(leaf).collect()
}

impl Leaf {
    /// The attributes of a column's variable.
    pub fn attributes_of(column: &Column) -> Vec<Self> {
        leaves(&[&column.field, ATTRS], &column.attributes.all)
    }

    /// The source details, whether a table has them or not.
    pub fn source_details() -> Vec<Self> {
        leaves(&[SOURCE], children(source::whole_field().data_type()))
    }
}

impl Snapshot {
    /// The global attributes.
    pub fn global_attributes(&self) -> Vec<Leaf> {
        leaves(&[GLOBALS], &self.layout.globals.all)
    }

    /// The error for a name that the table lacks, with the nearest that it has.
    pub fn unknown_variable(&self, name: &str) -> Error {
        self.layout.unknown_variable(name)
    }

    /// The columns of all variables, siblings included.
    pub fn columns(&self) -> &[Column] {
        &self.layout.columns.all
    }

    /// The column of a variable and then its siblings, or none if the table lacks it.
    pub fn columns_of(&self, variable: &str) -> Vec<Column> {
        self.layout.columns.called(variable).cloned().collect()
    }

    /// The number of leaf fields, which is never 0.
    pub fn leaf_count(&self) -> usize {
        self.layout.leaves()
    }
}
