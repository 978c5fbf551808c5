//! The C types of `include/ndkeep_plugin.h`, which documents them.

use std::ffi::{c_char, c_void};

pub const INTERFACE_VERSION: u32 = 1;
pub const GLOBAL: usize = usize::MAX;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Text {
    pub data: *const u8,
    pub length: usize,
}

impl Text {
    pub fn of(bytes: &[u8]) -> Self {
        Self { data: bytes.as_ptr(), length: bytes.len() }
    }

    /// # Safety
    /// The bytes must stay valid for `'a`.
    pub unsafe fn bytes<'a>(self) -> &'a [u8] {
        // SAFETY: the caller's promise.
        unsafe { slice(self.data, self.length) }
    }
}

/// A slice from C, where an empty one may be a null pointer.
///
/// # Safety
/// `data` must point at `length` items that stay valid for `'a`.
pub unsafe fn slice<'a, T>(data: *const T, length: usize) -> &'a [T] {
    // SAFETY: the caller's promise, and the pointer is not null.
    if data.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(data, length) } }
}

#[repr(C)]
pub struct Dimension {
    pub name: Text,
    pub size: u64,
}

#[repr(C)]
pub struct ArrowArray {
    pub length: i64,
    pub null_count: i64,
    pub offset: i64,
    pub n_buffers: i64,
    pub n_children: i64,
    pub buffers: *const *const c_void,
    pub children: *mut *mut ArrowArray,
    pub dictionary: *mut ArrowArray,
    pub release: Option<unsafe extern "C" fn(*mut ArrowArray)>,
    pub private_data: *mut c_void,
}

pub type EachKey = unsafe extern "C" fn(*mut c_void, Text, u64);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Store {
    pub context: *mut c_void,
    pub list: unsafe extern "C" fn(*mut c_void, EachKey, *mut c_void) -> i32,
    pub read: unsafe extern "C" fn(*mut c_void, Text, u64, *mut u8, usize) -> i32,
}

#[repr(C)]
pub struct Source {
    pub path: *const c_char,
    pub head: Text,
    pub store: *const Store,
}

#[repr(C)]
pub struct Host {
    pub context: *mut c_void,
    pub fail: unsafe extern "C" fn(*mut c_void, u32, Text),
    pub variable: unsafe extern "C" fn(*mut c_void, Text, u32, *const Dimension, usize),
    pub attribute: unsafe extern "C" fn(*mut c_void, usize, Text, u32, *const c_void, usize),
    pub omit: unsafe extern "C" fn(*mut c_void, Text, Text),
    pub warn: unsafe extern "C" fn(*mut c_void, usize, Text),
    pub text_size: unsafe extern "C" fn(*mut c_void, usize, u64),
    pub doubt_fill: unsafe extern "C" fn(*mut c_void, usize),
    pub dimension: unsafe extern "C" fn(*mut c_void, Text, u64, i32),
    pub note: unsafe extern "C" fn(*mut c_void, Text, Text),
}

pub type Read =
    unsafe extern "C" fn(*mut c_void, usize, *const u64, *const u64, usize, *mut ArrowArray, *const Host) -> i32;

#[repr(C)]
pub struct Plugin {
    pub interface_version: u32,
    pub name: *const c_char,
    pub probe: Option<unsafe extern "C" fn(*const Source) -> u32>,
    pub open: Option<unsafe extern "C" fn(*const Source, *const Host) -> *mut c_void>,
    pub describe: Option<unsafe extern "C" fn(*mut c_void, *const Host) -> i32>,
    pub read: Option<Read>,
    pub close: Option<unsafe extern "C" fn(*mut c_void)>,
}

// SAFETY: the table is never written to, and its name is static text.
unsafe impl Sync for Plugin {}
