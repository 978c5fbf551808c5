//! The common compression filters that libhdf5 would otherwise look for on `HDF5_PLUGIN_PATH`. They only decompress.

mod codecs;
#[cfg(feature = "standalone")]
mod szip;

use std::ffi::{CStr, c_int, c_uint, c_void};

use hdf5_metno_sys::h5::{H5allocate_memory, H5free_memory};
use hdf5_metno_sys::h5z::{H5Z_CLASS_T_VERS, H5Z_FLAG_REVERSE, H5Z_class2_t, H5Zregister};

/// HDF5 has no larger chunk, so a stream that claims more is damaged.
const MAX_CHUNK_BYTES: usize = u32::MAX as usize;

trait Filter {
    /// Its number in the HDF Group's register.
    const ID: c_int;
    const NAME: &CStr;

    /// The bytes of a chunk, or `None` if it is damaged. The parameters are the dataset's.
    fn decompress(stored: &[u8], parameters: &[c_uint]) -> Option<Vec<u8>>;
}

/// Makes the filters known to libhdf5, which must have been initialised.
pub fn register() {
    use codecs::{Blosc, Bzip2, Lz4, Zstd};
    for class in [class_of::<Blosc>(), class_of::<Bzip2>(), class_of::<Lz4>(), class_of::<Zstd>()] {
        // SAFETY: libhdf5 copies the class, whose name and function are static. If it fails, a read names the filter.
        unsafe { H5Zregister((&raw const class).cast()) };
    }
    #[cfg(feature = "standalone")]
    szip::register();
}

fn class_of<F: Filter>() -> H5Z_class2_t {
    H5Z_class2_t {
        version: H5Z_CLASS_T_VERS as c_int,
        id: F::ID,
        encoder_present: 0,
        decoder_present: 1,
        name: F::NAME.as_ptr(),
        can_apply: None,
        set_local: None,
        filter: Some(apply::<F>),
    }
}

/// Replaces a stored chunk by its bytes, and gives their number. For libhdf5, 0 is a failure.
unsafe extern "C" fn apply<F: Filter>(
    flags: c_uint,
    parameter_count: usize,
    parameters: *const c_uint,
    stored_bytes: usize,
    capacity: *mut usize,
    buffer: *mut *mut c_void,
) -> usize {
    if flags & H5Z_FLAG_REVERSE == 0 {
        return 0;
    }
    // SAFETY: libhdf5 lends both arrays with these lengths, and takes over a buffer from its own allocator.
    unsafe {
        let stored = ndkeep_plugin::abi::slice((*buffer).cast::<u8>(), stored_bytes);
        let parameters = ndkeep_plugin::abi::slice(parameters, parameter_count);
        let Ok(Some(chunk)) = std::panic::catch_unwind(|| F::decompress(stored, parameters)) else { return 0 };
        let copy = H5allocate_memory(chunk.len(), 0);
        if copy.is_null() {
            return 0;
        }
        copy.copy_from_nonoverlapping(chunk.as_ptr().cast(), chunk.len());
        H5free_memory(std::mem::replace(&mut *buffer, copy));
        *capacity = chunk.len();
        chunk.len()
    }
}
