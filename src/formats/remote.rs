//! Lends a plugin a folder that is not on a local disk.

use std::ffi::c_void;

use ndkeep_plugin::abi;

pub trait FolderStore: Sync {
    /// Every key with its size.
    fn keys(&self) -> Vec<(&str, u64)>;
    /// Returns whether `into` was filled.
    fn read(&self, key: &str, offset: u64, into: &mut [u8]) -> bool;
}

/// The C view of a store. It is valid for as long as the reference that it was made from stays in place.
pub fn lend(store: &&dyn FolderStore) -> abi::Store {
    unsafe extern "C" fn list(context: *mut c_void, each: abi::EachKey, state: *mut c_void) -> i32 {
        // SAFETY: the context is the reference given to `lend`, and `each` is called with its own state.
        unsafe {
            for (key, size) in (*context.cast::<&dyn FolderStore>()).keys() {
                each(state, abi::Text::of(key.as_bytes()), size);
            }
        }
        0
    }
    unsafe extern "C" fn read(context: *mut c_void, key: abi::Text, offset: u64, into: *mut u8, length: usize) -> i32 {
        if length == 0 {
            return 0;
        }
        // SAFETY: as above; the plugin lends the key and a buffer of the stated length.
        let (store, key, into) =
            unsafe { (*context.cast::<&dyn FolderStore>(), key.bytes(), std::slice::from_raw_parts_mut(into, length)) };
        (!store.read(&String::from_utf8_lossy(key), offset, into)).into()
    }
    abi::Store { context: std::ptr::from_ref(store).cast_mut().cast(), list, read }
}
