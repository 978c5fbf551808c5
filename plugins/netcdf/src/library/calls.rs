//! The calls into libnetcdf, made safe.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use ndkeep_plugin::{Error, ErrorKind, Result, Slab, Type, Values};
use netcdf_sys::*;

pub const GLOBAL: c_int = NC_GLOBAL;

pub fn atomic_type(code: nc_type) -> Option<Type> {
    use Type::*;
    let by_code = [Int8, Char, Int16, Int32, Float32, Float64, UInt8, UInt16, UInt32, Int64, UInt64, Bytes];
    by_code.get((code as usize).wrapping_sub(1)).copied()
}

pub fn check(status: c_int) -> Result<()> {
    let kind = match status {
        NC_NOERR => return Ok(()),
        1.. => ErrorKind::Unreadable,
        // These say that NetCDF, or this build of it, lacks something which the file uses.
        NC_ENOTBUILT | NC_ENOFILTER | NC_EBADTYPID | NC_EBADCLASS | NC_EMAXNAME | NC_EMAXDIMS | NC_EBADNAME => {
            ErrorKind::Unsupported
        }
        _ => ErrorKind::Corrupt,
    };
    // SAFETY: libnetcdf returns static text for any status.
    let reason = unsafe { CStr::from_ptr(nc_strerror(status)) }.to_string_lossy();
    Err(Error::new(kind, format!("libnetcdf reports: {reason}")))
}

/// Runs a call that writes a name of at most NC_MAX_NAME bytes.
pub fn name(call: impl FnOnce(*mut c_char) -> c_int) -> Result<CString> {
    let mut buffer = [0u8; 4 * NC_MAX_NAME as usize];
    check(call(buffer.as_mut_ptr().cast()))?;
    Ok(CStr::from_bytes_until_nul(&buffer).unwrap_or_default().to_owned())
}

/// Runs a call that counts identifiers when its second argument is null, and else writes them there.
pub fn identifiers(call: impl Fn(*mut c_int, *mut c_int) -> c_int) -> Result<Vec<c_int>> {
    let mut count = 0;
    check(call(&mut count, null_mut()))?;
    let mut all = vec![0; count as usize];
    check(call(&mut count, all.as_mut_ptr()))?;
    Ok(all)
}

/// Runs a call that writes `count` values of `kind`.
fn values(kind: Type, count: usize, call: impl FnOnce(*mut c_void) -> c_int) -> Result<Values> {
    let call = |buffer| if count == 0 { Ok(()) } else { check(call(buffer)) };
    if let Some(width) = kind.width() {
        let mut bytes = vec![0u8; count * width];
        call(bytes.as_mut_ptr().cast())?;
        return Ok(Values::fixed(kind, bytes));
    }
    let mut strings = vec![null_mut::<c_char>(); count];
    call(strings.as_mut_ptr().cast())?;
    // SAFETY: libnetcdf has written a null pointer or a string of its own to each place; they are freed after use.
    unsafe {
        let texts = strings.iter().map(|&text| if text.is_null() { &[][..] } else { CStr::from_ptr(text).to_bytes() });
        let values = Values::text(kind, texts);
        nc_free_string(count, strings.as_mut_ptr());
        Ok(values)
    }
}

pub struct File(pub Group);

impl File {
    pub fn open(path: &Path) -> Result<Self> {
        // Without "//" in it, libnetcdf cannot take the path for a URL.
        let path: std::path::PathBuf = std::path::absolute(path)?.components().collect();
        let path = CString::new(path.as_os_str().as_bytes()).map_err(Error::corrupt)?;
        let mut id = 0;
        // SAFETY: a NUL-terminated path and room for the identifier.
        check(unsafe { nc_open(path.as_ptr(), NC_NOWRITE, &mut id) })?;
        Ok(Self(Group(id)))
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the file is open, and is closed once.
        unsafe { nc_close(self.0.0) };
    }
}

#[derive(Clone, Copy)]
pub struct Group(pub c_int);

pub struct VariableInfo {
    pub name: String,
    pub type_code: nc_type,
    pub dimensions: Vec<c_int>,
}

