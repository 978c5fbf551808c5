//! A dataset as one flat buffer, for passing between processes on one machine.
//!
//! ```text
//! dataset    = attributes, u32 count, variable..., block structure, block patches (both empty without a record)
//! variable   = u32 length, header, u32 size per dimension, array or tiles
//! array      = u8 type, u32 values, block validity, block...
//! tiles      = u8 TILES, text description, u64 start and u64 size of the shard, array of its extremes
//! header     = text name, u32 count, text dimension..., attributes
//! attributes = u32 count, (text name, u32 count or ONE, (u8 tag, 8 bytes or text)...)...
//! text       = u32 length, UTF-8
//! block      = u64 length, padding to 8, an Arrow buffer (validity is empty without nulls)
//! ```
//!
//! Decoded values point into the buffer. `python/ndkeep/_flat.py` speaks the same format, but for tiles.

use std::io::{Error, Result};
use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, PrimitiveArray, StringArray, downcast_primitive};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, TimeUnit, ToByteSlice};
use rustc_hash::FxHashMap;

use super::{Attribute, Attributes, Dataset, Header, Item, Values, Variable};
use crate::encoding::Record;
use crate::tiles::{Description, Shard, Source, Tiles};

const ONE: u32 = u32::MAX;
const TILES: u8 = u8::MAX;
const MAX_REMEMBERED_BYTES: usize = 4 << 20;

/// The types of values. A type's code is its position.
pub static TYPES: [DataType; 20] = [
    DataType::Int8,
    DataType::Int16,
    DataType::Int32,
    DataType::Int64,
    DataType::UInt8,
    DataType::UInt16,
    DataType::UInt32,
    DataType::UInt64,
    DataType::Float32,
    DataType::Float64,
    DataType::Boolean,
    DataType::Utf8,
    DataType::Timestamp(TimeUnit::Second, None),
    DataType::Timestamp(TimeUnit::Millisecond, None),
    DataType::Timestamp(TimeUnit::Microsecond, None),
    DataType::Timestamp(TimeUnit::Nanosecond, None),
    DataType::Duration(TimeUnit::Second),
    DataType::Duration(TimeUnit::Millisecond),
    DataType::Duration(TimeUnit::Microsecond),
    DataType::Duration(TimeUnit::Nanosecond),
];

/// Appends a dataset with all its values decoded. Blocks are aligned as if `out` began at a multiple of 8.
pub fn encode(dataset: &Dataset, out: &mut Vec<u8>) -> Result<()> {
    put_dataset(dataset, |variable, out| put_array(variable, &variable.values.whole()?, out), out)
}

/// As [`encode`], but leaves tiles as they are. Their shards must reach the reader in another way.
pub fn encode_beside_shards(dataset: &Dataset, out: &mut Vec<u8>) -> Result<()> {
    let put_values = |variable: &Variable, out: &mut Vec<u8>| {
        if let Some(Tiles { description, shard, .. }) = variable.values.tiles() {
            out.push(TILES);
            put_text(&description.json, out);
            out.extend([shard.start, shard.size].map(u64::to_ne_bytes).as_flattened());
        }
        put_array(variable, &variable.values.with_same_bounds()?, out)
    };
    put_dataset(dataset, put_values, out)
}

fn put_dataset(
    dataset: &Dataset,
    put_values: impl Fn(&Variable, &mut Vec<u8>) -> Result<()>,
    out: &mut Vec<u8>,
) -> Result<()> {
    put_attributes(&dataset.attributes, out);
    put_count(dataset.variables.len(), out);
    for variable in &dataset.variables {
        let start = out.len() + 4;
        put_count(0, out);
        put_text(variable.name(), out);
        put_count(variable.header.dimensions.len(), out);
        variable.header.dimensions.iter().for_each(|name| put_text(name, out));
        put_attributes(&variable.header.attributes, out);
        let length = (out.len() - start) as u32;
        out[start - 4..start].copy_from_slice(&length.to_ne_bytes());
        out.extend(variable.shape.iter().flat_map(|size| size.to_ne_bytes()));
        put_values(variable, out)?;
    }
    put_block(dataset.encoding.as_ref().map_or(&[], |record| &record.structure), out);
    put_block(dataset.encoding.as_ref().map_or(&[], |record| &record.patches), out);
    Ok(())
}

fn put_count(count: usize, out: &mut Vec<u8>) {
    out.extend((count as u32).to_ne_bytes());
}

fn put_text(text: &str, out: &mut Vec<u8>) {
    put_count(text.len(), out);
    out.extend(text.as_bytes());
}

fn put_block(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend((bytes.len() as u64).to_ne_bytes());
    out.resize(out.len().next_multiple_of(8), 0);
    out.extend(bytes);
}

