//! Has zarrs find and decode the chunks of one array.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ndkeep_plugin::{Error, ErrorKind, Result, Slab, Values};
use serde_json::{Value, json};
use zarrs::array::{Array, ArrayBytes, ArrayError, ArraySubset, CodecError};
use zarrs::storage::{ReadableListableStorage, ReadableListableStorageTraits};

use crate::element::{Element, Leaf, Scalar};
use crate::store::storage_error;
use crate::{chunk_keys, codecs};

/// A chunk is decoded whole, however little of it is wanted.
pub const MAX_CHUNK_BYTES: u64 = 4 << 30;

pub struct Chunks {
    array: Array<dyn ReadableListableStorageTraits>,
    element_width: usize,
    is_transposed: bool,
}

impl Chunks {
    pub fn open(storage: &ReadableListableStorage, path: &str, mut metadata: Value, element: &Element) -> Result<Self> {
        let is_v2 = metadata["zarr_format"] == 2;
        // WORKAROUND for zarrs, which crashes on a scalar in order F. `zarrs_faults.rs` shows when this can go.
        if is_v2 && metadata["shape"] == json!([]) {
            metadata["order"] = "C".into();
        }
        let chain = codecs::rewrite(&mut metadata)?;
        let chunk = if is_v2 { &metadata["chunks"] } else { &metadata["chunk_grid"]["configuration"]["chunk_shape"] };
        let sizes = chunk.as_array().into_iter().flatten().filter_map(Value::as_u64);
        if sizes.fold(element.width as u64, u64::saturating_mul) > MAX_CHUNK_BYTES && !chain.is_sharded {
            let message = format!("one of its chunks takes more than {} GiB", MAX_CHUNK_BYTES >> 30);
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        respell_type_and_fill(&mut metadata, element);
        chunk_keys::follow_the_store(storage, path, &mut metadata)?;
        let metadata = serde_json::from_value(metadata)
            .map_err(|_| Error::corrupt("its metadata does not follow the Zarr specification"))?;
        let array = Array::new_with_metadata(storage.clone(), &format!("/{path}"), metadata);
        Ok(Self {
            array: array.map_err(Error::unsupported)?,
            element_width: element.width,
            is_transposed: chain.is_transposed,
        })
    }

    pub fn read(&self, leaf: &Leaf, slab: Slab) -> Result<Values> {
        let subset =
            ArraySubset::new_with_start_shape(slab.start.to_vec(), slab.count.to_vec()).map_err(Error::corrupt)?;
        if self.is_transposed && matches!(leaf.scalar, Scalar::VariableLength(_)) {
            return self.read_through_whole_chunks(leaf, &subset);
        }
        self.values(leaf, self.array.retrieve_array_subset(&subset).map_err(read_error)?)
    }

    /// WORKAROUND for zarrs, which fails on a part of a transposed chunk of strings. `zarrs_faults.rs` shows when this
    /// can go.
    fn read_through_whole_chunks(&self, leaf: &Leaf, wanted: &ArraySubset) -> Result<Values> {
        let chunks = self.array.chunks_in_array_subset(wanted).map_err(Error::corrupt)?;
        let chunks = chunks.ok_or_else(|| Error::corrupt("its chunks do not cover its shape"))?;
        let covered = self.array.chunks_subset(&chunks).map_err(read_error)?;
        let values = self.values(leaf, self.array.retrieve_chunks(&chunks).map_err(read_error)?)?;
        let within = wanted.relative_to(covered.start()).map_err(Error::corrupt)?;
        Ok(values.cropped(covered.shape(), Slab { start: within.start(), count: within.shape() }))
    }

    fn values(&self, leaf: &Leaf, bytes: ArrayBytes) -> Result<Values> {
        match bytes {
            ArrayBytes::Fixed(bytes) => leaf.values(bytes.into_owned(), self.element_width),
            other => {
                let texts = other.into_variable().map_err(Error::unsupported)?;
                Ok(Values::text(leaf.kind(), texts.offsets().windows(2).map(|ends| &texts.bytes()[ends[0]..ends[1]])))
            }
        }
    }
}

fn read_error(error: ArrayError) -> Error {
    match error {
        ArrayError::StorageError(error) | ArrayError::CodecError(CodecError::StorageError(error)) => {
            storage_error(error)
        }
        error => Error::corrupt(format!("a chunk cannot be decoded: {error}")),
    }
}

/// Gives them the spelling that zarrs takes.
fn respell_type_and_fill(metadata: &mut Value, element: &Element) {
    let is_v2 = metadata["zarr_format"] == 2;
    let fill = metadata["fill_value"].take();
    metadata["fill_value"] = match (element.leaves[0].scalar, fill.as_str()) {
        _ if element.is_raw && is_v2 => BASE64_STANDARD.encode(element.fill_bytes(&fill)).into(),
        _ if element.is_raw => element.fill_bytes(&fill).into(),
        (Scalar::VariableLength(_), None) if is_v2 => "".into(),
        _ if is_v2 && fill.is_null() && element.leaves.len() == 2 => json!([0.0, 0.0]),
        (_, Some(text)) => text.trim_start_matches('\0').into(),
        _ => fill,
    };
    match (is_v2, metadata["dtype"].as_str()) {
        (true, _) if element.is_raw => metadata["dtype"] = format!("|V{}", element.width).into(),
        (false, _) if element.is_raw => metadata["data_type"] = format!("r{}", 8 * element.width).into(),
        // libnetcdf gives a single byte a byte order.
        (true, Some(dtype)) if element.width == 1 => metadata["dtype"] = dtype.replace(['<', '>'], "|").into(),
        _ => {}
    }
}
