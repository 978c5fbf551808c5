//! What can be done to a whole table.

pub mod claims;
pub mod cleanup;
pub mod compact;
pub mod delete;
pub mod mend;
pub mod rebuild;
pub mod restore;
pub mod sweep;
pub mod usage;
pub mod verify;
