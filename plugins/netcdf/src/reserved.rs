//! The HDF5 names and attributes in which libnetcdf keeps its own books.

/// libnetcdf stores a variable under this prefix when a dimension has its name but is not its own.
pub const NON_COORDINATE: &str = "_nc4_non_coord_";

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
