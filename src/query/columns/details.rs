//! Columns with one value for each dataset: attributes and source details.

use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray, StructArray};
use arrow::datatypes::{DataType, Field, Fields};
use indexmap::IndexMap;
use ndkeep_decode::dataset::{SOURCE_FILE, SPLIT_OFFSET};

use super::{Variable, Wanted, fold};
use crate::error::Result;
use crate::query::text::Text;
use crate::table::{Leaf, Outline, Snapshot};

/// The first two tell the rows of a split file apart, which a query sees as one dataset. The last is for runs alone.
const HIDDEN_DETAILS: [&str; 3] = ["part", "complete", "fixing"];

/// The columns that both relations have beside the variables.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OwnColumn {
    SourceFile,
    Attrs,
    Source,
}

impl OwnColumn {
    pub const ALL: [Self; 3] = [Self::SourceFile, Self::Attrs, Self::Source];

    /// Its name in this table, where a variable may have taken the usual one.
    pub fn name(self, snapshot: &Snapshot) -> String {
        let mut name = String::from(match self {
            Self::SourceFile => SOURCE_FILE,
            Self::Attrs => "attrs",
            Self::Source => "source",
        });
        while Variable::exists(snapshot, &name) {
            name.push('_');
        }
        name
    }

    /// The one with this name, if any.
    pub fn called(snapshot: &Snapshot, name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|own| own.name(snapshot) == name)
    }

    /// As much of it as is wanted.
    pub fn detail(self, snapshot: &Snapshot, wanted: &Wanted, text: &Text) -> Result<Detail> {
        let mut leaves = if self == Self::Source { Leaf::source_details() } else { snapshot.global_attributes() };
        leaves.retain(|leaf| match self {
            Self::SourceFile => leaf.name == SOURCE_FILE,
            Self::Attrs => !leaf.name.starts_with(SPLIT_OFFSET),
            Self::Source => !HIDDEN_DETAILS.contains(&leaf.name.as_str()),
        });
        match self {
            Self::SourceFile => {
                Ok(Detail::Single(Attribute { name: SOURCE_FILE.into(), kind: DataType::Utf8, leaves }))
            }
            _ => Detail::group(&self.name(snapshot), leaves, wanted, text),
        }
    }
}

/// One value of a dataset, which any of several siblings may hold.
#[derive(Clone)]
pub struct Attribute {
    name: String,
    kind: DataType,
    leaves: Vec<Leaf>,
}

impl Attribute {
    fn read(&self, outline: &Outline, rows: usize) -> Result<ArrayRef> {
        let siblings = self.leaves.iter().map(|leaf| outline.leaf(leaf)).collect::<Result<_>>()?;
        fold::fold(&self.name, siblings, &self.kind, rows).map(fold::for_sql)
    }
}

/// An attribute, or a struct of several.
#[derive(Clone)]
pub enum Detail {
    Single(Attribute),
    Group(Vec<Attribute>),
}

impl Detail {
    /// A struct of those leaves that are wanted. Siblings that are not all numbers become text.
    pub fn group(owner: &str, leaves: Vec<Leaf>, wanted: &Wanted, text: &Text) -> Result<Self> {
        let mut by_name: IndexMap<String, Vec<Leaf>> = IndexMap::new();
        for leaf in leaves {
            by_name.entry(leaf.name.clone()).or_default().push(leaf);
        }
        wanted.check(owner, &by_name.keys().map(String::as_str).collect::<Vec<_>>(), text)?;
        by_name.retain(|name, _| wanted.is_bare() || wanted.parts.contains_key(name));
        let attribute = |(name, leaves): (String, Vec<Leaf>)| {
            let kinds: Vec<DataType> = leaves.iter().map(|leaf| leaf.kind.clone()).collect();
            Attribute { name, kind: fold::common_type(&kinds).unwrap_or(DataType::Utf8), leaves }
        };
        Ok(Self::Group(by_name.into_iter().map(attribute).collect()))
    }

    /// Its type. Few formats can hold a struct without fields, so that is null.
    pub fn kind(&self) -> DataType {
        match self {
            Self::Single(attribute) => attribute.kind.clone(),
            Self::Group(attributes) if attributes.is_empty() => DataType::Null,
            Self::Group(attributes) => DataType::Struct(fields(attributes)),
        }
    }

    /// What an outline must have for [`Self::read`].
    pub fn leaves(&self) -> impl Iterator<Item = &Leaf> {
        let attributes = match self {
            Self::Single(attribute) => std::slice::from_ref(attribute),
            Self::Group(attributes) => attributes,
        };
        attributes.iter().flat_map(|attribute| &attribute.leaves)
    }

    /// Its value in each row of an outline.
    pub fn read(&self, outline: &Outline, rows: usize) -> Result<ArrayRef> {
        match self {
            Self::Single(attribute) => attribute.read(outline, rows),
            Self::Group(attributes) if attributes.is_empty() => Ok(Arc::new(NullArray::new(rows))),
            Self::Group(attributes) => {
                let parts = attributes.iter().map(|attribute| attribute.read(outline, rows)).collect::<Result<_>>()?;
                Ok(Arc::new(StructArray::try_new(fields(attributes), parts, None)?))
            }
        }
    }
}

fn fields(attributes: &[Attribute]) -> Fields {
    attributes.iter().map(|attribute| Field::new(&attribute.name, attribute.kind.clone(), true)).collect()
}
