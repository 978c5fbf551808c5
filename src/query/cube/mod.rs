//! Serves the Python package's cubes, which decide by themselves how datasets fit together.
//!
//! An [`Outline`] tells them what the datasets hold, without the values. A [`Reader`] then fills a box of one variable
//! from the rows that a [`Selection`] names.

mod agreement;
mod block;
mod excerpt;
mod outline;
mod reader;

pub use outline::Outline;
pub use reader::{Reader, Selection};
