//! The file or folder that a plugin is asked to read.

use std::ffi::c_void;
use std::path::Path;

use crate::{Error, ErrorKind, Result, abi};

#[non_exhaustive]
pub struct Source<'a> {
    pub path: &'a Path,
    /// The first 4096 bytes or fewer; empty for a folder.
    pub head: &'a [u8],
    /// Set for a folder in an object store, where `path` only gives the name.
    pub store: Option<Store>,
}

/// A folder in an object store. Once the open file is dropped, its methods fail.
pub struct Store(pub(crate) abi::Store);

// SAFETY: ndkeep's store functions may be called from any thread.
unsafe impl Send for Store {}
// SAFETY: as above.
unsafe impl Sync for Store {}

impl Clone for Store {
    fn clone(&self) -> Self {
        Self(self.0)
    }
}

impl Store {
    /// Every key with its size.
    pub fn list(&self) -> Result<Vec<(String, u64)>> {
        unsafe extern "C" fn each(state: *mut c_void, key: abi::Text, size: u64) {
            // SAFETY: `state` is the vector below, and the key is borrowed for this call.
            let (keys, key) = unsafe { (&mut *state.cast::<Vec<(String, u64)>>(), key.bytes()) };
            keys.push((String::from_utf8_lossy(key).into_owned(), size));
        }
        let mut keys: Vec<(String, u64)> = Vec::new();
        // SAFETY: the host's function with the host's context; `keys` outlives the call.
        match unsafe { (self.0.list)(self.0.context, each, (&raw mut keys).cast()) } {
            0 => Ok(keys),
            _ => Err(Error::new(ErrorKind::Unreadable, "the store cannot be listed")),
        }
    }

    /// Fills `into` with the bytes of `key` from `offset` on.
    pub fn read(&self, key: &str, offset: u64, into: &mut [u8]) -> Result<()> {
        let name = abi::Text::of(key.as_bytes());
        // SAFETY: the host's function with the host's context, and a buffer of the stated length.
        match unsafe { (self.0.read)(self.0.context, name, offset, into.as_mut_ptr(), into.len()) } {
            0 => Ok(()),
            _ => Err(Error::new(ErrorKind::Unreadable, format!("{key} cannot be fetched"))),
        }
    }
}
