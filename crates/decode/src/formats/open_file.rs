//! Calls into a plugin, and checks what comes back.

use std::ffi::{CString, c_void};
use std::io::Read;
use std::marker::PhantomData;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, make_array};
use arrow::datatypes::DataType;
use arrow::ffi::{FFI_ArrowArray, from_ffi_and_data_type};
use encoding_rs::{Encoding, UTF_8};
use ndkeep_plugin::{Slab, Type, abi};

use super::host::Listener;
use super::remote::{FolderStore, Loan};
use crate::dataset::stored::{Description, arrow_type};
use crate::failure::{Failure, FailureKind};

const HEAD_BYTES: usize = 4096;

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
        match Listener::during(UTF_8, |host| unsafe { open(&input.source(), host) }) {
            (handle, listener) if handle.is_null() => Err(listener.into_failure()),
            (handle, _) => Ok(Self { plugin, handle, kinds: Vec::new(), input: PhantomData }),
        }
    }

    /// Asks for the file's variables and attributes. It must come before any `read`.
    pub fn describe(&mut self, encoding: &'static Encoding) -> Result<Description, Failure> {
        let describe = self.plugin.describe.expect("a complete table");
        let (status, listener) = Listener::during(encoding, |host| unsafe { describe(self.handle, host) });
        if status != 0 || listener.failure.is_some() {
            return Err(listener.into_failure());
        }
        self.kinds = listener.description.variables.iter().map(|variable| variable.kind).collect();
        Ok(listener.description)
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
        let (status, listener) = Listener::during(UTF_8, |host| unsafe {
            read(self.handle, variable, start, count, slab.count.len(), out, host)
        });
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
        // SAFETY: the array has the length and the buffers of its type; their content is validated next.
        let mut data = unsafe { from_ffi_and_data_type(array, kind) }.map_err(|error| invalid(error.to_string()))?;
        data.align_buffers();
        data.validate_full().map_err(|error| invalid(error.to_string()))?;
        Ok(make_array(data))
    }
}

impl Drop for OpenFile<'_> {
    fn drop(&mut self) {
        // SAFETY: as above, and the handle is closed once.
        unsafe { self.plugin.close.expect("a complete table")(self.handle) }
    }
}
