//! `undo`.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use ndkeep::error::Result;
use ndkeep::report::text::printable;
use ndkeep::table::Table;
use ndkeep::workers::Pool;
use serde_json::json;

use super::{JsonFlag, TableArgument, output};

#[derive(Args)]
pub struct Undo {
    #[command(flatten)]
    table: TableArgument,
    /// The start of the run's id, as `ndkeep history` shows it
    run: String,
    /// Lift the holds that undoing this run has left, so that the next run takes its files again
    #[arg(long)]
    release: bool,
    /// Also take out datasets whose files are gone
    #[arg(long, conflicts_with = "release")]
    force: bool,
    #[command(flatten)]
    json: JsonFlag,
}

impl Undo {
    pub fn run(self, plugin_folders: Vec<PathBuf>) -> Result<()> {
        let mut table = self.table.open()?;
        if self.release {
            return self.release(&mut table);
        }
        let mut pool = Pool::new(ndkeep::runtime::cores(), plugin_folders);
        let source_options = super::default_storage_options()?;
        let undone = ndkeep::run::undo::undo(&mut table, &self.run, self.force, &source_options, &mut pool)?;
        self.json.print(&undone, |out| {
            for (change, keys) in [("put back", &undone.put_back), ("removed", &undone.removed)] {
                keys.iter().try_for_each(|key| writeln!(out, "{change:8}  {}", printable(key)))?;
            }
            let run = printable(&undone.run);
            match (undone.put_back.len(), undone.removed.len()) {
                (0, 0) => write!(out, "Nothing of the run {run} is left to undo.")?,
                (back, removed) => {
                    write!(out, "Undid the run {run}: {back} put back, {removed} removed, all on hold.")?
                }
            }
            writeln!(out, " The table is at version {}.", undone.version)
        })?;
        output::warn(&undone.warnings);
        Ok(())
    }

    fn release(&self, table: &mut Table) -> Result<()> {
        let (run, keys) = table.release(&self.run)?;
        let version = table.snapshot()?.version();
        self.json.print(&json!({"run": run, "version": version, "released": keys}), |out| {
            keys.iter().try_for_each(|key| writeln!(out, "released  {}", printable(key)))?;
            writeln!(out, "Lifted {} hold(s). The table is at version {version}.", keys.len())
        })
    }
}
