//! Stores that libnetcdf has written, in which some metadata means something else than it does to zarr-python.

use serde_json::{Value, json};

use crate::tree::Node;

const MARK: &str = "_NCProperties";

/// Whether a key or an attribute is one in which libnetcdf keeps its own books.
pub fn is_bookkeeping(name: &str) -> bool {
    name == MARK || name.to_ascii_lowercase().starts_with("_nczarr_")
}

/// Makes the arrays of such a store say what libnetcdf means. The first node is the root.
pub fn respell(nodes: &mut [Node]) {
    let mark = nodes.first().and_then(|root| root.attributes.get(MARK)?.as_str());
    if !mark.is_some_and(|mark| mark.contains("nczarr=")) {
        return;
    }
    for Node { array, attributes, .. } in nodes {
        let Some(metadata) = array else { continue };
        let dtype = metadata.get("dtype").and_then(Value::as_str).unwrap_or_default();
        let width = dtype.get(2..).and_then(|width| width.parse::<usize>().ok());
        match dtype.get(1..) {
            // Up to 4.9.0, this is a char of one byte.
            Some("U1") => metadata["dtype"] = json!("|S1"),
            // It gives bytes a default fill too, which marks nothing in NetCDF.
            Some("i1" | "u1") if !attributes.contains_key("_FillValue") => {
                attributes.insert("_FillValue".into(), Value::Null);
            }
            _ => {}
        }
        for filter in metadata.get_mut("filters").and_then(Value::as_array_mut).into_iter().flatten() {
            if filter["id"] == "shuffle" && (filter["elementsize"] == 0 || filter["elementsize"] == "0") {
                filter["elementsize"] = json!(width);
            }
        }
    }
}
