//! Calls into a plugin, and checks what comes back.

use std::ffi::{CString, c_void};
use std::io::Read;
use std::marker::PhantomData;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::Arc;

use arrow::array::{ArrayRef, PrimitiveArray, make_array};
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;
use arrow::ffi::{FFI_ArrowArray, from_ffi_and_data_type};
use ndkeep_plugin::{Slab, Type, abi};

use super::descriptions::Descriptions;
use super::host::Listener;
use super::remote::{FolderStore, Loan};
use crate::dataset::numbers::with_number_type;
use crate::dataset::stored::{Description, arrow_type};
use crate::failure::{Failure, FailureKind};

const HEAD_BYTES: usize = 4096;
const USUAL_TRANSCRIPT_BYTES: usize = 48 << 10;

/// A file or folder, ready to be shown to plugins.
pub struct Input {
    path: CString,
    pub head: Vec<u8>,
    pub is_folder: bool,
    store: Option<Loan>,
}

impl Input {
    /// A file or folder on a disk. Of a file, the first bytes are read.
    pub fn local(path: &Path, is_folder: bool) -> std::io::Result<Self> {
        let mut head = Vec::with_capacity(HEAD_BYTES);
        if !is_folder {
            std::fs::File::open(path)?.take(HEAD_BYTES as u64).read_to_end(&mut head)?;
        }
        Ok(Self { path: CString::new(path.as_os_str().as_bytes())?, head, is_folder, store: None })
    }

    /// A folder whose files are read through `store`.
    pub fn remote(name: &str, store: Arc<dyn FolderStore>) -> std::io::Result<Self> {
        Ok(Self { store: Some(Loan::of(store)), ..Self::local(name.as_ref(), true)? })
    }

    /// Whether it is a file without a single byte.
    pub fn is_empty_file(&self) -> bool {
        !self.is_folder && self.head.is_empty()
    }

    fn source(&self) -> abi::Source {
        let store = self.store.as_ref().map_or(std::ptr::null(), |loan| &raw const *loan.0);
        abi::Source { path: self.path.as_ptr(), head: abi::Text::of(&self.head), store }
    }

    /// Asks a plugin how strongly it claims this input; 0 is not at all.
    pub fn probe(&self, plugin: &abi::Plugin) -> u32 {
        // SAFETY: a function of a checked table, and a source that outlives the call.
        plugin.probe.map_or(0, |probe| unsafe { probe(&self.source()) })
    }
}

/// A file that a plugin has opened. Dropping this closes it.
pub struct OpenFile<'a> {
    plugin: &'static abi::Plugin,
    handle: *mut c_void,
    kinds: Vec<Type>,
    input: PhantomData<&'a Input>,
}

// SAFETY, for every call into the plugin: its table was checked to be complete when it was loaded, the handle
// is the one that `open` returned, and the arguments outlive the call.
impl<'a> OpenFile<'a> {
    /// Has a plugin open the input.
    pub fn open(plugin: &'static abi::Plugin, input: &'a Input) -> Result<Self, Failure> {
        let open = plugin.open.expect("a complete table");
        let mut listener = Listener::default();
        match listener.during(|host| unsafe { open(&input.source(), host) }) {
            handle if handle.is_null() => Err(listener.into_failure()),
            handle => Ok(Self { plugin, handle, kinds: Vec::new(), input: PhantomData }),
        }
    }

    /// Asks for the file's variables and attributes. It must come before any `read`.
    pub fn describe(&mut self, earlier: &mut Descriptions) -> Result<Description, Failure> {
        let describe = self.plugin.describe.expect("a complete table");
        let mut listener = Listener::default();
        listener.transcript.about_variables.0.reserve(USUAL_TRANSCRIPT_BYTES);
        let status = listener.during(|host| unsafe { describe(self.handle, host) });
        if status != 0 || listener.failure.is_some() {
            return Err(listener.into_failure());
        }
        let description = earlier.of(&listener.transcript);
        self.kinds = description.variables.iter().map(|variable| variable.kind).collect();
        Ok(description)
    }

    /// Whether a variable holds texts whose length shows only when they are read.
    pub fn has_strings(&self, variable: usize) -> bool {
        self.kinds[variable].width().is_none()
    }

    /// Reads a slab of one variable as it is stored, and checks the array that the plugin gives.
    pub fn read(&mut self, variable: usize, slab: Slab) -> Result<ArrayRef, Failure> {
        let kind = arrow_type(self.kinds[variable]);
        if slab.is_empty() {
            return Ok(arrow::array::new_empty_array(&kind));
        }
        let read = self.plugin.read.expect("a complete table");
        let mut array = FFI_ArrowArray::empty();
        let start = slab.start.as_ptr();
        let count = slab.count.as_ptr();
        let out = (&raw mut array).cast();
        let mut listener = Listener::default();
        let rank = slab.count.len();
        let status = listener.during(|host| unsafe { read(self.handle, variable, start, count, rank, out, host) });
        if status != 0 {
            return Err(listener.into_failure());
        }
        let invalid = |fault: String| {
            Failure::new(FailureKind::Crashed, format!("the plugin returned an invalid array: {fault}"))
                .hint("tell the plugin's author")
        };
        let buffers = if kind == DataType::LargeBinary { 3 } else { 2 };
        if array.is_released()
            || array.len() != slab.len()
            || array.num_buffers() != buffers
            || array.num_children() != 0
        {
            let found = format!("{} values in {} buffers", array.len(), array.num_buffers());
            return Err(invalid(format!("{found}, where {} in {buffers} were asked for", slab.len())));
        }
        let array = match as_plain_numbers(array, &kind) {
            Ok(numbers) => return Ok(numbers),
            Err(other) => other,
        };
        // SAFETY: the array has the length and the buffers of its type; their content is validated next.
        let mut data = unsafe { from_ffi_and_data_type(array, kind) }.map_err(|error| invalid(error.to_string()))?;
        data.align_buffers();
        data.validate_full().map_err(|error| invalid(error.to_string()))?;
        Ok(make_array(data))
    }
}

/// Takes over an array of two buffers if it is just aligned numbers, and else gives it back.
///
/// There is nothing to validate in those, and Arrow's own import takes as long as decoding a small variable.
fn as_plain_numbers(array: FFI_ArrowArray, kind: &DataType) -> Result<ArrayRef, FFI_ArrowArray> {
    let Some(width) = kind.primitive_width() else { return Err(array) };
    let is_plain = array.offset() == 0 && array.null_count_opt() == Some(0);
    let values = NonNull::new(array.buffer(1).cast_mut()).filter(|values| values.addr().get() % width == 0);
    let Some(values) = values.filter(|_| is_plain) else { return Err(array) };
    // SAFETY: the buffer has `len` values of the variable's type, and lives until the array is released.
    let buffer = unsafe { Buffer::from_custom_allocation(values, array.len() * width, Arc::new(array)) };
    Ok(with_number_type!(kind, T => {
        Arc::new(PrimitiveArray::<T>::new(buffer.into(), None))
    }, _ => unreachable!("plugins give numbers or text")))
}

impl Drop for OpenFile<'_> {
    fn drop(&mut self) {
        // SAFETY: as above, and the handle is closed once.
        unsafe { self.plugin.close.expect("a complete table")(self.handle) }
    }
}
