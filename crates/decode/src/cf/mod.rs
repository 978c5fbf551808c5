//! The CF conventions, applied alike to every format. Everything here is a pure function.
//!
//! [`plan`] looks at a file's metadata alone, and gives each variable a [`Decoder`], which then takes its values slab
//! by slab. The rules are in `numbers` with `fills`, `unpacking` and `ranges`, `times` with `time_units`, `dates` and `bounds`, and
//! `text`; `dimensions` settles the shapes.

mod bounds;
mod dates;
mod dimensions;
mod fills;
mod numbers;
mod ranges;
mod references;
#[cfg(test)]
mod tests;
mod text;
mod time_units;
mod times;
pub mod unpacking;

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, make_array};
use arrow::datatypes::UInt8Type;
pub use dates::parse_instant;
use encoding_rs::Encoding;
pub use fills::default_fill;
use ndkeep_plugin::Type;
pub use numbers::other_signedness;
pub use references::{coordinates_of, rename_references};
use serde::{Deserialize, Serialize};
pub use text::to_text;
pub use time_units::may_count_time;

use crate::dataset::stored::{Description, StoredVariable, arrow_type};
use crate::dataset::{Attribute, Attributes};
use crate::encoding::{Codec, Encoded, NumberCodec};
use crate::failure::Failure;
use crate::tiles::{Grid, Meaning, Tiling};
use crate::warning::Warning;

/// Which conventions apply: a recipe's `read.decode`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Options {
    pub mask_and_scale: bool,
    pub times: bool,
    /// A label that [`Encoding::for_label`] knows.
    pub text_encoding: String,
}

impl Default for Options {
    fn default() -> Self {
        Self { mask_and_scale: true, times: true, text_encoding: "UTF-8".into() }
    }
}

impl Options {
    /// The encoding that `text_encoding` names.
    pub fn encoding(&self) -> &'static Encoding {
        Encoding::for_label(self.text_encoding.as_bytes()).unwrap_or(encoding_rs::UTF_8)
    }
}

/// A variable as it will be after decoding, known from the metadata alone.
pub struct Planned {
    pub name: String,
    /// The stored type.
    pub kind: Type,
    pub dimensions: Vec<(String, u64)>,
    pub attributes: Attributes,
    /// The shape to read: that of `dimensions`, and then the characters of a joined string.
    pub stored_shape: Vec<u64>,
    pub warnings: Vec<Warning>,
    pub decoder: Decoder,
}

/// Turns the stored values of one variable into decoded ones.
pub enum Decoder {
    Text(text::Rule),
    Numbers(numbers::Rule, Option<times::Rule>),
    Flags,
    Times(arrow::datatypes::DataType),
}

/// Plans every variable of a file, in the order of the description.
pub fn plan(description: &mut Description, options: &Options) -> Vec<Planned> {
    let variables = description.variables.drain(..).map(Arc::unwrap_or_clone).collect();
    plan_chosen(variables, options, |_| true, &mut description.warnings)
}

/// The same for the variables at some indices. The others have a say only in dimensions and bounds.
pub fn plan_chosen(
    mut variables: Vec<StoredVariable>,
    options: &Options,
    is_chosen: impl Fn(usize) -> bool,
    warnings: &mut Vec<(Option<usize>, Warning)>,
) -> Vec<Planned> {
    let stored_shapes: Vec<Vec<u64>> = variables.iter().map(|v| v.dimensions.iter().map(|d| d.1).collect()).collect();
    let widths = dimensions::join_characters(&mut variables);
    warnings.extend(dimensions::name_uniquely(&mut variables));
    let inherited = bounds::inherited_attributes(&variables);
    let plan = |((mut variable, stored_shape), width): ((StoredVariable, Vec<u64>), u64)| {
        let mut warnings = Vec::new();
        if options.mask_and_scale {
            fills::choose_own_of_compound(&mut variable);
        }
        let decoder = match variable.kind {
            Type::Char | Type::Bytes | Type::Utf8 => {
                Decoder::Text(text::Rule::new(&mut variable, width as usize, options, &mut warnings))
            }
            Type::Bool => Decoder::Flags,
            kind => match times::native_type(kind) {
                Some(kind) => Decoder::Times(kind),
                None => {
                    let numbers = numbers::Rule::new(&mut variable, options.mask_and_scale, &mut warnings);
                    let inherited = inherited.get(&variable.name);
                    let times = options.times.then(|| times::Rule::new(&mut variable, inherited, &mut warnings));
                    let times = times.flatten();
                    Decoder::Numbers(if times.is_some() { numbers.masking_not_a_time() } else { numbers }, times)
                }
            },
        };
        let StoredVariable { name, kind, dimensions, attributes, .. } = variable;
        Planned { name, kind, dimensions, attributes, stored_shape, warnings, decoder }
    };
    let mut planned = Vec::with_capacity(variables.len());
    let all = variables.into_iter().zip(stored_shapes).zip(widths).enumerate();
    planned.extend(all.filter(|(index, _)| is_chosen(*index)).map(|(_, parts)| plan(parts)));
    planned
}

impl Planned {
    /// The characters of each string, if they are joined.
    pub fn characters(&self) -> Option<u64> {
        self.stored_shape.get(self.dimensions.len()).copied()
    }

