//! Writing and committing.

pub mod commit;
pub mod data_file;
pub mod encode;
pub mod fit;
pub mod handle;
pub mod staging;
pub mod successor;
pub mod widen;
pub mod writer;
