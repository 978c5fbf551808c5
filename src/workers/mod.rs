//! Files are read in child processes, because the format libraries hold global locks, and crash or hang on
//! real files. A dead or silent worker fails its one file and is replaced.

mod files;
mod ordered;
mod pool;
mod process;
pub mod protocol;
mod serve;
mod watchdog;

pub use pool::{Event, Pool};
pub use protocol::{Ending, Job, Task};
pub use serve::serve;
