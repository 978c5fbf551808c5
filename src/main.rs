//! ndkeep keeps a collection of scientific files in one versioned Lance table. `docs/architecture.md` has the map.

mod cf;
mod cli;
mod dataset;
mod error;
mod failure;
mod formats;
mod query;
mod recipe;
mod report;
mod run;
mod runtime;
mod secrets;
mod sources;
mod storage;
mod table;
mod workers;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let thread = std::thread::Builder::new().stack_size(runtime::STACK_BYTES).spawn(cli::main);
    thread.ok().and_then(|thread| thread.join().ok()).unwrap_or(ExitCode::FAILURE)
}