    /// Takes on the sizes that the variable has in another file of the same pattern. Returns whether that will do.
    pub fn resize(&mut self, other: &StoredVariable) -> bool {
        let sizes = other.dimensions.iter().map(|(_, size)| *size);
        // The rule for text goes by the length of the strings.
        if self.characters() != sizes.clone().nth(self.dimensions.len()) {
            return false;
        }
        self.stored_shape.iter_mut().zip(sizes.clone()).for_each(|(old, new)| *old = new);
        self.dimensions.iter_mut().zip(sizes).for_each(|((_, old), new)| *old = new);
        true
    }

    /// Whether these values, stored as the file stores the variable, would read as the same again.
    pub fn can_store(&self, values: &ArrayRef) -> bool {
        let encoded = match self.decoder.codec() {
            None => return true,
            Some(codec) if codec.holds_any(values.data_type()) => return true,
            Some(Codec::Numbers(codec)) => codec.encode(self.kind, values).ok(),
            Some(Codec::Text(codec)) if self.kind == Type::Char => {
                Some(codec.characters(values.as_string(), self.characters().unwrap_or(1) as usize))
            }
            Some(Codec::Text(_)) => None,
        };
        let Some(Encoded { bytes, fits: true }) = encoded else { return false };
        let length = bytes.len() / self.kind.width().unwrap_or(1);
        let stored = ArrayData::builder(arrow_type(self.kind)).len(length).add_buffer(bytes.into());
        stored.align_buffers(true).build().is_ok_and(|stored| {
            let decoded = self.decoder.decode(&self.name, make_array(stored), values.len(), &mut Vec::new());
            decoded.is_ok_and(|decoded| decoded.as_ref() == values.as_ref())
        })
    }

    /// The tiles for a slab of this shape, if it is to have any.
    pub fn grid(&self, shape: &[u64], tiling: &Tiling) -> Option<Grid> {
        let names = self.dimensions.iter().map(|(name, _)| name.as_str());
        let grid = tiling.grid_for(&self.name, &names.zip(shape.iter().copied()).collect::<Vec<_>>());
        grid.filter(|_| self.decoder.meaning().is_some())
    }
}

impl Decoder {
    /// How to store the decoded values again. NetCDF has no counterpart of a format's own flags and times.
    pub fn codec(&self) -> Option<Codec> {
        match self {
            Self::Text(rule) => Some(Codec::Text(rule.codec())),
            Self::Numbers(rule, times) => {
                Some(Codec::Numbers(NumberCodec { epoch: times.as_ref().map(times::Rule::epoch), ..rule.codec() }))
            }
            Self::Flags | Self::Times(_) => None,
        }
    }

    /// What its stored numbers mean, if tiles can keep them. Times, flags and text are never in tiles.
    pub fn meaning(&self) -> Option<Meaning> {
        if let Self::Numbers(rule, None) = self { rule.meaning() } else { None }
    }

    /// Stored values of a NetCDF file, with what libnetcdf reads where the plugin has null for never written.
    pub fn with_unwritten(&self, stored: ArrayRef) -> ArrayRef {
        match self {
            Self::Numbers(rule, _) if stored.null_count() > 0 => rule.with_unwritten(stored),
            _ => stored,
        }
    }

    /// A quick look at whether the codec gives these stored values back. `false` is always a safe answer for numbers
    /// and characters, and strings have no patches.
    pub fn is_surely_undone(&self, stored: &dyn Array, decoded: &dyn Array) -> bool {
        match self {
            Self::Text(rule) => stored.as_primitive_opt::<UInt8Type>().is_none_or(|all| rule.is_plain(all.values())),
            Self::Numbers(rule, None) => {
                rule.keeps_numbers_apart()
                    && decoded.nulls().is_none_or(|gaps| rule.codec().is_in_every_gap(stored, gaps))
            }
            Self::Numbers(_, Some(_)) => false,
            Self::Flags | Self::Times(_) => true,
        }
    }

    /// Decoded bytes per value. The length of a variable-length string is not known in advance.
    pub fn width(&self) -> u64 {
        match self {
            Self::Text(rule) => rule.width(),
            Self::Numbers(rule, None) => rule.width(),
            Self::Numbers(_, Some(_)) | Self::Times(_) => 8,
            Self::Flags => 1,
        }
    }

    /// Decodes the stored values that make `count` decoded ones.
    pub fn decode(
        &self,
        name: &str,
        stored: ArrayRef,
        count: usize,
        warnings: &mut Vec<Warning>,
    ) -> Result<ArrayRef, Failure> {
        Ok(match self {
            Self::Text(rule) => rule.apply(name, &stored, count, warnings)?,
            Self::Numbers(rule, None) => rule.apply(name, stored, warnings),
            Self::Numbers(rule, Some(times)) => times.apply(name, &rule.apply(name, stored, warnings), warnings),
            Self::Flags => {
                arrow::compute::cast(&stored, &arrow::datatypes::DataType::Boolean).expect("bytes are flags")
            }
            Self::Times(kind) => times::from_ticks(&stored, kind),
        })
    }
}

/// Removes an attribute that decoding uses up, if `usable` makes something of it.
fn use_up<T>(attributes: &mut Attributes, name: &str, usable: impl FnOnce(&Attribute) -> Option<T>) -> Option<T> {
    let position = attributes.iter().position(|(known, _)| known == name)?;
    usable(&attributes[position].1).inspect(|_| drop(attributes.remove(position)))
}
