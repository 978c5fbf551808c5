//! Turns a [`Format`] into the C function table. No panic crosses it.

use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{null, null_mut};

use crate::{Describer, Error, ErrorKind, Format, Result, Slab, Source, Store, Values, abi};

pub const fn function_table<F: Format>() -> abi::Plugin {
    abi::Plugin {
        interface_version: abi::INTERFACE_VERSION,
        name: F::NAME.as_ptr(),
        probe: Some(probe::<F>),
        open: Some(open::<F>),
        describe: Some(describe::<F>),
        read: Some(read::<F>),
        close: Some(close::<F>),
    }
}

/// Runs `work`, and tells the host about an error or a panic.
fn guarded<T>(host: &abi::Host, work: impl FnOnce() -> Result<T>) -> Option<T> {
    let error = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(value)) => return Some(value),
        Ok(Err(error)) => error,
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Error::new(ErrorKind::Crashed, format!("the plugin panicked: {}", text.unwrap_or("no reason given")))
        }
    };
    // SAFETY: the host's function with the host's context; the message outlives the call.
    unsafe { (host.fail)(host.context, error.kind as u32, abi::Text::of(error.message.as_bytes())) };
    None
}

unsafe fn borrow<'a>(source: *const abi::Source) -> Source<'a> {
    // SAFETY: the host passes a source whose members are valid for the call.
    unsafe {
        let path = OsStr::from_bytes(CStr::from_ptr((*source).path).to_bytes()).as_ref();
        Source { path, head: (*source).head.bytes(), store: (*source).store.as_ref().copied().map(Store) }
    }
}

unsafe extern "C" fn probe<F: Format>(source: *const abi::Source) -> u32 {
    // SAFETY: the interface's contract.
    let source = unsafe { borrow(source) };
    catch_unwind(AssertUnwindSafe(|| F::probe(&source) as u32)).unwrap_or(0)
}

unsafe extern "C" fn open<F: Format>(source: *const abi::Source, host: *const abi::Host) -> *mut c_void {
    // SAFETY: the interface's contract.
    let (source, host) = unsafe { (borrow(source), &*host) };
    guarded(host, || F::open(&source)).map_or(null_mut(), |file| Box::into_raw(Box::new(file)).cast())
}

unsafe extern "C" fn describe<F: Format>(file: *mut c_void, host: *const abi::Host) -> i32 {
    // SAFETY: `file` came from `open`, and the host makes one call at a time.
    let (file, host) = unsafe { (&mut *file.cast::<F>(), &*host) };
    guarded(host, || file.describe(&mut Describer { host, variables: 0 })).is_none().into()
}

unsafe extern "C" fn read<F: Format>(
    file: *mut c_void,
    variable: usize,
    start: *const u64,
    count: *const u64,
    rank: usize,
    out: *mut abi::ArrowArray,
    host: *const abi::Host,
) -> i32 {
    // SAFETY: as in `describe`; `start` and `count` have `rank` entries.
    let (file, host, slab) = unsafe {
        (&mut *file.cast::<F>(), &*host, Slab { start: abi::slice(start, rank), count: abi::slice(count, rank) })
    };
    let Some(values) = guarded(host, || file.read(variable, slab)) else { return 1 };
    // SAFETY: the host passes room for one array.
    unsafe { out.write(to_arrow(values)) };
    0
}

unsafe extern "C" fn close<F: Format>(file: *mut c_void) {
    // SAFETY: `file` came from `open`, and the host closes it once.
    let file = unsafe { Box::from_raw(file.cast::<F>()) };
    // The values have been handed over, so a panic here spoils nothing.
    let _ = catch_unwind(AssertUnwindSafe(|| drop(file)));
}

struct Exported {
    _values: Values,
    buffers: [*const c_void; 3],
}

fn to_arrow(values: Values) -> abi::ArrowArray {
    unsafe extern "C" fn release(array: *mut abi::ArrowArray) {
        // SAFETY: Arrow releases an array once, and its private data is the box made below.
        unsafe {
            drop(Box::from_raw((*array).private_data.cast::<Exported>()));
            (*array).release = None;
        }
    }
    let length = values.len() as i64;
    let validity = if values.validity.is_empty() { null() } else { values.validity.as_ptr().cast() };
    let (n_buffers, buffers) = match values.kind().width() {
        Some(_) => (2, [validity, values.data.as_ptr().cast(), null()]),
        None => (3, [validity, values.offsets.as_ptr().cast(), values.data.as_ptr().cast()]),
    };
    let exported = Box::leak(Box::new(Exported { _values: values, buffers }));
    abi::ArrowArray {
        length,
        null_count: if validity.is_null() { 0 } else { -1 },
        offset: 0,
        n_buffers,
        n_children: 0,
        buffers: exported.buffers.as_ptr(),
        children: null_mut(),
        dictionary: null_mut(),
        release: Some(release),
        private_data: std::ptr::from_mut(exported).cast(),
    }
}