fn put_attributes(attributes: &Attributes, out: &mut Vec<u8>) {
    put_count(attributes.len(), out);
    for (name, value) in attributes {
        put_text(name, out);
        put_count(if let Attribute::Many(items) = value { items.len() } else { ONE as usize }, out);
        for item in value.items() {
            let (tag, bits) = match item {
                Item::Int(value) => (b'i', *value as u64),
                Item::UInt(value) => (b'u', *value),
                Item::Float(value) => (b'f', value.to_bits()),
                Item::Bool(value) => (b'b', u64::from(*value)),
                Item::Text(text) => {
                    out.push(b't');
                    put_text(text, out);
                    continue;
                }
            };
            out.push(tag);
            out.extend(bits.to_ne_bytes());
        }
    }
}

fn put_array(owner: &Variable, values: &dyn Array, out: &mut Vec<u8>) -> Result<()> {
    let kind = values.data_type();
    let code = TYPES.iter().position(|known| known == kind);
    let unsupported = || Error::other(format!("{}: values of the type {kind} are not supported", owner.name()));
    out.push(code.ok_or_else(unsupported)? as u8);
    put_count(values.len(), out);
    let validity = values.nulls().filter(|nulls| nulls.null_count() > 0).map(|nulls| nulls.inner().sliced());
    put_block(validity.as_deref().unwrap_or_default(), out);
    if let Some(texts) = values.as_string_opt::<i32>() {
        let offsets = texts.value_offsets();
        let first = offsets[0];
        if first == 0 {
            put_block(offsets.to_byte_slice(), out);
        } else {
            put_block(offsets.iter().map(|offset| offset - first).collect::<Vec<_>>().to_byte_slice(), out);
        }
        put_block(&texts.value_data()[first as usize..offsets[texts.len()] as usize], out);
    } else if let Some(flags) = values.as_boolean_opt() {
        put_block(&flags.values().sliced(), out);
    } else {
        arrow::array::downcast_primitive_array!(values => put_block(values.values().inner(), out), _ => {});
    }
    Ok(())
}

/// Remembers the headers that it has seen, so that similar files share them. Its clones remember together.
#[derive(Clone, Default)]
pub struct Decoder(Arc<Mutex<Headers>>);

#[derive(Default)]
struct Headers {
    by_bytes: FxHashMap<Box<[u8]>, Arc<Header>>,
    remembered_bytes: usize,
}

impl Headers {
    /// The header that the next bytes spell.
    fn take(&mut self, cursor: &mut Cursor) -> Result<Arc<Header>> {
        let length = cursor.count()? as usize;
        let mut within = Cursor { ..*cursor };
        let bytes = cursor.take(length)?;
        if let Some(header) = self.by_bytes.get(bytes) {
            return Ok(header.clone());
        }
        let name = within.text()?;
        let dimensions = (0..within.count()?).map(|_| within.text()).collect::<Result<_>>()?;
        let header = Arc::new(Header { name, dimensions, attributes: within.attributes()? });
        self.remembered_bytes += length;
        if self.remembered_bytes > MAX_REMEMBERED_BYTES {
            *self = Self::default();
        }
        self.by_bytes.insert(bytes.into(), header.clone());
        Ok(header)
    }
}

impl Decoder {
    /// Reads one dataset. Its values point into the buffer.
    pub fn decode(&self, buffer: &Buffer) -> Result<Dataset> {
        self.decode_beside_shards(buffer, None)
    }

    /// As [`Self::decode`], for a dataset whose tiles are in `shards`.
    pub fn decode_beside_shards(&self, buffer: &Buffer, shards: Option<&Arc<dyn Source>>) -> Result<Dataset> {
        let mut cursor = Cursor { buffer, position: 0 };
        let attributes = cursor.attributes()?;
        let count = cursor.count()? as usize;
        let mut variables = Vec::with_capacity(count.min(1024));
        for _ in 0..count {
            variables.push(self.variable(&mut cursor, shards)?);
        }
        let record = Record { structure: cursor.block()?, patches: cursor.block()? };
        Ok(Dataset { attributes, variables, encoding: Some(record).filter(|record| !record.structure.is_empty()) })
    }

    fn variable(&self, cursor: &mut Cursor, shards: Option<&Arc<dyn Source>>) -> Result<Variable> {
        let header = self.0.lock().expect("not poisoned").take(cursor)?;
        let shape: Vec<u32> = header.dimensions.iter().map(|_| cursor.count()).collect::<Result<_>>()?;
        let values: Values = match cursor.take(1)?[0] {
            TILES => cursor.tiles(shards.ok_or_else(malformed)?)?.into(),
            code => cursor.array(code)?.into(),
        };
        if shape.iter().fold(1usize, |all, &size| all.saturating_mul(size as usize)) != values.len() {
            return Err(malformed());
        }
        Ok(Variable { header, shape, values })
    }
}

