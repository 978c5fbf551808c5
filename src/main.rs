//! The executable. `cli` reads the arguments and prints, and the library does the work.

mod cli;

use std::process::ExitCode;

use ndkeep::runtime;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // Lance keeps two cores free for I/O, which leaves a small machine one to encode with.
    if std::env::var_os("LANCE_CPU_THREADS").is_none() {
        // SAFETY: no other thread exists yet that could read the environment.
        unsafe { std::env::set_var("LANCE_CPU_THREADS", runtime::cores().to_string()) };
    }
    let thread = std::thread::Builder::new().stack_size(runtime::STACK_BYTES).spawn(cli::main);
    thread.ok().and_then(|thread| thread.join().ok()).unwrap_or(ExitCode::FAILURE)
}
