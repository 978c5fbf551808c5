//! libhdf5's identifiers and errors.

use hdf5_metno_sys::h5i::{H5Idec_ref, hid_t};
use hdf5_metno_sys::h5l::{H5L_type_t, H5Lunregister};
use hdf5_metno_sys::h5s::{H5S_class_t, H5Sget_simple_extent_dims, H5Sget_simple_extent_type};
use ndkeep_plugin::{Error, Result};

pub fn initialise() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        hdf5_metno::sync::sync(|| {
            // With no handler for external links, no path in any file can lead to another file.
            // SAFETY: takes no pointer; `sync` has initialised the library.
            unsafe { H5Lunregister(H5L_type_t::H5L_TYPE_EXTERNAL) };
            crate::filters::register();
        });
    });
}

pub fn corrupt(error: hdf5_metno::Error) -> Error {
    let message = format!("libhdf5 reports: {error}");
    // libhdf5 has no code of its own for a file that a writer has open, or has not closed.
    if message.contains("already open for write") { Error::unsupported(message) } else { Error::corrupt(message) }
}

/// Turns a negative result into libhdf5's own account of it.
pub fn check<T: Into<i64> + Copy>(result: T) -> Result<T> {
    if result.into() < 0 { Err(corrupt(hdf5_metno::Error::query().unwrap_or_else(|error| error))) } else { Ok(result) }
}

/// An identifier that is closed when dropped.
pub struct Id(pub hid_t);

impl Id {
    pub fn new(id: hid_t) -> Result<Self> {
        check(id).map(Self)
    }

    /// The shape of a dataspace, or `None` for the null one.
    pub fn shape(&self) -> Result<Option<Vec<u64>>> {
        let mut sizes = [0; 32];
        // SAFETY: a dataspace has at most 32 dimensions (H5S_MAX_RANK).
        let (rank, class) = unsafe {
            let rank = check(H5Sget_simple_extent_dims(self.0, sizes.as_mut_ptr(), std::ptr::null_mut()))?;
            (rank as usize, H5Sget_simple_extent_type(self.0))
        };
        Ok((class != H5S_class_t::H5S_NULL).then(|| sizes[..rank].to_vec()))
    }
}

impl Drop for Id {
    fn drop(&mut self) {
        // SAFETY: this value owns one reference.
        unsafe { H5Idec_ref(self.0) };
    }
}
