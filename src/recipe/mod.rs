//! From YAML and templates to a checked, typed recipe. Nothing here looks at a source file or a table.

mod check;
mod content;
mod curation;
mod export;
mod fields;
mod filters;
mod keys;
mod places;
pub mod quantities;
mod read;
mod steps;
mod templates;
mod vars;
mod yaml;

use std::collections::HashMap;
use std::path::Path;

pub use check::{Check, Series};
pub use content::{Content, Question};
pub use export::{Export, Exported};
use fields::{Fields, choice, wrong_shape};
pub use keys::json_schema;
pub use places::{location, named_file, table_location};
pub use read::Read;
pub use steps::{Action, Load, Policy, Step, StepKind, Tag};
use templates::Templates;
use yaml::{Located, Node, Position, Value};

use crate::error::{Error, ErrorKind, Result};
use crate::sources::{Root, file_list};
use crate::storage::is_uri;
use crate::table::{Casting, Compression, TableFormat, TableOptions};

const MAX_RECIPE_BYTES: u64 = 1 << 20;
const MAX_STEPS: usize = 1000;

/// A recipe whose templates are rendered and whose values are checked.
pub struct Recipe {
    /// The file's name.
    pub name: String,
    pub digest: String,
    pub root: Root,
    pub source_options: HashMap<String, String>,
    pub table: TableSettings,
    pub steps: Vec<Step>,
}

/// What a recipe says under `table`.
pub struct TableSettings {
    /// An absolute path or a URI.
    pub uri: String,
    pub create: bool,
    pub options: TableOptions,
    pub storage_options: HashMap<String, String>,
}

impl Recipe {
    /// Reads and checks a recipe, with values for its `vars`. The path `-` reads standard input, with the working
    /// directory as the recipe's folder.
    pub fn load(path: &Path, overrides: &[(String, String)]) -> Result<Self> {
        let as_usage = |error: Error| Error { kind: ErrorKind::Usage, ..error };
        let piped = path == Path::new("-");
        let text = file_list::read_text(if piped { Path::new("/dev/stdin") } else { path }, MAX_RECIPE_BYTES)
            .map_err(as_usage)?;
        let folder =
            path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new(".")).canonicalize()?;
        let folder = folder.to_str().ok_or_else(|| {
            Error::usage(format!("the path {} is not UTF-8", folder.display())).hint("rename the folder")
        })?;
        let shown = if piped { "recipe".into() } else { path.display().to_string() };
        let tree = yaml::parse(&text).map_err(|(at, error)| locate(error, &shown, &text, at, None))?;
        let recipe = Self::from_tree(&tree, &Root::new(folder), overrides);
        let recipe = recipe.map_err(|(at, error)| locate(as_usage(error), &shown, &text, at, Some(&tree)))?;
        let name = shown.rsplit('/').next().unwrap_or_default().into();
        Ok(Self { name, digest: blake3::hash(text.as_bytes()).to_string(), ..recipe })
    }

    /// The steps that read files, each with its options.
    pub fn loading_steps(&self) -> impl Iterator<Item = (&Step, &Load)> {
        self.steps.iter().filter_map(|step| Some((step, step.load()?)))
    }

    /// The steps that follow one of this recipe's.
    pub fn steps_after(&self, step: &Step) -> &[Step] {
        &self.steps[step.position + 1..]
    }

    fn from_tree(tree: &Node, folder: &Root, overrides: &[(String, String)]) -> Located<Self> {
        let bare = Templates::new(clock().map_err(|error| ((0, 0), error))?);
        let top = Fields::new(tree, "the recipe", None, &bare)?;
        // The version comes first, because a later language may have keys that this one lacks.
        let version = top.get("version", |text| match text.trim() {
            "1" | "1.0" => Ok(()),
            other => Err(Error::usage(format!("this ndkeep reads version 1, not {other}"))
                .hint("write `version: 1`, or upgrade ndkeep")),
        })?;
        Fields::new(tree, "the recipe", Some(keys::RECIPE), &bare)?;
        version.ok_or_else(|| top.missing("version", "1"))?;
        let templates = vars::declare(&top, overrides)?;
        let top = Fields { templates: &templates, ..top };

        let root = top.get("root", |text| location(text, folder))?.map_or(folder.clone(), |root| Root::new(&root));
        let table =
            top.map("table", Some(keys::TABLE))?.ok_or_else(|| top.missing("table", "{uri: collection.lance}"))?;
        let table = table_settings(&table, folder)?;
        let source_options = places::storage_options(&top)?.unwrap_or_else(|| table.storage_options.clone());
        let read = &Read::default().overridden(&top)?;
        let storage_options = if is_uri(&table.uri) { &table.storage_options } else { &source_options };
        let around = steps::Surroundings { recipe: &top, folder, root: &root, read, storage_options };
        let steps = match top.node("steps") {
            Some(Node { value: Value::List(steps), at }) if steps.len() > MAX_STEPS => {
                return Err((
                    *at,
                    Error::usage(format!("a recipe may have {MAX_STEPS} steps")).hint("one step takes a list of globs"),
                ));
            }
            Some(Node { value: Value::List(steps), .. }) if !steps.is_empty() => steps
                .iter()
                .enumerate()
                .map(|(position, step)| Step::parse(step, position, &around))
                .collect::<Located<_>>()?,
            Some(Node { value: Value::List(_), .. }) | None => {
                return Err(top.missing("steps", "[{ingest: {files: \"*.nc\"}}]"));
            }
            Some(other) => return wrong_shape(other, "steps", "a list, each step after a `-`"),
        };
        Ok(Self { name: String::new(), digest: String::new(), root, source_options, table, steps })
    }
}

