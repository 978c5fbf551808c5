//! The two hidden columns of a variable that is in tiles: the description of each row's shard, and the shard as a blob.
//!
//! A shard lies in the data file of its row, so whatever holds for data files holds for tiles. In our batches a blob is
//! only its place in that file. The shard is copied apart from the batch, and need not fit in memory.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, StringArray, StructArray, UInt8Array, UInt32Array, UInt64Array, new_null_array,
};
use arrow::datatypes::{DataType, Field, Schema, UInt8Type, UInt64Type};
use lance::blob::{BlobFieldOptions, blob_field_with_options};
use lance_core::datatypes::{BLOB_V2_DESC_FIELDS, BLOB_V2_DESC_TYPE, BlobKind};
use ndkeep_decode::tiles::Tiles;

use super::options::Compression;
use super::{compressed, names};

/// The field of a column's shards in a table's schema.
pub fn blob_field(name: &str) -> Field {
    // These keep the blobs in the data files when pylance compacts the table.
    let never = i64::MAX as usize;
    let options =
        BlobFieldOptions { inline_size_threshold: Some(never), dedicated_size_threshold: never.try_into().ok() };
    blob_field_with_options(name, true, options)
}

/// That field as a data file has it. Without the mark of a blob, Lance takes the places as we give them.
fn places_field(name: &str) -> Field {
    let packed = HashMap::from([("lance-encoding:packed".into(), "true".into())]);
    Field::new(name, BLOB_V2_DESC_TYPE.clone(), true).with_metadata(packed)
}

/// A schema that was projected from a table, as that of a new data file.
pub fn for_writing(schema: &Schema) -> Schema {
    let fields = schema.fields().iter().map(|field| match names::owner_of_shards(field.name()) {
        Some(_) => places_field(field.name()).into(),
        None => field.clone(),
    });
    Schema::new_with_metadata(fields.collect::<Vec<_>>(), schema.metadata().clone())
}

/// The two columns for rows with these tiles. The places are null until the shards have been written.
pub fn encode(column: &str, tiles: &[Option<&Tiles>], compression: Compression) -> [(Field, ArrayRef); 2] {
    let [descriptions, shards] = names::of_tiles(column);
    let texts: StringArray = tiles.iter().map(|tiles| tiles.map(|tiles| &tiles.description.json)).collect();
    [
        (compressed(Field::new(descriptions, DataType::Utf8, true), compression), Arc::new(texts)),
        (places_field(&shards), new_null_array(&BLOB_V2_DESC_TYPE, tiles.len())),
    ]
}

/// The column for shards at these places of their data file.
pub fn encode_places(places: &[Option<Range<u64>>]) -> ArrayRef {
    let part = |of: fn(&Range<u64>) -> u64| -> ArrayRef {
        Arc::new(UInt64Array::from_iter_values(places.iter().map(|place| place.as_ref().map_or(0, of))))
    };
    let parts: Vec<ArrayRef> = vec![
        Arc::new(UInt8Array::from_value(BlobKind::Inline as u8, places.len())),
        part(|place| place.start),
        part(|place| place.end - place.start),
        Arc::new(UInt32Array::from_value(0, places.len())),
        Arc::new(StringArray::new_repeated("", places.len())),
    ];
    Arc::new(StructArray::new(BLOB_V2_DESC_FIELDS.clone(), parts, Some(places.iter().map(Option::is_some).collect())))
}

/// Where a row's shard starts in its data file, and its size. `None` if it has none there.
pub fn place_of(places: &dyn Array, row: usize) -> Option<(u64, u64)> {
    let places = places.as_struct_opt().filter(|places| places.is_valid(row))?;
    let number = |name| Some(places.column_by_name(name)?.as_primitive_opt::<UInt64Type>()?.value(row));
    let kind = places.column_by_name("kind")?.as_primitive_opt::<UInt8Type>()?.value(row);
    number("position").zip(number("size")).filter(|_| kind == BlobKind::Inline as u8)
}
