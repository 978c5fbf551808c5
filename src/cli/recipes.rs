//! `validate` and `schema`.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use ndkeep::error::Result;
use ndkeep::recipe::{Recipe, Step, json_schema};
use ndkeep::report::text::printable;
use ndkeep::workers::Pool;
use serde_json::json;

use super::{JsonFlag, Vars, output};

#[derive(Args)]
pub struct Validate {
    #[arg(required = true)]
    recipes: Vec<PathBuf>,
    #[command(flatten)]
    vars: Vars,
    #[command(flatten)]
    json: JsonFlag,
}

impl Validate {
    pub fn run(self, plugin_folders: Vec<PathBuf>) -> Result<u8> {
        let mut pool = Pool::new(1, plugin_folders);
        let mut check = |path: &PathBuf| {
            let recipe = Recipe::load(path, &self.vars.vars)?;
            ndkeep::run::check_formats(&recipe, &mut pool)
                .map_err(|error| error.context(path.display()))
                .map(|()| recipe)
        };
        let results: Vec<(String, Result<Recipe>)> =
            self.recipes.iter().map(|path| (path.display().to_string(), check(path))).collect();
        results.iter().filter_map(|(_, result)| result.as_ref().err()).for_each(output::error);
        let step = |step: &Step| json!({"name": step.name, "kind": step.kind(), "allowed_failures": step.load().map(|load| load.allowed_failures)});
        let described = results.iter().map(|(path, result)| match result {
            Ok(recipe) => {
                json!({"recipe": path, "valid": true, "steps": recipe.steps.iter().map(step).collect::<Vec<_>>()})
            }
            Err(error) => json!({"recipe": path, "valid": false, "error": error}),
        });
        self.json.print(&described.collect::<Vec<_>>(), |out| {
            results
                .iter()
                .filter(|(_, result)| result.is_ok())
                .try_for_each(|(path, _)| writeln!(out, "{} is valid", printable(path)))
        })?;
        Ok(if results.iter().all(|(_, result)| result.is_ok()) { 0 } else { 2 })
    }
}

pub fn print_schema() -> Result<()> {
    output::print(|out| Ok(writeln!(out, "{:#}", json_schema())?))
}