fn malformed() -> Error {
    Error::other("a dataset arrived damaged from another process")
}

struct Cursor<'a> {
    buffer: &'a Buffer,
    position: usize,
}

impl<'a> Cursor<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        let bytes = self.buffer.get(self.position..).and_then(|rest| rest.get(..length)).ok_or_else(malformed)?;
        self.position += length;
        Ok(bytes)
    }

    fn count(&mut self) -> Result<u32> {
        Ok(u32::from_ne_bytes(self.take(4)?.try_into().expect("four bytes")))
    }

    fn bits(&mut self) -> Result<u64> {
        Ok(u64::from_ne_bytes(self.take(8)?.try_into().expect("eight bytes")))
    }

    fn text(&mut self) -> Result<String> {
        let length = self.count()? as usize;
        Ok(std::str::from_utf8(self.take(length)?).map_err(|_| malformed())?.into())
    }

    fn block_bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.bits()? as usize;
        self.position = self.position.next_multiple_of(8);
        self.take(length)
    }

    /// The first `length` bytes of the latest `taken`, without a copy.
    fn latest(&self, taken: usize, length: usize) -> Buffer {
        self.buffer.slice_with_length(self.position - taken, length)
    }

    fn block(&mut self) -> Result<Buffer> {
        let length = self.block_bytes()?.len();
        Ok(self.latest(length, length))
    }

    /// A block of a bit for each of `count` values, unless it is empty.
    fn flags(&mut self, count: usize) -> Result<Option<BooleanBuffer>> {
        match self.block_bytes()? {
            [] => Ok(None),
            bytes if bytes.len() * 8 < count => Err(malformed()),
            bytes => Ok(Some(BooleanBuffer::new(self.latest(bytes.len(), bytes.len()), 0, count))),
        }
    }

    /// A block that starts with `count` numbers.
    fn numbers<T: ArrowNativeType>(&mut self, count: usize) -> Result<ScalarBuffer<T>> {
        let block = self.block_bytes()?;
        let bytes = block.get(..count * size_of::<T>()).ok_or_else(malformed)?;
        let is_aligned = bytes.as_ptr().cast::<T>().is_aligned();
        Ok(if is_aligned { self.latest(block.len(), bytes.len()) } else { Buffer::from_slice_ref(bytes) }.into())
    }

    fn array(&mut self, code: u8) -> Result<ArrayRef> {
        let kind = TYPES.get(usize::from(code)).ok_or_else(malformed)?;
        let count = self.count()? as usize;
        let nulls = self.flags(count)?.map(NullBuffer::new).filter(|nulls| nulls.null_count() > 0);
        macro_rules! primitive {
            ($T:ty) => {
                Arc::new(PrimitiveArray::<$T>::new(self.numbers(count)?, nulls))
            };
        }
        Ok(downcast_primitive! {
            kind => (primitive),
            DataType::Boolean => {
                let flags = self.flags(count)?.or_else(|| (count == 0).then(|| BooleanBuffer::new_unset(0)));
                Arc::new(BooleanArray::new(flags.ok_or_else(malformed)?, nulls))
            }
            _ => {
                let offsets: ScalarBuffer<i32> = self.numbers(count + 1)?;
                if offsets[0] < 0 || !offsets.is_sorted() {
                    return Err(malformed());
                }
                Arc::new(StringArray::try_new(OffsetBuffer::new(offsets), self.block()?, nulls).map_err(Error::other)?)
            }
        })
    }

    fn tiles(&mut self, shards: &Arc<dyn Source>) -> Result<Tiles> {
        let description = Description::parse(&self.text()?).ok_or_else(malformed)?;
        let shard = Shard { source: shards.clone(), start: self.bits()?, size: self.bits()? };
        let code = self.take(1)?[0];
        Ok(Tiles::new(description.into(), shard, self.array(code)?))
    }

    fn item(&mut self) -> Result<Item> {
        Ok(match self.take(1)?[0] {
            b'i' => Item::Int(self.bits()? as i64),
            b'u' => Item::unsigned(self.bits()?),
            b'f' => Item::Float(f64::from_bits(self.bits()?)),
            b'b' => Item::Bool(self.bits()? != 0),
            b't' => Item::Text(self.text()?),
            _ => return Err(malformed()),
        })
    }

    fn attributes(&mut self) -> Result<Attributes> {
        let count = self.count()?;
        let attribute = |_| {
            let name = self.text()?;
            Ok(match self.count()? {
                ONE => (name, Attribute::One(self.item()?)),
                count => (name, Attribute::Many((0..count).map(|_| self.item()).collect::<Result<_>>()?)),
            })
        };
        (0..count).map(attribute).collect()
    }
}
