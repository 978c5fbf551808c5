//! Each test passes while zarrs has a fault that we work around. When one fails, its WORKAROUND can go.

use std::sync::Arc;

use serde_json::json;
use zarrs::array::codec::Fletcher32Codec;
use zarrs::array::{Array, ArraySubset, BytesRepresentation, BytesToBytesCodecTraits, CodecOptions};
use zarrs::storage::store::MemoryStore;

#[test]
fn fletcher32_refuses_a_sound_chunk_of_odd_length() {
    let decode = |stored: &[u8]| {
        let size = BytesRepresentation::UnboundedSize;
        Fletcher32Codec::new().decode(stored.into(), &size, &CodecOptions::default()).is_ok()
    };
    assert!(decode(&[1, 2, 2, 1, 2, 1]));
    assert!(!decode(&[1, 2, 3, 2, 4, 4, 5]));
}

#[test]
fn a_part_of_a_transposed_chunk_of_strings_cannot_be_read() {
    let metadata = json!({
        "zarr_format": 2, "shape": [3, 4], "chunks": [3, 4], "dtype": "|O", "order": "F",
        "fill_value": null, "filters": [{"id": "vlen-utf8"}], "compressor": null,
    });
    let store = Arc::new(MemoryStore::new());
    let array = Array::new_with_metadata(store, "/", serde_json::from_value(metadata).unwrap()).unwrap();
    let texts: Vec<String> = (0..12).map(|number| number.to_string()).collect();
    array.store_chunk(&[0, 0], texts.clone()).unwrap();
    assert_eq!(array.retrieve_chunk::<Vec<String>>(&[0, 0]).unwrap(), texts);
    assert!(array.retrieve_array_subset::<Vec<String>>(&ArraySubset::new_with_shape(vec![2, 3])).is_err());
}

/// zarrs unwraps this error unchecked, so opening such an array is undefined behaviour and cannot be tried here.
#[test]
fn a_scalar_has_no_order_f() {
    assert!(zarrs::array::codec::TransposeOrder::new(&[]).is_err());
}
