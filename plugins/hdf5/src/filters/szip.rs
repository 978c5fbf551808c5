//! szip, through libaec. A system's libhdf5 has it built in, and the one that we build from source does not.

use std::ffi::{CStr, c_int, c_uint, c_void};

use hdf5_metno_sys::h5z::{H5Z_CLASS_T_VERS_3, H5Z_FILTER_SZIP, H5Z_class2_t};
// It builds libsz beside libaec.
use libaec_sys as _;

use super::{Filter, class_of};

/// `SZ_com_t` of szlib.h.
#[repr(C)]
struct Settings {
    options_mask: c_int,
    bits_per_pixel: c_int,
    pixels_per_block: c_int,
    pixels_per_scanline: c_int,
}

/// `H5Z_class3_t` of H5Zdevelop.h. The one in hdf5-metno-sys lacks the layout of C.
#[repr(C)]
struct Class {
    common: H5Z_class2_t,
    feature_flags: u64,
}

#[link(name = "sz", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {
    fn SZ_BufftoBuffDecompress(
        chunk: *mut c_void,
        chunk_bytes: *mut usize,
        stream: *const c_void,
        stream_bytes: usize,
        settings: *mut Settings,
    ) -> c_int;
}

unsafe extern "C" {
    /// What `H5Zregister` calls, after it has refused the numbers of libhdf5's own filters. Cargo.lock pins its source.
    fn H5Z_register(class: *const Class) -> c_int;
}

pub fn register() {
    let common = H5Z_class2_t { version: H5Z_CLASS_T_VERS_3 as c_int, ..class_of::<Szip>() };
    let class = Class { common, feature_flags: 0 };
    // SAFETY: libhdf5 copies the class, whose name and function are static.
    unsafe { H5Z_register(&class) };
}

/// The size of the chunk, little-endian, and then its stream.
struct Szip;

impl Filter for Szip {
    const ID: c_int = H5Z_FILTER_SZIP;
    const NAME: &CStr = c"szip";

    fn decompress(stored: &[u8], parameters: &[c_uint]) -> Option<Vec<u8>> {
        let &[options, block @ 2..=64, bits @ 1..=64, scanline @ 1..=4096] = parameters else { return None };
        let mut settings = Settings {
            options_mask: options as c_int,
            bits_per_pixel: bits as c_int,
            pixels_per_block: block as c_int,
            pixels_per_scanline: scanline as c_int,
        };
        let (size, stream) = stored.split_first_chunk()?;
        let mut chunk = vec![0; u32::from_le_bytes(*size) as usize];
        let mut written = chunk.len();
        // SAFETY: both buffers have the stated lengths, and none of the settings by which libaec divides is 0.
        let status = unsafe {
            let into = chunk.as_mut_ptr().cast();
            SZ_BufftoBuffDecompress(into, &mut written, stream.as_ptr().cast(), stream.len(), &mut settings)
        };
        (status == 0 && written == chunk.len()).then_some(chunk)
    }
}
