//! Turns a NetCDF, HDF5 or Zarr file into decoded datasets.
//!
//! **This library is unstable.** It is a crate of its own so that it builds and tests without Lance.
//!
//! [`formats`] opens a file with a plugin, which describes it as it is stored. [`cf`] plans how each variable is
//! decoded. [`extract`] applies a recipe's `read` options, and reads the file as one [`dataset`] or as several.
//! A large variable may stay as it is stored, in [`tiles`].
//! What decoding uses up is kept in an [`encoding`] record. What goes wrong on the way is a [`failure`] or a [`warning`].

pub mod cf;
pub mod dataset;
pub mod encoding;
pub mod extract;
pub mod failure;
pub mod formats;
pub mod secrets;
pub mod spelling;
pub mod tiles;
pub mod warning;
