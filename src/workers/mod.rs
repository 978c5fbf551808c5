//! Files are read in child processes, because the format libraries hold global locks, and crash or hang on
//! real files. A dead or silent worker fails its one file and is replaced.
//!
//! On the run's side, `files` turns listed files into jobs, `pool` has a thread for each `process`, and `ordered`
//! puts their results back in order. `output` collects what a worker prints. On the worker's side, `serve` does one
//! job at a time under the eye of `watchdog`. The two sides speak [`protocol`], and tiles travel through `shards`.

mod files;
mod ordered;
mod output;
mod pool;
mod process;
pub mod protocol;
mod serve;
mod shards;
mod watchdog;

pub use files::Subject;
pub use pool::{Event, Part, Pool};
pub use protocol::Ending;
pub use serve::serve;
