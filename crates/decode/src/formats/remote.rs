//! Lends a plugin a folder that is not on a local disk.
//!
//! A plugin can keep its copy of the store for as long as it likes. So the context that it gets is the number of
//! a loan and no pointer, and once the loan has ended its calls fail.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use ndkeep_plugin::abi;

const FAILED: i32 = 1;

static LENT: Mutex<BTreeMap<usize, Arc<dyn FolderStore>>> = Mutex::new(BTreeMap::new());

/// The files of a folder, by their paths within it.
pub trait FolderStore: Send + Sync {
    /// Every key with its size.
    fn keys(&self) -> Vec<(&str, u64)>;
    /// Returns whether `into` was filled.
    fn read(&self, key: &str, offset: u64, into: &mut [u8]) -> bool;
}

/// The C view of a store, which works until this is dropped.
pub struct Loan(pub Box<abi::Store>);

impl Loan {
    /// Starts to lend a store.
    pub fn of(store: Arc<dyn FolderStore>) -> Self {
        static NEXT_NUMBER: AtomicUsize = AtomicUsize::new(1);
        let number = NEXT_NUMBER.fetch_add(1, Ordering::Relaxed);
        LENT.lock().expect("not poisoned").insert(number, store);
        Self(Box::new(abi::Store { context: std::ptr::without_provenance_mut(number), list, read }))
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        LENT.lock().expect("not poisoned").remove(&self.0.context.addr());
    }
}

fn lent_store(context: *mut c_void) -> Option<Arc<dyn FolderStore>> {
    LENT.lock().expect("not poisoned").get(&context.addr()).cloned()
}

unsafe extern "C" fn list(context: *mut c_void, each: abi::EachKey, state: *mut c_void) -> i32 {
    let Some(store) = lent_store(context) else { return FAILED };
    for (key, size) in store.keys() {
        // SAFETY: the plugin's function with the plugin's state, and a key that outlives the call.
        unsafe { each(state, abi::Text::of(key.as_bytes()), size) };
    }
    0
}

unsafe extern "C" fn read(context: *mut c_void, key: abi::Text, offset: u64, into: *mut u8, length: usize) -> i32 {
    let Some(store) = lent_store(context) else { return FAILED };
    if length == 0 {
        return 0;
    }
    // SAFETY: the plugin lends the key and a buffer of the stated length.
    let (key, into) = unsafe { (key.bytes(), std::slice::from_raw_parts_mut(into, length)) };
    if store.read(&String::from_utf8_lossy(key), offset, into) { 0 } else { FAILED }
}
