//! One array: its variables, their attributes as xarray means them, and their values.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ndkeep_plugin::{Describer, Dimension, Error, ErrorKind, Result, Slab, Type, Values};
use serde_json::{Value, json};
use zarrs::array::{Array, ArrayBytes, ArrayError, ArraySubset, CodecError};
use zarrs::storage::{ReadableListableStorage, ReadableListableStorageTraits};

use crate::element::{Element, Leaf, Scalar};
use crate::store::storage_error;
use crate::tree::Object;
use crate::{codecs, json};

/// Where xarray keeps the names of a v2 array's dimensions.
const DIMENSIONS: &str = "_ARRAY_DIMENSIONS";
const FILL: &str = "_FillValue";
const MAX_ELEMENT_BYTES: usize = 1 << 20;
/// A chunk is decoded whole, however little of it is wanted.
const MAX_CHUNK_BYTES: u64 = 4 << 30;

pub struct StoredArray {
    /// A missing codec matters only if the array is read.
    chunks: Result<Array<dyn ReadableListableStorageTraits>>,
    element: Element,
}

impl StoredArray {
    /// `None` for an array that is left out.
    pub fn describe(
        storage: &ReadableListableStorage,
        path: &str,
        metadata: Object,
        mut attributes: Object,
        out: &mut Describer,
    ) -> Result<Option<Self>> {
        let name = if path.is_empty() { "data" } else { path };
        let metadata = Value::Object(metadata);
        let is_v2 = metadata["zarr_format"] == 2;
        let kind = &metadata[if is_v2 { "dtype" } else { "data_type" }];
        let shape: Vec<u64> = serde_json::from_value(metadata["shape"].clone())
            .map_err(|_| Error::corrupt(format!("{name} has no valid shape")))?;
        let element = if is_v2 { Element::of_v2(kind, metadata.get("filters")) } else { Element::of_v3(kind) };
        let Some(mut element) =
            element.filter(|element| !element.leaves.is_empty() && element.width <= MAX_ELEMENT_BYTES)
        else {
            out.omit(name, &format!("its type is {kind}"));
            return Ok(None);
        };

        let listed = attributes.shift_remove(DIMENSIONS);
        let names = metadata
            .get("dimension_names")
            .filter(|names| names.is_array())
            .or(listed.as_ref())
            .unwrap_or(&Value::Null);
        let group = &name[..name.rfind('/').map_or(0, |slash| slash + 1)];
        let dimension = |(axis, &size): (usize, &u64)| match names[axis].as_str().filter(|name| !name.is_empty()) {
            Some(name) => Dimension { name: format!("{group}{name}"), size },
            None => Dimension::unnamed(size),
        };
        let dimensions: Vec<Dimension> = shape.iter().enumerate().map(dimension).collect();
        let fill = match element.leaves.as_slice() {
            [leaf] if is_v2 && listed.is_some() => fill_attribute(leaf, &metadata["fill_value"]),
            [leaf] if !is_v2 => {
                attributes.get(FILL).filter(|fill| fill.is_string()).and_then(|fill| fill_attribute(leaf, fill))
            }
            _ => None,
        };
        let chunks = open(storage, path, metadata.clone(), &element);
        // xarray writes NetCDF's char arrays so.
        if let [leaf] = element.leaves.as_mut_slice()
            && leaf.scalar == Scalar::Bytes
            && element.width == 1
            && names.is_array()
        {
            leaf.scalar = Scalar::Plain(Type::Char);
        }
        for leaf in &element.leaves {
            let owner = out.variable(&format!("{name}{}", leaf.suffix), leaf.kind(), &dimensions);
            if let Some(bytes) = leaf.text_bytes(&metadata["fill_value"]) {
                out.text_size(owner, bytes as u64);
            }
            for (key, value) in attributes.iter().filter(|(key, _)| fill.is_none() || *key != FILL) {
                out.attribute(owner, key, &json::attribute(value));
            }
            fill.iter().for_each(|fill| out.attribute(owner, FILL, fill));
        }
        Ok(Some(Self { chunks, element }))
    }

