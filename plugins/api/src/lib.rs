//! Write a file format for ndkeep in safe Rust: implement [`Format`] and call [`export_plugin!`].
//!
//! A plugin hands over values as they are stored. ndkeep applies the CF conventions afterwards.

pub mod abi;
mod describe;
mod error;
mod export;
mod source;
mod values;

pub use describe::{Describer, Dimension, Owner};
pub use error::{Error, ErrorKind, Result};
pub use export::function_table;
pub use source::{Source, Store};
pub use values::{Slab, Type, Values};

/// How much a format wants a file. The highest claim gets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Claim {
    NotMine = 0,
    CanRead = 1,
    Mine = 2,
}

/// An open file of one format.
pub trait Format: Sized {
    /// What a recipe writes after `format:`.
    const NAME: &'static std::ffi::CStr;

    fn probe(source: &Source) -> Claim;

    fn open(source: &Source) -> Result<Self>;

    /// Called once, before any [`read`](Self::read).
    fn describe(&mut self, out: &mut Describer) -> Result<()>;

    /// Reads a slab of the variable that was described at this position, flat and in C order.
    fn read(&mut self, variable: usize, slab: Slab) -> Result<Values>;
}

/// Makes a `cdylib` crate a plugin for the given [`Format`].
#[macro_export]
macro_rules! export_plugin {
    ($format:ty) => {
        // The name is the interface's one entry point, and a library exports it once.
        #[unsafe(no_mangle)]
        pub extern "C" fn ndkeep_plugin() -> *const $crate::abi::Plugin {
            static TABLE: $crate::abi::Plugin = $crate::function_table::<$format>();
            &TABLE
        }
    };
}
