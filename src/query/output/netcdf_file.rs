//! The calls to libnetcdf that write a file with one dimension.

use std::ffi::{CStr, CString, c_int};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType;
use netcdf_sys as nc;

use crate::error::{Error, Result};

/// A NetCDF-4 file that is being written. It has no name, so nothing is left of it if the process dies.
///
/// libnetcdf is for one thread at a time. Only workers read with it, so here it has no other user.
pub struct NetcdfFile {
    id: c_int,
    dimension: c_int,
    content: File,
}

fn check(status: c_int) -> Result<()> {
    if status == nc::NC_NOERR {
        return Ok(());
    }
    // SAFETY: libnetcdf returns a static, terminated string for every status.
    let cause = unsafe { CStr::from_ptr(nc::nc_strerror(status)) }.to_string_lossy();
    Err(in_temporary_folder(cause))
}

/// The error for a failure where the file is put together.
pub fn in_temporary_folder(cause: impl std::fmt::Display) -> Error {
    Error::stopped(format!("the answer cannot be written as NetCDF in {}: {cause}", std::env::temp_dir().display()))
        .hint("free space there, or set TMPDIR to another folder")
}

fn terminated(text: impl Into<Vec<u8>>) -> Result<CString> {
    CString::new(text).map_err(|_| {
        Error::stopped("the answer has text with a NUL character, which NetCDF cannot hold").hint("use Parquet")
    })
}

fn type_of(kind: &DataType) -> nc::nc_type {
    match kind {
        DataType::Int8 => nc::NC_BYTE,
        DataType::Int16 => nc::NC_SHORT,
        DataType::Int32 => nc::NC_INT,
        DataType::Int64 => nc::NC_INT64,
        DataType::UInt8 => nc::NC_UBYTE,
        DataType::UInt16 => nc::NC_USHORT,
        DataType::UInt32 => nc::NC_UINT,
        DataType::UInt64 => nc::NC_UINT64,
        DataType::Float32 => nc::NC_FLOAT,
        DataType::Float64 => nc::NC_DOUBLE,
        _ => nc::NC_STRING,
    }
}

impl NetcdfFile {
    /// Starts a file whose dimension has this name and length.
    pub fn create(dimension: &str, length: usize) -> Result<Self> {
        let named = tempfile::NamedTempFile::with_prefix("ndkeep-");
        let (content, path) = named.map_err(in_temporary_folder)?.into_parts();
        let mut file = Self { id: 0, dimension: 0, content };
        let (place, dimension) = (terminated(path.as_os_str().as_bytes())?, terminated(dimension)?);
        // SAFETY: the strings are terminated, and the results point to numbers that outlive the calls.
        unsafe {
            check(nc::nc_create(place.as_ptr(), nc::NC_NETCDF4 | nc::NC_CLOBBER, &mut file.id))?;
            check(nc::nc_def_dim(file.id, dimension.as_ptr(), length, &mut file.dimension))?;
        }
        Ok(file)
    }

    /// Adds a variable of numbers or text, and gives its id. `fill` is one value of its type.
    pub fn define(
        &self,
        name: &str,
        kind: &DataType,
        fill: Option<&dyn Array>,
        attributes: &[(&str, String)],
    ) -> Result<c_int> {
        let mut variable = 0;
        let stored_name = terminated(name)?;
        // SAFETY: the name is terminated, and there is the one dimension that the call is told of.
        match unsafe { nc::nc_def_var(self.id, stored_name.as_ptr(), type_of(kind), 1, &self.dimension, &mut variable) }
        {
            nc::NC_EBADNAME | nc::NC_EMAXNAME | nc::NC_ENAMEINUSE => {
                return Err(Error::usage(format!("NetCDF does not allow the name `{name}`"))
                    .hint("give the column a plain name with AS"));
            }
            status => check(status)?,
        }
        if let Some(fill) = fill.filter(|fill| fill.data_type() == kind && fill.len() == 1) {
            let fill = fill.to_data();
            // SAFETY: the buffer holds one value of the variable's type.
            check(unsafe { nc::nc_def_var_fill(self.id, variable, 0, fill.buffers()[0].as_ptr().cast()) })?;
        }
        for (name, value) in attributes {
            let name = terminated(*name)?;
            // SAFETY: the name is terminated, and the value has the length that is given.
            check(unsafe {
                nc::nc_put_att_text(self.id, variable, name.as_ptr(), value.len(), value.as_ptr().cast())
            })?;
        }
        Ok(variable)
    }

    /// Writes values from the position `start` on. They have the variable's type, and no nulls.
    pub fn put(&self, variable: c_int, start: usize, values: &dyn Array) -> Result<()> {
        let mut kind = 0;
        // SAFETY: the result points to a number that outlives the call.
        check(unsafe { nc::nc_inq_vartype(self.id, variable, &mut kind) })?;
        assert_eq!(kind, type_of(values.data_type()), "libnetcdf would read the values as another type");
        let count = values.len();
        if kind == nc::NC_STRING {
            let texts = values.as_string::<i32>().iter().map(|text| terminated(text.unwrap_or_default()));
            let texts = texts.collect::<Result<Vec<_>>>()?;
            let pointers: Vec<_> = texts.iter().map(|text| text.as_ptr()).collect();
            // SAFETY: there are `count` pointers, each to a terminated string that outlives the call.
            return check(unsafe { nc::nc_put_vara(self.id, variable, &start, &count, pointers.as_ptr().cast()) });
        }
        let numbers = values.to_data();
        // SAFETY: the buffer of a primitive array starts at its first value, and holds `count` of the variable's type.
        check(unsafe { nc::nc_put_vara(self.id, variable, &start, &count, numbers.buffers()[0].as_ptr().cast()) })
    }

    /// Closes the file, and gives it to be read from its start.
    pub fn finish(self) -> Result<File> {
        // SAFETY: the file is open, and nothing uses its id afterwards.
        check(unsafe { nc::nc_close(self.id) })?;
        Ok(self.content)
    }
}
