//! `verify`.

pub mod compare;
pub mod repair;