/// `NDKEEP_NOW` gives the shards of one run the same time.
fn clock() -> Result<chrono::DateTime<chrono::Utc>> {
    let Ok(text) = std::env::var("NDKEEP_NOW") else { return Ok(chrono::Utc::now()) };
    filters::instant(&text).map_err(|_| {
        Error::usage(format!("NDKEEP_NOW is `{text}`, which is not a time")).hint("write it like 2026-01-31T06:00:00Z")
    })
}

fn table_settings(fields: &Fields, folder: &Root) -> Located<TableSettings> {
    let mut options = TableOptions::default();
    fields.update("max_fields", &mut options.max_fields, |text| Ok(quantities::positive(text)? as usize))?;
    fields.update("stats", &mut options.stats, quantities::switch)?;
    fields.update("compression", &mut options.compression, compression)?;
    fields.update("casting", &mut options.casting, casting)?;
    options.format = fields.get("layout", layout)?;
    options.tiling.compression = options.compression;
    options.tiling.shape = fields.pairs("tile_shape", quantities::positive)?.unwrap_or_default();
    fields.update("tile_threshold", &mut options.tiling.threshold, quantities::positive)?;
    if let Some(node) = fields.node("tile_shape").or(fields.node("tile_threshold")).filter(|_| options.format.is_none())
    {
        let error = Error::usage("this is for a table of tiles, and `table.layout` is not set");
        return Err((node.at, error.hint("add `layout: tiles`")));
    }
    Ok(TableSettings {
        uri: fields
            .get("uri", |text| table_location(text, folder))?
            .ok_or_else(|| fields.missing("uri", "collection.lance"))?,
        create: fields.get("create", quantities::switch)?.unwrap_or(true),
        options,
        storage_options: places::storage_options(fields)?.unwrap_or_default(),
    })
}

/// Parses the name of a compression.
pub fn compression(text: &str) -> Result<Compression> {
    choice(keys::COMPRESSIONS, &[Compression::Zstd, Compression::Lz4, Compression::None], text)
}

/// Parses the name of a layout.
pub fn layout(text: &str) -> Result<TableFormat> {
    choice(keys::LAYOUTS, &[TableFormat::Rows, TableFormat::Tiles], text)
}

fn casting(text: &str) -> Result<Casting> {
    choice(keys::CASTINGS, &[Casting::Exact, Casting::Safe, Casting::Widen, Casting::Rescue], text)
}

/// Adds the place and the line as typed, unless that line may hold a credential.
fn locate(error: Error, name: &str, text: &str, (line, column): Position, tree: Option<&Node>) -> Error {
    let Some(typed) = text.lines().nth(line.wrapping_sub(1)) else { return error.context(name) };
    let error = error.context(format_args!("{name}:{line}:{column}"));
    let is_private = |line: &str| ndkeep_decode::secrets::looks_secret(line) || line.contains("storage_options");
    // Without a tree, a value on a line of its own shows only by the key on the line before.
    let follows_private = text.lines().nth(line.wrapping_sub(2)).is_some_and(is_private);
    if is_private(typed) || tree.map_or(follows_private, |tree| has_private_line(tree, line, false)) {
        return error;
    }
    error.excerpt(typed, line, column)
}

fn has_private_line(node: &Node, line: usize, private: bool) -> bool {
    match &node.value {
        Value::Map(entries) => entries.iter().any(|entry| {
            has_private_line(
                &entry.node,
                line,
                private || entry.key == "storage_options" || ndkeep_decode::secrets::looks_secret(&entry.key),
            )
        }),
        _ => private && node.at.0 == line,
    }
}
