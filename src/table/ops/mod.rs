//! A file for each verb that works on a whole table. `claims` keeps `cleanup` out of the way of `tag`,
//! `restore` and `undo`.

pub mod claims;
pub mod cleanup;
pub mod compact;
pub mod delete;
pub mod import;
pub mod mend;
pub mod rebuild;
pub mod restore;
pub mod tag;
pub mod undo;
pub mod verify;
