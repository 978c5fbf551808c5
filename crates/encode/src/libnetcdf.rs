//! The calls to libnetcdf that write a file, made safe.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ndkeep_decode::encoding::{Member, NetcdfFormat};
use ndkeep_plugin::Type;
use netcdf_sys::*;

/// Small, as no chunk is written twice and a file may have thousands of variables.
const CHUNK_CACHE_BYTES: usize = 64 << 10;

/// libnetcdf is for one thread at a time. Only workers read with it, so in this process it has no other user.
static LIBRARY: Mutex<()> = Mutex::new(());

/// Why a call has failed.
#[derive(Clone, Copy, Debug)]
pub struct Status(c_int);

/// The result of a call.
pub type Result<T> = std::result::Result<T, Status>;

impl Status {
    /// Whether NetCDF does not allow a name, or has it already.
    pub fn is_about_name(self) -> bool {
        matches!(self.0, NC_EBADNAME | NC_EMAXNAME | NC_ENAMEINUSE)
    }

    /// Whether the disk is the likely cause. libhdf5 does not say more than that it has failed.
    pub fn is_about_disk(self) -> bool {
        self.0 > 0 || self.0 == NC_EHDFERR
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        // SAFETY: libnetcdf returns a static, terminated string for every status.
        f.write_str(&unsafe { CStr::from_ptr(nc_strerror(self.0)) }.to_string_lossy())
    }
}

fn check(status: c_int) -> Result<()> {
    if status == NC_NOERR { Ok(()) } else { Err(Status(status)) }
}

/// Runs a call that takes a name, and writes an identifier.
fn named(name: &str, call: impl FnOnce(*const c_char, *mut c_int) -> c_int) -> Result<c_int> {
    let name = CString::new(name).map_err(|_| Status(NC_EBADNAME))?;
    let mut id = 0;
    check(call(name.as_ptr(), &mut id)).map(|()| id)
}

/// The code of the NetCDF type that holds a plugin's.
pub fn type_code(kind: Type) -> c_int {
    match kind {
        Type::Int8 | Type::Bool => NC_BYTE,
        Type::Int16 => NC_SHORT,
        Type::Int32 => NC_INT,
        Type::UInt8 => NC_UBYTE,
        Type::UInt16 => NC_USHORT,
        Type::UInt32 => NC_UINT,
        Type::UInt64 => NC_UINT64,
        Type::Float32 => NC_FLOAT,
        Type::Float64 => NC_DOUBLE,
        Type::Char => NC_CHAR,
        Type::Bytes | Type::Utf8 => NC_STRING,
        _ => NC_INT64,
    }
}

