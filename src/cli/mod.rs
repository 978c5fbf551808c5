//! Arguments and printing. Nothing outside this folder prints or exits.

mod about;
mod choosing;
mod cube;
mod destination;
mod export;
mod info;
mod init;
mod inspect;
mod log;
mod output;
mod panics;
mod progress;
mod recipes;
mod reporting;
mod run;
mod scan;
mod signals;
mod sql;
mod undo;
mod verify;
mod versions;
mod write;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Args, Parser, Subcommand};
use ndkeep::error::{Error, ErrorKind, Result};
use ndkeep::sources::Root;
use ndkeep::storage::StorageOptions;
use ndkeep::table::{Snapshot, Store, Table};

/// Keeps a collection of NetCDF, HDF5 and Zarr files in one versioned Lance table.
#[derive(Parser)]
#[command(name = "ndkeep", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Load plugins from this folder, before those in NDKEEP_PLUGIN_PATH
    #[arg(long, global = true, value_name = "FOLDER")]
    plugin_dir: Vec<PathBuf>,
    /// Log phases, files, commits and retries on standard error, as NDKEEP_LOG=debug does
    #[arg(long, short, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
}

const EXIT_CODES: &str = "Exit codes: 0 done, 1 stopped, 2 wrong recipe or arguments, 3 files failed, 130 interrupted.";

#[derive(Subcommand)]
enum Command {
    /// Run a recipe
    Run(run::Run),
    /// Say what a run would do, and write nothing
    Plan(run::Plan),
    /// Check recipes, without looking at data
    Validate(recipes::Validate),
    /// Print the JSON Schema of recipes, for editors
    Schema,
    /// Write a first recipe for the files in a folder
    Init(init::Init),
    /// Show a file as it would be stored
    Inspect(inspect::Inspect),
    /// List the plugins, and where each came from
    Plugins(inspect::Plugins),
    /// Print a table's datasets
    Scan(scan::Scan),
    /// Answer a query in SQL
    Sql(sql::Sql),
    /// Write a table's datasets as NetCDF files or Zarr stores
    Export(export::Export),
    /// Describe a table and its variables
    Info(info::Info),
    /// List a table's versions
    History(versions::History),
    /// Show how two versions differ
    Diff(versions::Diff),
    /// Make an earlier version the newest
    Restore(versions::Restore),
    /// Take back what one run did, so that the next run does not do it again
    Undo(undo::Undo),
    /// List, set or remove the names of versions
    Tag(versions::Tag),
    /// Delete the datasets that match a filter
    Delete(versions::Delete),
    /// Show the report of a past run
    Report(run::ShowReport),
    /// Read a whole table and check it, or repair it
    Verify(verify::Verify),
    /// Print a script that completes commands and flags in a shell
    Completions(about::Completions),
    #[command(name = "__write", hide = true)]
    Write(write::Write),
    #[command(name = "__cube", hide = true)]
    Cube(cube::Cube),
    #[command(name = "__worker", hide = true)]
    Worker { folders: Vec<PathBuf> },
}

pub fn main() -> ExitCode {
    panics::silence();
    let result = std::panic::catch_unwind(run_command).unwrap_or_else(|_| Err(panics::as_error()));
    ExitCode::from(result.unwrap_or_else(|error| {
        output::error(&error);
        match error.kind {
            ErrorKind::OutputClosed => 0,
            ErrorKind::Stopped => 1,
            ErrorKind::Usage => 2,
            ErrorKind::Interrupted => 130,
        }
    }))
}

