//! `verify`.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use ndkeep::error::Result;
use ndkeep::recipe::Recipe;
use ndkeep::report::text::printable;
use ndkeep::run::verify::{RepairSummary, Verified, repair, verify};
use ndkeep::table::{Problem, Store};
use ndkeep::workers::Pool;

use super::output::{self, Out};
use super::{JsonFlag, TableArgument, Vars, progress};

#[derive(Args)]
pub struct Verify {
    #[command(flatten)]
    table: TableArgument,
    /// Also read this recipe's files again, and compare them with their rows
    #[arg(long, value_name = "FILE")]
    recipe: Option<PathBuf>,
    #[command(flatten)]
    vars: Vars,
    /// Check this version [default: the newest]
    #[arg(long, value_name = "N_OR_TAG")]
    version: Option<String>,
    /// Replace the datasets that are damaged or differ from their files, by reading those again
    #[arg(long, requires = "recipe", conflicts_with = "version")]
    repair: bool,
    /// Let --repair remove or replace datasets that no file gives back
    #[arg(long, requires = "repair")]
    force: bool,
    #[command(flatten)]
    json: JsonFlag,
}

impl Verify {
    pub fn run(self, plugin_folders: Vec<PathBuf>) -> Result<u8> {
        let recipe = self.recipe.as_ref().map(|path| Recipe::load(path, &self.vars.vars)).transpose()?;
        let store = match recipe.as_ref().filter(|recipe| recipe.table.uri == self.table.table.trim_end_matches('/')) {
            Some(recipe) => Store::connect(&recipe.table.uri, &recipe.table.storage_options)?,
            None => self.table.store()?,
        };
        let mut pool = Pool::new(ndkeep::runtime::cores(), plugin_folders);
        let mut progress = progress::Display::default();
        let verified = match &recipe {
            Some(recipe) if self.repair => repair(&store, recipe, self.force, &mut pool, &mut progress)?,
            recipe => verify(&store, self.version.as_deref(), recipe.as_ref(), &mut pool, &mut progress)?,
        };
        self.json.print(&verified, |out| write(&verified, out))?;
        // A loss is a failure, unless it was asked for.
        let has_lost = verified.repair.as_ref().is_some_and(|repair| !repair.removed.is_empty() && !self.force);
        if !verified.problems.is_empty() && !self.repair && !self.json.json && self.version.is_none() {
            output::message("  hint: --recipe RECIPE --repair reads damaged and differing datasets again");
        }
        Ok(u8::from(has_lost || !verified.problems.is_empty()))
    }
}

fn write(verified: &Verified, out: &mut Out) -> std::io::Result<()> {
    let line = |problem: &Problem| format!("{}: {}", printable(&problem.dataset), printable(&problem.message));
    if let Some(RepairSummary { mended, repaired, removed }) = &verified.repair {
        mended.iter().try_for_each(|sentence| writeln!(out, "{}", printable(sentence)))?;
        repaired.iter().try_for_each(|key| writeln!(out, "repaired  {}", printable(key)))?;
        removed.iter().try_for_each(|problem| writeln!(out, "removed   {}", line(problem)))?;
        writeln!(out, "Read {} dataset(s) again, and removed {}.", repaired.len(), removed.len())?;
    }
    verified.problems.iter().try_for_each(|problem| writeln!(out, "{}", line(problem)))?;
    if let Some((compared, rest)) = verified.compared.zip(verified.without_file) {
        writeln!(out, "Compared {compared} file(s) with their rows; {rest} key(s) have no listed file.")?;
    }
    writeln!(out, "Files without a checksum: {}.", verified.files_without_checksum)?;
    let Verified { version, datasets, problems, .. } = verified;
    writeln!(out, "Version {version}: {datasets} dataset(s), {} problem(s).", problems.len())
}
