//! What decoding uses up, kept so that a file can be given back. `docs/table.md` has the format.
//!
//! A row's [`Record`] has two parts. Its [`Structure`] is the same for all files that are alike, and names a [`Codec`]
//! for each variable. Its [`patches`] hold the few stored values that the codec would not give back exactly.

mod codec;
pub mod patches;
mod rewriting;
mod structure;

use arrow::buffer::Buffer;
pub(crate) use codec::to_bits;
pub use codec::{Codec, Encoded, Epoch, NumberCodec, Packing, TextCodec, bits_of};
pub use rewriting::{Change, Rewriter};
pub use structure::{
    AttributeEntry, Cut, Definition, DimensionEntry, Member, NetcdfFormat, Structure, TypeUse, UserType, VariableEntry,
};

/// The encoding record of one row, as it is stored.
#[derive(Clone, Debug)]
pub struct Record {
    /// What [`Structure::compress`] has made.
    pub structure: Buffer,
    pub patches: Buffer,
}
