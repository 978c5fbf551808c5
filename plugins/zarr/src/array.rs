//! One array: its variables, and their attributes as xarray means them.

use ndkeep_plugin::{Describer, Error, Result, Slab, Type, Values};
use serde_json::Value;
use zarrs::storage::ReadableListableStorage;

use crate::chunks::Chunks;
use crate::dimensions::{self, Dimensions};
use crate::element::{Element, Scalar};
use crate::libnetcdf::is_bookkeeping;
use crate::tree::Object;
use crate::{fill, json};

const FILL: &str = "_FillValue";
const MAX_ELEMENT_BYTES: usize = 1 << 20;

pub struct StoredArray {
    /// A missing codec matters only if the array is read.
    chunks: Result<Chunks>,
    element: Element,
    /// Whether it is a scalar that is stored with the shape `[1]`.
    is_wrapped_scalar: bool,
}

impl StoredArray {
    /// `None` for an array that is left out.
    pub fn describe(
        storage: &ReadableListableStorage,
        path: &str,
        mut metadata: Object,
        mut attributes: Object,
        all_dimensions: &Dimensions,
        out: &mut Describer,
    ) -> Result<Option<Self>> {
        let name = if path.is_empty() { "data" } else { path };
        let names = dimensions::names(&metadata, &attributes).cloned();
        metadata.retain(|key, _| !is_bookkeeping(key));
        attributes.retain(|key, _| !is_bookkeeping(key) && key != dimensions::ATTRIBUTE);
        let mut metadata = Value::Object(metadata);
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

        fill::respell_number(&mut metadata["fill_value"], &element);
        let fill = match is_v2 {
            true => names.as_ref().and_then(|_| fill::of_v2(&metadata["fill_value"], attributes.get(FILL), &element)),
            // xarray spells it as a text of its own.
            false => attributes.get(FILL).filter(|fill| fill.is_string()).cloned(),
        };
        let fills: Vec<_> = element.leaves.iter().map(|leaf| fill::attribute(&element, leaf, fill.as_ref()?)).collect();
        let chunks = Chunks::open(storage, path, metadata.clone(), &element);
        // xarray writes NetCDF's char arrays so.
        if let [leaf] = element.leaves.as_mut_slice()
            && leaf.scalar == Scalar::Bytes
            && element.width == 1
            && names.is_some()
        {
            leaf.scalar = Scalar::Plain(Type::Char);
        }
        let dimensions = all_dimensions.of_array(path, names.as_deref(), &shape);
        for (leaf, fill) in element.leaves.iter().zip(fills) {
            let owner = out.variable(&format!("{name}{}", leaf.suffix), leaf.kind(), &dimensions);
            if let Some(bytes) = leaf.text_bytes(&metadata["fill_value"]) {
                out.text_size(owner, bytes as u64);
            }
            let is_replaced = |key: &str, value: &Value| key == FILL && (fill.is_some() || value.is_null());
            for (key, value) in attributes.iter().filter(|(key, value)| !is_replaced(key, value)) {
                out.attribute(owner, key, &json::attribute(value));
            }
            fill.iter().for_each(|fill| out.attribute(owner, FILL, fill));
            if !attributes.contains_key(FILL) {
                out.doubt_fill(owner);
            }
        }
        Ok(Some(Self { chunks, element, is_wrapped_scalar: dimensions.len() < shape.len() }))
    }

    pub fn leaves(&self) -> usize {
        self.element.leaves.len()
    }

    pub fn read(&self, leaf: usize, slab: Slab) -> Result<Values> {
        let chunks = self.chunks.as_ref().map_err(Clone::clone)?;
        let slab = if self.is_wrapped_scalar { Slab { start: &[0], count: &[1] } } else { slab };
        chunks.read(&self.element.leaves[leaf], slab)
    }
}