    pub fn leaves(&self) -> usize {
        self.element.leaves.len()
    }

    pub fn read(&self, leaf: usize, slab: Slab) -> Result<Values> {
        let array = self.chunks.as_ref().map_err(Clone::clone)?;
        let leaf = &self.element.leaves[leaf];
        let subset =
            ArraySubset::new_with_start_shape(slab.start.to_vec(), slab.count.to_vec()).map_err(Error::corrupt)?;
        let bytes: ArrayBytes = array.retrieve_array_subset(&subset).map_err(|error| match error {
            ArrayError::StorageError(error) | ArrayError::CodecError(CodecError::StorageError(error)) => {
                storage_error(error)
            }
            error => Error::corrupt(format!("a chunk cannot be decoded: {error}")),
        })?;
        match bytes {
            ArrayBytes::Fixed(bytes) => leaf.values(bytes.into_owned(), self.element.width),
            other => {
                let texts = other.into_variable().map_err(Error::unsupported)?;
                Ok(Values::text(leaf.kind(), texts.offsets().windows(2).map(|ends| &texts.bytes()[ends[0]..ends[1]])))
            }
        }
    }
}

/// A v2 `fill_value`, or a v3 `_FillValue` that xarray has encoded.
fn fill_attribute(leaf: &Leaf, fill: &Value) -> Option<Values> {
    let decoded = || BASE64_STANDARD.decode(fill.as_str()?).ok();
    let real = || {
        let spelled = fill.as_str().and_then(|text| text.parse().ok());
        json::real(fill).or(spelled).or_else(|| Some(f64::from_le_bytes(decoded()?.try_into().ok()?)))
    };
    match leaf.scalar {
        Scalar::Half => Some(Values::fixed(Type::Float32, half::f16::from_f64(real()?).to_f32().to_ne_bytes().into())),
        Scalar::Plain(Type::Float32) => Some(Values::fixed(Type::Float32, (real()? as f32).to_ne_bytes().into())),
        Scalar::Plain(Type::Float64) => Some(Values::fixed(Type::Float64, real()?.to_ne_bytes().into())),
        Scalar::Plain(_) => fill.is_number().then(|| json::attribute(fill)),
        Scalar::Bytes | Scalar::VariableLength(Type::Bytes) => Some(Values::text(Type::Bytes, [decoded()?])),
        Scalar::Utf32 | Scalar::VariableLength(_) => fill.is_string().then(|| json::attribute(fill)),
        Scalar::Instant(_) | Scalar::Months(_) | Scalar::Duration(_) => None,
    }
}

fn open(
    storage: &ReadableListableStorage,
    path: &str,
    mut metadata: Value,
    element: &Element,
) -> Result<Array<dyn ReadableListableStorageTraits>> {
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
    if element.is_raw {
        let (key, raw) = if is_v2 {
            ("dtype", format!("|V{}", element.width))
        } else {
            ("data_type", format!("r{}", 8 * element.width))
        };
        metadata[key] = json!(raw);
    }
    let chunk = if is_v2 { &metadata["chunks"] } else { &metadata["chunk_grid"]["configuration"]["chunk_shape"] };
    let sizes = chunk.as_array().into_iter().flatten().filter_map(Value::as_u64);
    let codecs = codecs::names(&metadata);
    codecs::check(&codecs)?;
    if sizes.fold(element.width as u64, u64::saturating_mul) > MAX_CHUNK_BYTES
        && !codecs.iter().any(|name| name.contains("sharding"))
    {
        return Err(Error::new(
            ErrorKind::TooLarge,
            format!("one of its chunks takes more than {} GiB", MAX_CHUNK_BYTES >> 30),
        ));
    }
    let metadata = serde_json::from_value(metadata.clone())
        .map_err(|_| Error::corrupt("its metadata does not follow the Zarr specification"))?;
    Array::new_with_metadata(storage.clone(), &format!("/{path}"), metadata)
        .map_err(|error| Error::unsupported(format!("{error} (its codecs are {})", codecs.join(", "))))
}