/// Gives the exit code.
fn run_command() -> Result<u8> {
    let Cli { command, plugin_dir: mut folders, verbose } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(asked) if asked.kind() == clap::error::ErrorKind::DisplayVersion => {
            return about::print_version().map(|()| 0);
        }
        Err(other) => other.exit(),
    };
    let from_environment = std::env::var_os("NDKEEP_PLUGIN_PATH").unwrap_or_default();
    folders.extend(std::env::split_paths(&from_environment).filter(|folder| !folder.as_os_str().is_empty()));
    let done = |result: Result<()>| result.map(|()| 0);
    if !matches!(command, Command::Worker { .. }) {
        signals::prepare();
        log::start(verbose > 0)?;
    }
    match command {
        Command::Run(command) => command.run(folders),
        Command::Plan(command) => command.run(folders),
        Command::Validate(command) => command.run(folders),
        Command::Schema => done(recipes::print_schema()),
        Command::Init(command) => done(command.run(folders)),
        Command::Inspect(command) => done(command.run(folders)),
        Command::Plugins(command) => done(command.run(folders)),
        Command::Scan(command) => done(command.run()),
        Command::Sql(command) => done(command.run()),
        Command::Export(command) => command.run(),
        Command::Info(command) => done(command.run()),
        Command::History(command) => done(command.run()),
        Command::Diff(command) => done(command.run()),
        Command::Restore(command) => done(command.run()),
        Command::Undo(command) => done(command.run(folders)),
        Command::Tag(command) => done(command.run()),
        Command::Delete(command) => done(command.run()),
        Command::Report(command) => done(command.run()),
        Command::Verify(command) => command.run(folders),
        Command::Completions(command) => done(command.run()),
        Command::Write(command) => done(command.run()),
        Command::Cube(command) => done(command.run()),
        Command::Worker { folders } => done(serve(&folders)),
    }
}

fn serve(plugin_folders: &[PathBuf]) -> Result<()> {
    use std::os::fd::AsFd;
    Ok(ndkeep::workers::serve(std::io::stdin().as_fd().try_clone_to_owned()?.into(), plugin_folders)?)
}

fn working_folder() -> Result<Root> {
    Ok(Root::new(&std::env::current_dir()?.to_string_lossy()))
}

/// Options come through the environment, where other users cannot list them.
fn storage_options(variable: &str) -> Result<Option<StorageOptions>> {
    let Ok(text) = std::env::var(variable) else { return Ok(None) };
    let options = parse_storage_options(&text).map_err(|_| {
        Error::usage(format!("{variable} is not a JSON object of texts"))
            .hint(r#"write it like {"region": "eu-west-1"}"#)
    })?;
    ndkeep_decode::secrets::register(&options);
    Ok(Some(options))
}

fn parse_storage_options(json: &str) -> serde_json::Result<StorageOptions> {
    #[derive(serde::Deserialize)]
    struct Given {
        #[serde(default)]
        headers: StorageOptions,
        #[serde(flatten)]
        others: StorageOptions,
    }
    let Given { headers, mut others } = serde_json::from_str(json)?;
    let as_option = |(name, value)| (format!("{}{name}", ndkeep_decode::secrets::HEADER_PREFIX), value);
    others.extend(headers.into_iter().map(as_option));
    Ok(others)
}

fn default_storage_options() -> Result<StorageOptions> {
    Ok(storage_options("NDKEEP_STORAGE_OPTIONS")?.unwrap_or_default())
}

#[derive(Args)]
struct TableArgument {
    /// The table's folder or URI
    table: String,
}

impl TableArgument {
    fn store(&self) -> Result<Arc<Store>> {
        Store::connect(&ndkeep::recipe::table_location(&self.table, &working_folder()?)?, &default_storage_options()?)
    }

    /// The version with this number or tag, or else the newest.
    fn snapshot(&self, reference: Option<&str>) -> Result<Snapshot> {
        Snapshot::open(&self.store()?, reference)
    }

    /// Fails when there is no table.
    fn open(&self) -> Result<Table> {
        let table = Table::open(self.store()?)?;
        table.snapshot().map(|_| table)
    }
}

#[derive(Args)]
struct JsonFlag {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
struct Vars {
    /// Set one of the recipe's `vars`
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = assignment)]
    vars: Vec<(String, String)>,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.trim().into(), value.into())).ok_or("write it as NAME=VALUE")
}
