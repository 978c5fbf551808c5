//! What is needed to decode a shard. Its JSON is the metadata of a Zarr v3 array, and part of the table's format.

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, make_array};
use arrow::buffer::Buffer;
use arrow::datatypes::{ArrowPrimitiveType, DataType, ToByteSlice};
use serde_json::{Value, json};

use super::tiling::{MAX_TILE_VALUES, MAX_TILES};
use super::{Compression, Grid};
use crate::cf::unpacking::{Packing, mask_and_unpack};
use crate::dataset::numbers::{Native, Number, with_number_type};
use crate::dataset::{flat, type_name};
use crate::encoding::{bits_of, to_bits};

const CHECKSUM_KEY: &str = r#","crc32c":"#;

/// What the numbers in a variable's tiles stand for.
#[derive(Clone, Debug)]
pub struct Meaning {
    /// Their type.
    pub kind: DataType,
    /// The bits that usually stand for a missing value. A tile that has nothing else is left out.
    pub gap: u64,
    /// The numbers that are missing, besides NaN. With `None`, the numbers are the values, and NaN is one too.
    pub missing: Option<Vec<Number>>,
    pub packing: Option<Packing>,
    /// Whether they are the very numbers of the source file.
    pub is_as_in_file: bool,
}

impl Meaning {
    /// For numbers that are their own values, with NaN for a missing float.
    pub(super) fn of_decoded(values: &dyn Array) -> Option<Self> {
        let kind = number_type(&type_name(values.data_type()))?;
        let gap = bits_of(Number::Real(f64::NAN), &kind).unwrap_or(0);
        let missing = (values.null_count() > 0).then(Vec::new);
        // A NaN that is a value could not be told from a missing one.
        let is_nan = |at| Number::at(values, at).is_some_and(|number| number.rounded().is_nan());
        if missing.is_some() && kind.is_floating() && (0..values.len()).any(is_nan) {
            return None;
        }
        Some(Self { kind, gap, missing, packing: None, is_as_in_file: false })
    }
}

/// The metadata of one shard.
#[derive(Debug)]
pub struct Description {
    pub json: String,
    pub grid: Grid,
    /// Whether the numbers are those of the source file.
    pub is_as_in_file: bool,
    /// The bytes of the number that pads tiles, and fills those that are left out.
    pub(super) fill: Vec<u8>,
    kind: DataType,
    missing: Option<Vec<Number>>,
    packing: Option<Packing>,
}

impl Description {
    /// The description of new tiles.
    pub fn new(grid: &Grid, meaning: &Meaning, compression: Compression) -> Self {
        let kind = &meaning.kind;
        let width = kind.primitive_width().expect("a number");
        let gap = numbers(kind, Buffer::from(&meaning.gap.to_le_bytes()[..width]));
        let mut attributes = json!({});
        if let Some(missing) = &meaning.missing {
            let possible = missing.iter().filter(|number| number.fits(kind) && !number.rounded().is_nan());
            attributes["missing"] = possible.map(|number| spell(*number, kind)).collect();
        }
        if let Some(Packing { scale, offset, single }) = meaning.packing {
            let unpacked = if single { "float32" } else { "float64" };
            attributes["packing"] = json!({"scale": scale, "offset": offset, "type": unpacked});
        }
        attributes["is_as_in_file"] = meaning.is_as_in_file.into();

        let (compressor, level) = compression.for_blosc();
        let blosc =
            json!({"cname": compressor, "clevel": level, "shuffle": "shuffle", "typesize": width, "blocksize": 0});
        let bytes = json!({"name": "bytes", "configuration": {"endian": "little"}});
        let checksum = json!({"name": "crc32c"});
        let sharding = json!({
            "chunk_shape": grid.tile,
            "codecs": [bytes, {"name": "blosc", "configuration": blosc}, checksum],
            "index_codecs": [bytes, checksum],
            "index_location": "end",
        });
        let padded: Vec<usize> = grid.counts().zip(&grid.tile).map(|(count, step)| count * step).collect();
        let metadata = json!({
            "zarr_format": 3,
            "node_type": "array",
            "shape": grid.shape,
            "data_type": type_name(kind),
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": padded}},
            "chunk_key_encoding": {"name": "default"},
            "fill_value": spell(Number::at(&gap, 0).expect("a number"), kind),
            "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
            "attributes": attributes,
        });
        // So the writer goes by exactly what readers will see.
        Self::parse(&with_checksum(metadata.to_string().strip_suffix("}}").expect("it ends with its attributes")))
            .expect("our own description is sound")
    }

