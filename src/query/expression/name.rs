//! What a dotted name in an expression stands for.

use crate::error::{Error, Result};
use crate::query::datasets::PARTS;
use crate::query::sql::errors::part_of_point;
use crate::table::sql::Reference;
use ndkeep_decode::dataset::SOURCE_FILE;

/// The source details that a file has before it is stored.
const KNOWN_OF_A_FILE: [&str; 7] = ["key", "path", "size", "modified", "etag", "digest", "rank"];

/// The relation whose names an expression has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    Datasets,
    Points,
}

/// A value that an expression asks for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Name {
    Global(String),
    Source(String),
    Variable(String, Part),
}

/// What is asked of a variable.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    /// Its value at a point. Of a whole file, it is only null or not.
    Itself,
    Min,
    Max,
    Shape,
    Dims,
    Attribute(String),
}

impl Name {
    pub(super) fn of(reference: &Reference, relation: Relation) -> Result<Self> {
        let parts: Vec<&str> = reference.parts.iter().map(String::as_str).collect();
        let of_variable = |part| Ok(Self::Variable(parts[0].into(), part));
        // A table puts `_` after one of its own names that a variable has taken.
        match (parts[0].trim_end_matches('_'), &parts[1..]) {
            (SOURCE_FILE, []) => Ok(Self::Global(SOURCE_FILE.into())),
            ("attrs", [name]) => Ok(Self::Global((*name).into())),
            ("source", [name]) if KNOWN_OF_A_FILE.contains(name) => Ok(Self::Source((*name).into())),
            ("source", [name]) if !PARTS.contains(name) => {
                let error = Error::usage(format!("a file that is being read has no `source.{name}`"));
                Err(error.hint(format!("it has {}", KNOWN_OF_A_FILE.join(", "))))
            }
            (_, []) if relation == Relation::Points || reference.is_null_test => of_variable(Part::Itself),
            (_, [part, ..]) if relation == Relation::Points => Err(part_of_point(parts[0], part)),
            (_, ["min"]) => of_variable(Part::Min),
            (_, ["max"]) => of_variable(Part::Max),
            (_, ["shape"]) => of_variable(Part::Shape),
            (_, ["dims"]) => of_variable(Part::Dims),
            (_, ["attrs", name]) => of_variable(Part::Attribute((*name).into())),
            _ => Err(Error::usage(format!("`{}` is not one value of a whole file", parts.join("."))).hint(
                "write TEMP.min, TEMP.max, TEMP.shape[1], TEMP.attrs.units or attrs.NAME; text goes in single quotes",
            )),
        }
    }

    /// The words between its dots.
    pub fn path(&self) -> Vec<&str> {
        match self {
            Self::Global(name) => vec!["attrs", name],
            Self::Source(name) => vec!["source", name],
            Self::Variable(name, Part::Itself) => vec![name],
            Self::Variable(name, Part::Min) => vec![name, "min"],
            Self::Variable(name, Part::Max) => vec![name, "max"],
            Self::Variable(name, Part::Shape) => vec![name, "shape"],
            Self::Variable(name, Part::Dims) => vec![name, "dims"],
            Self::Variable(name, Part::Attribute(attribute)) => vec![name, "attrs", attribute],
        }
    }

    /// Whether it is an attribute, of the file or of a variable.
    pub fn is_attribute(&self) -> bool {
        matches!(self, Self::Global(_) | Self::Variable(_, Part::Attribute(_)))
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.path().join("."))
    }
}