// SAFETY, for every block below: libnetcdf checks identifiers, accepts null for any result that is not
// wanted, and gets buffers of the sizes that it has just reported or that the helpers above provide.
impl Group {
    pub fn name(self) -> Result<String> {
        Ok(name(|into| unsafe { nc_inq_grpname(self.0, into) })?.to_string_lossy().into_owned())
    }

    pub fn groups(self) -> Result<Vec<Self>> {
        Ok(identifiers(|count, ids| unsafe { nc_inq_grps(self.0, count, ids) })?.into_iter().map(Self).collect())
    }

    pub fn dimensions(self) -> Result<Vec<c_int>> {
        identifiers(|count, ids| unsafe { nc_inq_dimids(self.0, count, ids, 0) })
    }

    pub fn unlimited_dimensions(self) -> Result<Vec<c_int>> {
        identifiers(|count, ids| unsafe { nc_inq_unlimdims(self.0, count, ids) })
    }

    /// The file's format, as exports call it.
    pub fn format(self) -> Result<&'static str> {
        let mut format = 0;
        check(unsafe { nc_inq_format(self.0, &mut format) })?;
        Ok(match format {
            NC_FORMAT_CLASSIC => "classic",
            NC_FORMAT_64BIT_OFFSET => "offset64",
            NC_FORMAT_64BIT_DATA => "cdf5",
            NC_FORMAT_NETCDF4_CLASSIC => "netcdf4_classic",
            _ => "netcdf4",
        })
    }

    pub fn dimension(self, id: c_int) -> Result<(String, u64)> {
        let mut size = 0;
        let name = name(|into| unsafe { nc_inq_dim(self.0, id, into, &mut size) })?;
        Ok((name.to_string_lossy().into_owned(), size as u64))
    }

    pub fn variables(self) -> Result<Vec<c_int>> {
        identifiers(|count, ids| unsafe { nc_inq_varids(self.0, count, ids) })
    }

    pub fn variable(self, id: c_int) -> Result<VariableInfo> {
        let mut code = 0;
        let name = name(|into| unsafe { nc_inq_var(self.0, id, into, &mut code, null_mut(), null_mut(), null_mut()) })?;
        let dimensions =
            identifiers(|rank, ids| unsafe { nc_inq_var(self.0, id, null_mut(), null_mut(), rank, ids, null_mut()) })?;
        Ok(VariableInfo { name: name.to_string_lossy().into_owned(), type_code: code, dimensions })
    }

    pub fn attribute_count(self, variable: c_int) -> Result<c_int> {
        let mut count = 0;
        check(unsafe { nc_inq_varnatts(self.0, variable, &mut count) })?;
        Ok(count)
    }

    /// Without those whose type the file defines, which only NetCDF-4 can.
    pub fn attributes(self, variable: c_int) -> Result<Vec<(String, Values)>> {
        let attribute = |index| {
            let name = name(|into| unsafe { nc_inq_attname(self.0, variable, index, into) })?;
            let mut code = 0;
            let mut length = 0;
            check(unsafe { nc_inq_att(self.0, variable, name.as_ptr(), &mut code, &mut length) })?;
            let read = |kind| values(kind, length, |into| unsafe { nc_get_att(self.0, variable, name.as_ptr(), into) });
            Ok(atomic_type(code).map(read).transpose()?.map(|values| (name.to_string_lossy().into_owned(), values)))
        };
        (0..self.attribute_count(variable)?).map(attribute).filter_map(Result::transpose).collect()
    }

    pub fn read(self, variable: c_int, kind: Type, slab: Slab) -> Result<Values> {
        // The extra entry gives a scalar something to point at.
        let sizes = |all: &[u64]| all.iter().map(|&size| size as usize).chain([1]).collect::<Vec<_>>();
        let start = sizes(slab.start);
        let count = sizes(slab.count);
        values(kind, slab.len(), |into| unsafe { nc_get_vara(self.0, variable, start.as_ptr(), count.as_ptr(), into) })
    }
}
