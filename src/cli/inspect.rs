//! `inspect` and `plugins`.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use ndkeep::error::Result;
use ndkeep::recipe::Recipe;
use ndkeep::report::text::printable;
use ndkeep::run::inspect::Inspection;
use ndkeep::sources::Archive;
use ndkeep::table::AppliedFix;
use ndkeep::workers::Pool;
use ndkeep_decode::dataset::{Attributes, Dataset, json, type_name};

use super::output::{self, Out, shorten};
use super::scan::preview;
use super::{JsonFlag, Vars};

#[derive(Args)]
pub struct Inspect {
    /// A file or a Zarr store: a path or a URI
    file: String,
    /// Apply the `read` options of the step of this recipe that takes the file, or else of its first
    #[arg(long, value_name = "FILE")]
    recipe: Option<PathBuf>,
    #[command(flatten)]
    vars: Vars,
    #[command(flatten)]
    json: JsonFlag,
}

impl Inspect {
    pub fn run(self, plugin_folders: Vec<PathBuf>) -> Result<()> {
        let here = super::working_folder()?;
        let recipe = self.recipe.map(|path| Recipe::load(&path, &self.vars.vars)).transpose()?;
        let archive = match &recipe {
            Some(recipe) => Archive::new(recipe.root.clone(), recipe.source_options.clone()),
            None => Archive::new(here.clone(), super::default_storage_options()?),
        };
        let named = ndkeep::recipe::named_file(&self.file, &here)?;
        let shown = if named.has_query() { named.location.clone() } else { self.file };
        let mut pool = Pool::new(1, plugin_folders);
        let Inspection { format, key, rank, rows, first_row, fixes, warnings } =
            Inspection::of(named, &shown, &archive, recipe.as_ref(), &mut pool)?;
        output::print(|out| {
            if self.json.json {
                let matched = fixes.iter().filter(|(_, is_matched)| *is_matched);
                let fixes = Vec::from_iter(matched.map(|(fix, _)| fix.shown()));
                let about = serde_json::json!({
                    "format": format, "key": key, "rank": rank, "rows": rows, "fixes": fixes, "warnings": warnings
                });
                return Ok(json::write_line_with(about.as_object().into_iter().flatten(), &first_row, out)?);
            }
            let split = if rows > 1 { format!(", the first of {rows} rows") } else { String::new() };
            let heading = format!("{shown}: {format}, key {key}, rank {rank}{split}");
            writeln!(out, "{}\n", printable(&heading))?;
            write_dataset(&first_row, out)?;
            write_fixes(&fixes, out)?;
            for warning in &warnings {
                writeln!(out, "warning: {}", printable(&warning.message))?;
            }
            Ok(())
        })
    }
}

fn write_fixes(fixes: &[(AppliedFix, bool)], out: &mut Out) -> std::io::Result<()> {
    if !fixes.is_empty() {
        writeln!(out, "\nfixes")?;
    }
    fixes.iter().try_for_each(|(fix, is_matched)| match is_matched {
        true => writeln!(out, "    matched      {}", printable(&fix.to_string())),
        false => writeln!(out, "    not matched  {}", printable(&fix.name)),
    })
}

fn write_dataset(dataset: &Dataset, out: &mut Out) -> std::io::Result<()> {
    let write_attributes = |attributes: &Attributes, out: &mut Out| {
        attributes.iter().try_for_each(|(name, value)| {
            writeln!(out, "    {} = {}", printable(name), printable(&shorten(&json::attribute(value).to_string(), 100)))
        })
    };
    for variable in &dataset.variables {
        let shape: Vec<String> = variable
            .header
            .dimensions
            .iter()
            .zip(&variable.shape)
            .map(|(name, size)| format!("{name}={size}"))
            .collect();
        let line = format!(
            "{}({}) {}: {}",
            variable.name(),
            shape.join(", "),
            type_name(variable.values.data_type()),
            preview(&variable.values, 5)?
        );
        writeln!(out, "{}", printable(&line))?;
        write_attributes(&variable.header.attributes, out)?;
    }
    writeln!(out, "\nglobal attributes")?;
    write_attributes(&dataset.attributes, out)
}

#[derive(Args)]
pub struct Plugins {
    #[command(flatten)]
    json: JsonFlag,
}

impl Plugins {
    pub fn run(self, plugin_folders: Vec<PathBuf>) -> Result<()> {
        let plugins = Pool::new(1, plugin_folders).plugins()?;
        let rows: Vec<_> = plugins
            .iter()
            .map(|plugin| vec![plugin.name.clone(), plugin.library.clone().unwrap_or("bundled".into())])
            .collect();
        self.json.print(&plugins, |out| output::columns(&rows, out))
    }
}
