//! `init`.

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use ndkeep::error::{Error, Result};
use ndkeep::report::text::printable;
use ndkeep::run::survey::Survey;
use ndkeep::sources::{Archive, Root};
use ndkeep::storage::Medium;
use ndkeep::workers::Pool;
use serde_json::json;

use super::output;

#[derive(Args)]
pub struct Init {
    /// The folder with the files: a path or a URI
    folder: String,
    /// Where to write the recipe; - prints it
    #[arg(long, short, value_name = "FILE", default_value = "recipe.yaml")]
    output: PathBuf,
}

/// As a YAML text that no template or YAML rule alters.
fn quoted(text: &str) -> String {
    let is_template = ["{{", "{%", "{#"].iter().any(|start| text.contains(start));
    json!(if is_template { format!("{{{{ {} }}}}", json!(text)) } else { text.into() }).to_string()
}

impl Init {
    pub fn run(self, plugin_folders: Vec<PathBuf>) -> Result<()> {
        let here = super::working_folder()?;
        let prints = self.output == Path::new("-");
        if !prints && self.output.metadata().is_ok_and(|existing| existing.len() > 0) {
            return Err(Error::usage(format!("{} exists already", self.output.display()))
                .hint("name another file with --output"));
        }
        // A browser shows a THREDDS folder by its catalog.
        let catalogs = ["/catalog.html", "/catalog.xml"];
        let folder = catalogs.iter().find_map(|name| self.folder.strip_suffix(name)).unwrap_or(&self.folder);
        let archive =
            Archive::new(Root::new(&ndkeep::recipe::location(folder, &here)?), super::default_storage_options()?);
        let survey = Survey::of(&archive, &mut Pool::new(ndkeep::runtime::cores(), plugin_folders))?;
        let home = Root::new(&here.resolve(&self.output.parent().unwrap_or(Path::new("")).to_string_lossy()));
        let root = if archive.root.as_str() == home.as_str() { "." } else { home.relative(archive.root.as_str()) };
        // A root has nothing escaped, and a recipe must have its URL.
        let root = if archive.root.medium() == Medium::Web { folder } else { root };
        let recipe = render(&survey, root);
        if prints {
            return output::print(|out| Ok(out.write_all(recipe.as_bytes())?));
        }
        let shown = self.output.display().to_string();
        std::fs::write(&self.output, recipe).map_err(|error| {
            Error::stopped(format!("{shown} cannot be written: {error}")).hint("choose another --output")
        })?;
        output::message(printable(&format!(
            "Wrote {shown} for {} file(s). Try: ndkeep plan {shown} --read",
            survey.files
        )));
        Ok(())
    }
}

fn render(survey: &Survey, root: &str) -> String {
    let off_unless = |needed: bool| if needed { "" } else { "# " };
    let rescue = off_unless(survey.has_type_conflicts);
    let tiles = off_unless(survey.needs_tiles());
    let key = off_unless(survey.has_repeated_names);
    let split = off_unless(survey.split.is_some());
    let list = |texts: &[String]| texts.iter().map(|text| quoted(text)).collect::<Vec<_>>().join(", ");
    let patterns = list(&survey.patterns);
    let excluded = list(&survey.excluded);
    let root = quoted(root);
    let steps = survey.split.as_ref().map_or("{time: 24}".into(), ToString::to_string);
    format!(
        r#"# `ndkeep plan` says what this recipe would do, and `ndkeep run` does it.
version: 1

# Source paths start here, and are stored relative to it.
root: {root}

table:
  uri: collection.lance
  # Store grids as compressed tiles, which take less space and are quick to slice.
  {tiles}layout: tiles
  # Keep a variable whose type differs between files in a second column, where it would fail the file.
  {rescue}casting: rescue

read:
  # A dataset's identity is its file's name. Use the path where names repeat.
  {key}key: "{{{{ file.path }}}}"
  # Store a large file as several rows.
  {split}split: {steps}
  # Set this to fail a file that gives a warning.
  strict: false

steps:
  # `ingest` only adds. `sync` also replaces changed files and removes deleted ones.
  - ingest:
      files: [{patterns}]
      exclude: [{excluded}]
  - compact: {{}}
  # A reader of an old version has this long to finish.
  - cleanup: {{older_than: 7d}}
"#
    )
}
