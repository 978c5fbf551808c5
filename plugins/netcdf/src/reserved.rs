//! The HDF5 attributes in which libnetcdf keeps its own books.

const HIDDEN: [&str; 8] = [
    "CLASS",
    "NAME",
    "DIMENSION_LIST",
    "REFERENCE_LIST",
    "_NCProperties",
    "_Netcdf4Coordinates",
    "_Netcdf4Dimid",
    "_nc3_strict",
];
const UNCERTAIN: [&str; 8] =
    ["_ARRAY_DIM", "_Codecs", "_Format", "_IsNetcdf4", "_NCZARR", "_nczarr", "_Quantize", "_Superblock"];

pub fn is_hidden(name: &str) -> bool {
    HIDDEN.contains(&name)
}

/// Whether libnetcdf shows these depends on its version.
pub fn may_be_hidden(name: &str) -> bool {
    UNCERTAIN.iter().any(|start| name.starts_with(start))
}