/// What is written to a variable or an attribute.
#[derive(Clone, Copy)]
pub enum Data<'a> {
    /// Values of a type that has no pointer in it.
    Fixed(&'a [u8]),
    Strings(&'a [CString]),
}

/// A file that is being written. Every value must be, as none is filled in.
pub struct File {
    root: Option<Group>,
    _library: MutexGuard<'static, ()>,
}

/// A group of an open file.
#[derive(Clone, Copy)]
pub struct Group(c_int);

/// A variable, or the owner of a group's attributes.
#[derive(Clone, Copy)]
pub struct Variable {
    pub group: Group,
    id: c_int,
}

// SAFETY, for every block below: libnetcdf checks identifiers, names are terminated, results point to numbers that
// outlive the calls, and the lengths of lists and data are checked against what libnetcdf says that it will read.
impl File {
    /// Creates or empties the file at an absolute path.
    pub fn create(path: &Path, format: NetcdfFormat) -> Result<Self> {
        let mode = match format {
            NetcdfFormat::Classic => 0,
            NetcdfFormat::Offset64 => NC_64BIT_OFFSET,
            NetcdfFormat::Cdf5 => NC_64BIT_DATA,
            NetcdfFormat::Netcdf4Classic => NC_NETCDF4 | NC_CLASSIC_MODEL,
            NetcdfFormat::Netcdf4 => NC_NETCDF4,
        };
        // Without "//" in it, libnetcdf cannot take the path for a URL.
        let path: std::path::PathBuf = path.components().collect();
        let path = CString::new(path.as_os_str().as_bytes()).map_err(|_| Status(NC_EINVAL))?;
        let mut file = Self { root: None, _library: LIBRARY.lock().unwrap_or_else(PoisonError::into_inner) };
        // libhdf5 cannot close a file on a full disk, and would crash when it tried again as the process ends.
        unsafe { hdf5_metno_sys::h5::H5dont_atexit() };
        let mut id = 0;
        check(unsafe { nc_create(path.as_ptr(), mode | NC_CLOBBER, &mut id) })?;
        file.root = Some(Group(id));
        // In NetCDF-4 the mode would stay with each variable, and tell readers that no value is a fill.
        if mode & NC_NETCDF4 == 0 {
            check(unsafe { nc_set_fill(id, NC_NOFILL, std::ptr::null_mut()) })?;
        }
        Ok(file)
    }

    /// The group that holds all others.
    pub fn root(&self) -> Group {
        self.root.expect("it is open")
    }

    /// Comes between the metadata and the values.
    pub fn end_definitions(&self) -> Result<()> {
        check(unsafe { nc_enddef(self.root().0) })
    }

    /// Lets the metadata change again, after the values.
    pub fn resume_definitions(&self) -> Result<()> {
        check(unsafe { nc_redef(self.root().0) })
    }

    /// Writes what is left.
    pub fn close(mut self) -> Result<()> {
        self.root.take().map_or(Ok(()), |root| check(unsafe { nc_close(root.0) }))
    }
}

impl Drop for File {
    fn drop(&mut self) {
        if let Some(root) = self.root {
            unsafe { nc_abort(root.0) };
        }
    }
}

impl Group {
    /// Adds a group in this one.
    pub fn group(self, name: &str) -> Result<Self> {
        named(name, |name, id| unsafe { nc_def_grp(self.0, name, id) }).map(Self)
    }

    /// Adds a dimension, and gives its id. One of size 0 is unlimited.
    pub fn dimension(self, name: &str, size: u64) -> Result<c_int> {
        named(name, |name, id| unsafe { nc_def_dim(self.0, name, size as usize, id) })
    }

    /// Adds an enum, and gives its code. Each label comes with the bits of its value.
    pub fn enumeration(self, name: &str, base: c_int, labels: &[(String, u64)]) -> Result<c_int> {
        let code = named(name, |name, id| unsafe { nc_def_enum(self.0, base, name, id) })?;
        for (label, bits) in labels {
            named(label, |label, _| unsafe { nc_insert_enum(self.0, code, label, std::ptr::from_ref(bits).cast()) })?;
        }
        Ok(code)
    }

    /// Adds a compound, and gives its code. The members have codes of this file, and no pointer in them.
    pub fn compound(self, name: &str, size: usize, members: &[Member]) -> Result<c_int> {
        let code = named(name, |name, id| unsafe { nc_def_compound(self.0, size, name, id) })?;
        for Member { name, offset, code: member, shape } in members {
            assert_ne!(*member, NC_STRING, "`Data::Fixed` could not fill it");
            named(name, |name, _| unsafe {
                nc_insert_array_compound(self.0, code, name, *offset, *member, shape.len() as c_int, shape.as_ptr())
            })?;
        }
        Ok(code)
    }

    /// Adds a variable.
    pub fn variable(self, name: &str, code: c_int, dimensions: &[c_int]) -> Result<Variable> {
        let rank = dimensions.len() as c_int;
        let id = named(name, |name, id| unsafe { nc_def_var(self.0, name, code, rank, dimensions.as_ptr(), id) })?;
        Ok(Variable { group: self, id })
    }

    /// The owner of this group's attributes.
    pub fn attributes(self) -> Variable {
        Variable { group: self, id: NC_GLOBAL }
    }

    /// Whether the data is exactly one value of the type with this code.
    pub fn is_one_value(self, code: c_int, data: Data) -> bool {
        self.with_data(code, data, |count, _| if count == 1 { NC_NOERR } else { NC_EINVAL }).is_ok()
    }

    /// Runs a call that reads data of this type, and tells it how many values that is.
    fn with_data(self, code: c_int, data: Data, call: impl FnOnce(usize, *const c_void) -> c_int) -> Result<()> {
        check(match data {
            Data::Strings(texts) if code == NC_STRING => {
                let pointers: Vec<_> = texts.iter().map(|text| text.as_ptr()).collect();
                call(pointers.len(), pointers.as_ptr().cast())
            }
            Data::Fixed(bytes) if code != NC_STRING => {
                let mut width = 0;
                check(unsafe { nc_inq_type(self.0, code, std::ptr::null_mut(), &mut width) })?;
                call(bytes.len() / width.max(1), bytes.as_ptr().cast())
            }
            _ => NC_EBADTYPE,
        })
    }
}

impl Variable {
    fn rank(self) -> Result<usize> {
        let mut rank = 0;
        check(unsafe { nc_inq_varndims(self.group.0, self.id, &mut rank) }).map(|()| rank as usize)
    }

    /// Stores it in chunks of this shape. Strings cannot be compressed.
    pub fn chunk(self, shape: &[u64], is_compressed: bool) -> Result<()> {
        assert_eq!(shape.len(), self.rank()?);
        let shape: Vec<usize> = shape.iter().map(|&size| size as usize).collect();
        check(unsafe { nc_def_var_chunking(self.group.0, self.id, NC_CHUNKED, shape.as_ptr()) })?;
        check(unsafe { nc_set_var_chunk_cache(self.group.0, self.id, CHUNK_CACHE_BYTES, 101, 1.0) })?;
        if is_compressed { check(unsafe { nc_def_var_deflate(self.group.0, self.id, 1, 1, 1) }) } else { Ok(()) }
    }

    /// Adds an attribute of the type with this code.
    pub fn attribute(self, name: &str, code: c_int, data: Data) -> Result<()> {
        let name = CString::new(name).map_err(|_| Status(NC_EBADNAME))?;
        let put = |count, data| unsafe { nc_put_att(self.group.0, self.id, name.as_ptr(), code, count, data) };
        self.group.with_data(code, data, put)
    }

    /// Gives an attribute another name.
    pub fn rename_attribute(self, old: &CStr, new: &CStr) -> Result<()> {
        check(unsafe { nc_rename_att(self.group.0, self.id, old.as_ptr(), new.as_ptr()) })
    }

    /// Writes a slab.
    pub fn put(self, start: &[u64], count: &[u64], data: Data) -> Result<()> {
        assert_eq!([start.len(), count.len()], [self.rank()?; 2]);
        let mut code = 0;
        check(unsafe { nc_inq_vartype(self.group.0, self.id, &mut code) })?;
        // The extra entry gives a scalar something to point at.
        let sizes = |all: &[u64]| all.iter().map(|&size| size as usize).chain([1]).collect::<Vec<_>>();
        let (start, count) = (sizes(start), sizes(count));
        self.group.with_data(code, data, |values, data| match count.iter().product::<usize>() {
            0 => NC_NOERR,
            wanted if wanted != values => NC_EEDGE,
            _ => unsafe { nc_put_vara(self.group.0, self.id, start.as_ptr(), count.as_ptr(), data) },
        })
    }
}
