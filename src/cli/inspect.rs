//! `inspect` and `plugins`.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use ndkeep::error::{Error, Result};
use ndkeep::recipe::{Read, Recipe};
use ndkeep::report::text::printable;
use ndkeep::sources::{Archive, Root, Search};
use ndkeep::workers::{Ending, Event, Pool, Task};
use ndkeep_decode::dataset::{Attributes, Dataset, json, type_name};

use super::output::{self, Out, shorten};
use super::scan::preview;
use super::{JsonFlag, Vars};

#[derive(Args)]
pub struct Inspect {
    /// A file or a Zarr store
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
        let (here, recipe) =
            (super::working_folder()?, self.recipe.map(|path| Recipe::load(&path, &self.vars.vars)).transpose()?);
        let (root, options): (Root, _) = match &recipe {
            Some(recipe) => (recipe.root.clone(), recipe.source_options.clone()),
            None => (here.clone(), super::storage_options()?),
        };
        let archive = Archive::new(root, options);
        let paths = [ndkeep::recipe::location(&self.file, &here)?];
        let file = archive.list(&Search { paths: &paths, ..Search::default() })?.files.remove(0);
        let loads = recipe.iter().flat_map(|recipe| &recipe.steps).filter_map(|step| step.load());
        let read = loads
            .clone()
            .find(|load| load.covers(&file.path, &archive))
            .or(loads.clone().next())
            .map_or_else(Read::default, |load| load.read.clone());

        let (mut first, mut rows, mut ending) = (None, 0, None);
        let task = |_| Ok(Task::Read { name: file.name().into(), attributes: read.attributes(&file.path)? });
        Pool::new(1, plugin_folders).process(
            (&archive, &[&file]),
            (&read.shaping, read.timeout),
            task,
            |_, event| {
                match event {
                    Event::Part { dataset, .. } => (first, rows) = (first.take().or(Some(dataset)), rows + 1),
                    Event::End(end) => ending = Some(end),
                }
                Ok(())
            },
        )?;
        let failed = |failure: ndkeep_decode::failure::Failure| {
            Error::stopped(format!("{}: {}: {}", self.file, failure.kind.name(), failure.message)).hint(failure.hint)
        };
        let (dataset, format, warnings) = match (first, ending) {
            (Some(dataset), Some(Ending::Done { format, warnings, .. })) => (dataset, format, warnings),
            (_, Some(Ending::Failed(failure))) => return Err(failed(failure)),
            _ => return Err(Error::stopped(format!("{} changed while it was read", self.file)).hint("try again")),
        };
        let (key, rank) = read.identify(&file.path, file.name()).map_err(failed)?;
        output::print(|out| {
            if self.json.json {
                let about =
                    serde_json::json!({"format": format, "key": key, "rank": rank, "rows": rows, "warnings": warnings});
                return Ok(json::write_line_with(about.as_object().into_iter().flatten(), &dataset, out)?);
            }
            let split = if rows > 1 { format!(", the first of {rows} rows") } else { String::new() };
            writeln!(
                out,
                "{}: {}, key {}, rank {rank}{split}\n",
                printable(&self.file),
                printable(&format),
                printable(&key)
            )?;
            write_dataset(&dataset, out)?;
            Ok(warnings.iter().try_for_each(|warning| writeln!(out, "warning: {}", printable(&warning.message)))?)
        })
    }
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
            preview(&variable.values, 5)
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
