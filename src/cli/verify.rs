//! `verify`.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use super::{JsonFlag, TableArgument, Vars, progress};
use crate::error::Result;
use crate::recipe::Recipe;
use crate::report::text::printable;
use crate::table::{Store, Table};
use crate::workers::Pool;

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
    #[command(flatten)]
    json: JsonFlag,
}

#[derive(Serialize)]
struct Problem {
    dataset: String,
    message: String,
}

impl Verify {
    pub fn run(self, plugin_folders: Vec<PathBuf>) -> Result<u8> {
        let recipe = self.recipe.map(|path| Recipe::load(&path, &self.vars.vars)).transpose()?;
        let table = match recipe.as_ref().filter(|recipe| recipe.table.uri == self.table.table.trim_end_matches('/')) {
            Some(recipe) => Table::open(Store::connect(&recipe.table.uri, &recipe.table.storage_options)?)?,
            None => self.table.open()?,
        };
        let (snapshot, mut problems) = (table.checkout(self.version.as_deref())?, Vec::new());
        snapshot.verify(|dataset, message| problems.push(Problem { dataset: dataset.into(), message }))?;
        let comparison = recipe.filter(|_| problems.is_empty()).map(|recipe| {
            let tools = (
                &mut Pool::new(crate::runtime::cores(), plugin_folders),
                &mut progress::Display::default() as &mut dyn crate::run::Progress,
            );
            crate::run::compare_with_sources(&recipe, &snapshot, tools, |dataset, message| {
                problems.push(Problem { dataset: dataset.into(), message })
            })
        });
        let (version, datasets, comparison) = (snapshot.version(), snapshot.count_rows()?, comparison.transpose()?);
        let (compared, without_file) = comparison.unzip();
        let result = serde_json::json!({"version": version, "datasets": datasets, "compared": compared, "without_file": without_file, "problems": problems});
        self.json.print(&result, |out| {
            problems.iter().try_for_each(|problem| {
                writeln!(out, "{}: {}", printable(&problem.dataset), printable(&problem.message))
            })?;
            comparison.iter().try_for_each(|(compared, rest)| {
                writeln!(out, "Compared {compared} file(s) with their rows; {rest} key(s) have no listed file.")
            })?;
            writeln!(out, "Version {version}: {datasets} dataset(s), {} problem(s).", problems.len())
        })?;
        Ok(u8::from(!problems.is_empty()))
    }
}
