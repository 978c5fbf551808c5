//! `run`, `plan` and `report`.

use std::ffi::OsString;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Args;
use ndkeep::error::Result;
use ndkeep::recipe::Recipe;
use ndkeep::report::{Report, text};
use ndkeep::run::{Options, PlanDepth, Shard};

use super::reporting::{Reporting, empty_file, write_file};
use super::{TableArgument, Vars, progress, signals};

const MAX_JOBS: usize = 1024;

#[derive(Args)]
struct Common {
    /// The recipe's file, or - for standard input
    recipe: PathBuf,
    #[command(flatten)]
    vars: Vars,
    /// Run only the steps with these names
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    only: Vec<String>,
    #[arg(long, hide = true)]
    step_position: Option<usize>,
    /// Read this many files at once [default: the number of cores]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Let `sync` pass its removal brake, and `sync` or a rebuild drop datasets that may be the last copy
    #[arg(long)]
    force: bool,
    /// Build the table afresh, and swap it in with one commit
    #[arg(long)]
    rebuild: bool,
    /// Take only the keys of shard I of N, and run only the steps that read files
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    reporting: Reporting,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    common: Common,
    /// Write the path of each listed file that can be deleted without loss
    #[arg(long, value_name = "FILE")]
    done_list: Option<PathBuf>,
}

#[derive(Args)]
pub struct Plan {
    #[command(flatten)]
    common: Common,
    /// Also read the files, to show failures and schema changes
    #[arg(long)]
    read: bool,
}

#[derive(Args)]
pub struct ShowReport {
    #[command(flatten)]
    table: TableArgument,
    /// The start of a run's id [default: the latest run that kept a report]
    run: Option<String>,
    #[command(flatten)]
    reporting: Reporting,
}

impl Run {
    pub fn run(self, plugin_folders: Vec<PathBuf>) -> Result<u8> {
        let recipe = self.common.prepare(self.done_list.as_deref())?;
        let options = Options { wants_done_list: self.done_list.is_some(), ..self.common.options(plugin_folders) };
        let finished = ndkeep::run::run(&recipe, &options, &mut progress::Display::default())?;
        let written = match &self.done_list {
            Some(path) => write_done_list(path, &finished.done_list),
            None => Ok(()),
        };
        let exit_code = self.common.reporting.show(&finished.report);
        written.and(exit_code)
    }
}

impl Plan {
    pub fn run(self, plugin_folders: Vec<PathBuf>) -> Result<u8> {
        let recipe = self.common.prepare(None)?;
        let options = self.common.options(plugin_folders);
        let depth = if self.read { PlanDepth::ReadFiles } else { PlanDepth::ListFiles };
        let report = ndkeep::run::plan(&recipe, &options, depth, &mut progress::Display::default())?;
        self.common.reporting.show(&report)
    }
}

impl ShowReport {
    pub fn run(self) -> Result<()> {
        let report = Report::kept(&*self.table.store()?, self.run.as_deref())?;
        self.reporting.write_files(&report)?;
        self.reporting.json.print(&report, |out| {
            writeln!(
                out,
                "Run {} of {}, {}\n",
                text::printable(&report.run_id),
                text::printable(&report.recipe),
                report.started.format("%Y-%m-%d %H:%M:%S UTC")
            )?;
            text::write(&report, out)?;
            report.error.iter().try_for_each(|error| writeln!(out, "{}", text::printable(&error.message)))
        })
    }
}

impl Common {
    /// Empties the files that the command will write, and loads the recipe.
    fn prepare(&self, done_list: Option<&Path>) -> Result<Recipe> {
        signals::stop_gracefully()?;
        self.reporting.empty_files()?;
        done_list.map_or(Ok(()), empty_file)?;
        Recipe::load(&self.recipe, &self.vars.vars)
    }

    fn options(&self, plugin_folders: Vec<PathBuf>) -> Options {
        Options {
            only: self.only.clone(),
            only_position: self.step_position,
            jobs: self.jobs.map_or_else(ndkeep::runtime::cores, usize::from).min(MAX_JOBS),
            plugin_folders,
            rebuild: self.rebuild,
            force: self.force,
            shard: self.shard,
            wants_done_list: false,
        }
    }
}

fn write_done_list(path: &Path, files: &[OsString]) -> Result<()> {
    write_file(path, |out| {
        for file in files {
            out.write_all(file.as_encoded_bytes())?;
            out.write_all(b"\n")?;
        }
        Ok(())
    })
}