    /// Reads a description that [`Self::new`] has made. `None` if it is damaged.
    pub fn parse(json: &str) -> Option<Self> {
        let (content, _) = json.rsplit_once(CHECKSUM_KEY)?;
        let metadata: Value = serde_json::from_str(json).ok().filter(|_| with_checksum(content) == json)?;
        let sizes = |sizes: &Value| {
            let size = |size: &Value| size.as_u64().filter(|&size| size > 0).map(|size| size as usize);
            sizes.as_array()?.iter().map(size).collect::<Option<Vec<usize>>>()
        };
        let tile = sizes(&metadata["codecs"][0]["configuration"]["chunk_shape"])?;
        let grid = Grid { shape: sizes(&metadata["shape"])?, tile };
        let is_sound = !grid.shape.is_empty()
            && grid.shape.len() == grid.tile.len()
            && grid.values() <= i32::MAX as usize
            && grid.tile_values() <= MAX_TILE_VALUES
            && grid.tiles() <= MAX_TILES;
        is_sound.then_some(())?;

        let kind = number_type(metadata["data_type"].as_str()?)?;
        let fill = bits_of(number(&metadata["fill_value"])?, &kind)?.to_le_bytes()[..kind.primitive_width()?].to_vec();
        let attributes = &metadata["attributes"];
        let missing = match attributes.get("missing") {
            Some(missing) => Some(missing.as_array()?.iter().map(number).collect::<Option<_>>()?),
            None => None,
        };
        let packing = match attributes.get("packing") {
            Some(packing) => Some(Packing {
                scale: packing["scale"].as_f64()?,
                offset: packing["offset"].as_f64()?,
                single: number_type(packing["type"].as_str()?)? == DataType::Float32,
            }),
            None => None,
        };
        let is_as_in_file = attributes["is_as_in_file"].as_bool()?;
        Some(Self { json: json.into(), grid, is_as_in_file, fill, kind, missing, packing })
    }

    /// The values that these stored numbers stand for.
    pub(super) fn decode(&self, stored: Buffer) -> ArrayRef {
        let stored = numbers(&self.kind, stored);
        match &self.missing {
            Some(missing) => mask_and_unpack(&stored, missing, self.packing),
            None => stored,
        }
    }

    /// The bytes of stored numbers, with `gap` in place of each null. `None` if that would not decode as null.
    ///
    /// Where NaN is the gap, each NaN becomes that one, as it does in an export of rows.
    pub fn without_nulls(&self, stored: &dyn Array, gap: u64) -> Option<Buffer> {
        let width = self.fill.len();
        let bytes = arrow::array::downcast_primitive_array!(stored => stored.values().inner(), _ => return None);
        let gap = &gap.to_le_bytes()[..width];
        let mut filled: Option<Vec<u8>> = None;
        let mut put_gap =
            |at: usize| filled.get_or_insert_with(|| bytes.to_vec())[at * width..][..width].copy_from_slice(gap);
        if let Some(nulls) = stored.nulls().filter(|nulls| nulls.null_count() > 0) {
            self.decode(gap.into()).is_null(0).then_some(())?;
            (!nulls.inner()).set_indices().for_each(&mut put_gap);
        }
        let is_gap_nan = Number::at(&numbers(&self.kind, gap.into()), 0)?.rounded().is_nan();
        if is_gap_nan && self.missing.is_some() {
            with_number_type!(stored.data_type(), T => {
                let is_other_nan = |value: &<T as ArrowPrimitiveType>::Native| {
                    value.to_f64().is_nan() && to_bits(value.to_byte_slice()) != to_bits(gap)
                };
                let values = stored.as_primitive::<T>().values().iter().enumerate();
                values.filter(|(_, value)| is_other_nan(value)).for_each(|(at, _)| put_gap(at));
            }, _ => {});
        }
        Some(filled.map_or_else(|| bytes.clone(), Buffer::from))
    }
}

/// Ends the attributes, and with them the metadata, in the checksum of all text before it. A flipped bit in the packing
/// would otherwise change every value.
fn with_checksum(content: &str) -> String {
    format!("{content}{CHECKSUM_KEY}{}}}}}", crc32c::crc32c(content.as_bytes()))
}

fn number_type(name: &str) -> Option<DataType> {
    flat::TYPES.iter().find(|kind| kind.is_numeric() && type_name(kind) == name).cloned()
}

fn numbers(kind: &DataType, bytes: Buffer) -> ArrayRef {
    let length = bytes.len() / kind.primitive_width().expect("a number");
    let data = ArrayData::builder(kind.clone()).len(length).add_buffer(bytes).align_buffers(true).build();
    make_array(data.expect("any bytes are numbers"))
}

/// A number of this type as Zarr spells it.
fn spell(number: Number, kind: &DataType) -> Value {
    match (number.whole().filter(|_| kind.is_integer()), number.rounded()) {
        (Some(whole), _) => serde_json::Number::from_i128(whole).into(),
        (None, f64::INFINITY) => "Infinity".into(),
        (None, f64::NEG_INFINITY) => "-Infinity".into(),
        (None, real) if real.is_nan() => "NaN".into(),
        (None, real) => real.into(),
    }
}

fn number(spelled: &Value) -> Option<Number> {
    match spelled {
        Value::String(word) => word.parse().ok().map(Number::Real),
        _ => spelled.as_number()?.as_i128().map(Number::Whole).or(spelled.as_f64().map(Number::Real)),
    }
}
