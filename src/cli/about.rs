//! What the executable says about itself: its version, and completions for a shell.

use std::io::Write;

use clap::{Args, CommandFactory};
use clap_complete::Shell;
use ndkeep::error::Result;

use super::{Cli, output};

pub fn print_version() -> Result<()> {
    output::print(|out| {
        writeln!(out, "ndkeep {}", env!("CARGO_PKG_VERSION"))?;
        writeln!(out, "Lance {}", ndkeep::table::lance_version())?;
        for (library, version) in ndkeep_decode::formats::library_versions() {
            writeln!(out, "{library} {version}")?;
        }
        Ok(())
    })
}

#[derive(Args)]
pub struct Completions {
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        // clap would offer the hidden commands too.
        let all = Cli::command();
        let mut visible = clap::Command::new("ndkeep")
            .version(env!("CARGO_PKG_VERSION"))
            .args(all.get_arguments())
            .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()));
        // It also panics if it cannot write, as into a pipe that has closed.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut visible, "ndkeep", &mut script);
        output::print(|out| Ok(out.write_all(&script)?))
    }
}
