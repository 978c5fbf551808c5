//! Keeps an encoding record true when some of its row's variables get other values.

use std::io::Result;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, TimeUnit};
use ndkeep_plugin::Type;
use rustc_hash::FxHashMap;

use super::{Codec, Record, Structure, VariableEntry, patches};
use crate::cf::other_signedness;
use crate::dataset::TIMESTAMP;
use crate::dataset::stored::arrow_type;

const REMEMBERED_STRUCTURES: usize = 256;

/// A variable that has new values, or is new itself.
pub struct Change {
    pub name: String,
    pub values: ArrayRef,
    /// Whether the file's own type and packing give these values back. If not, they are stored plainly.
    pub keeps_codec: bool,
}

/// What a new structure is made from: the old one, and each changed variable with the type that it gets, if any.
type Recipe = (Box<[u8]>, Vec<(String, Option<DataType>)>);

/// Remembers the structures that it has made, since that takes as long as reading a small file.
#[derive(Default)]
pub struct Rewriter(FxHashMap<Recipe, (Buffer, Vec<usize>)>);

impl Rewriter {
    /// The record of a row after these changes.
    pub fn rewrite(&mut self, record: &Record, changes: &[Change]) -> Result<Record> {
        let plain_type =
            |change: &Change| (change.name.clone(), (!change.keeps_codec).then(|| change.values.data_type().clone()));
        let recipe: Recipe = (record.structure[..].into(), changes.iter().map(plain_type).collect());
        let (structure, positions) = match self.0.get(&recipe) {
            Some(known) => known.clone(),
            None => {
                let mut structure = Structure::inflate(&record.structure)?;
                let positions = recipe.1.iter().map(|(name, kind)| structure.enter(name, kind.as_ref())).collect();
                if self.0.len() >= REMEMBERED_STRUCTURES {
                    self.0.clear();
                }
                self.0.entry(recipe).or_insert((structure.compress(), positions)).clone()
            }
        };
        let has_missing_integers = |values: &ArrayRef| values.data_type().is_integer() && values.null_count() > 0;
        let changed = positions.into_iter().zip(changes.iter().map(|change| has_missing_integers(&change.values)));
        Ok(Record { structure, patches: patches::without_runs(&record.patches, &Vec::from_iter(changed))?.into() })
    }
}

impl Structure {
    /// The position of a variable's entry. With a type, the entry gets that, and forgets how the file stored it.
    fn enter(&mut self, name: &str, plain_type: Option<&DataType>) -> usize {
        let position = self.variables.iter().position(|entry| entry.name == name).unwrap_or_else(|| {
            let (characters, repeats, codec, attributes, added) = Default::default();
            let (name, kind) = (name.into(), Type::Float64);
            self.variables.push(VariableEntry { name, kind, characters, repeats, codec, attributes, added });
            self.variables.len() - 1
        });
        if let Some(kind) = plain_type {
            let entry = &mut self.variables[position];
            entry.kind = stored_type(kind);
            (entry.codec, entry.characters) = (None, None);
            entry.attributes.retain(|attribute| attribute.2.is_none());
            entry.added.clear();
            self.uses.retain(|usage| usage.variable.as_deref() != Some(name) || usage.attribute.is_some());
        }
        position
    }
}

fn stored_type(kind: &DataType) -> Type {
    match kind {
        DataType::Float32 => Type::Float32,
        DataType::Float64 => Type::Float64,
        DataType::Boolean => Type::Bool,
        DataType::Utf8 => Type::Utf8,
        DataType::Timestamp(..) => Type::TimestampMicros,
        DataType::Duration(TimeUnit::Nanosecond) => Type::DurationNanos,
        DataType::Duration(_) => Type::DurationMicros,
        _ => Type::integer(kind.primitive_width().unwrap_or(8), kind.is_signed_integer()).unwrap_or(Type::Int64),
    }
}

impl VariableEntry {
    /// The type that decoding gave the variable, which its column may have widened since.
    pub fn decoded_type(&self) -> DataType {
        let used_up = |name: &str| self.attributes.iter().find(|entry| entry.0 == name && entry.2.is_some());
        match (&self.codec, self.kind) {
            (Some(Codec::Numbers(codec)), _) if codec.epoch.is_some() => TIMESTAMP,
            (Some(Codec::Numbers(codec)), kind) => match ["scale_factor", "add_offset"].map(used_up) {
                [None, None] if codec.is_reinterpreted => {
                    other_signedness(kind, true).or(other_signedness(kind, false)).unwrap_or(arrow_type(kind))
                }
                [None, None] => arrow_type(kind),
                [Some(scale), offset]
                    if [Some(scale), offset].iter().flatten().all(|entry| entry.1 == Type::Float32)
                        && (kind.width() <= Some(2) || kind == Type::Float32) =>
                {
                    DataType::Float32
                }
                _ => DataType::Float64,
            },
            (_, Type::Char | Type::Bytes | Type::Utf8) => DataType::Utf8,
            (_, Type::Bool) => DataType::Boolean,
            (_, Type::TimestampMicros) => TIMESTAMP,
            (_, Type::DurationMicros) => DataType::Duration(TimeUnit::Microsecond),
            (_, Type::DurationNanos) => DataType::Duration(TimeUnit::Nanosecond),
            (_, kind) => arrow_type(kind),
        }
    }
}

impl Codec {
    /// Whether it gives back whatever values of this type it is given.
    pub fn holds_any(&self, kind: &DataType) -> bool {
        kind.is_floating() && matches!(self, Self::Numbers(codec) if codec.packing.is_none() && codec.epoch.is_none())
    }
}
