//! The steps of a recipe.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::check::Check;
use super::export::Export;
use super::fields::{Fields, choice, some_text, unknown_key, wrong_shape};
use super::keys::{self, Shape};
use super::places;
use super::quantities::{self, Allowance};
use super::read::Read;
use super::yaml::{Located, Node, Value};
use crate::error::Error;
use crate::sources::{Archive, Index, Named, Pattern, Root};
use crate::storage::StorageOptions;
use crate::table::{CleanupOptions, CompactOptions};

/// One entry of a recipe's `steps`.
pub struct Step {
    /// Its place in the recipe, from 0.
    pub position: usize,
    pub name: String,
    pub action: Action,
}

/// The word that a step starts with, in recipes and in reports.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StepKind {
    Ingest,
    Correct,
    Sync,
    Compact,
    Cleanup,
    Check,
    Tag,
    Export,
}

impl StepKind {
    /// The word itself.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether it is a loading step, which has files to account for.
    pub fn reads_files(self) -> bool {
        match self {
            Self::Ingest | Self::Correct | Self::Sync => true,
            Self::Compact | Self::Cleanup | Self::Check | Self::Tag | Self::Export => false,
        }
    }
}

/// What a step does, with its options.
pub enum Action {
    Load(Box<Load>),
    Compact(CompactOptions),
    Cleanup(CleanupOptions),
    Check(Box<Check>),
    Tag(Tag),
    Export(Box<Export>),
}

/// What a loading step does with a file whose key the table has already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Ingest,
    Correct,
    Sync,
}

/// The options of an `ingest`, `correct` or `sync` step.
pub struct Load {
    pub policy: Policy,
    pub files: Vec<Pattern>,
    pub files_from: Option<Named>,
    /// With an index, `files` only narrows it.
    pub index: Option<Index>,
    pub exclude: Vec<Pattern>,
    pub optional: bool,
    pub min_age: Duration,
    pub commit_every: usize,
    pub stop_on_error: bool,
    pub allowed_failures: Allowance,
    pub max_removed: Option<Allowance>,
    pub read: Read,
}

impl Load {
    /// Whether `exclude` names the file at a stored path.
    pub fn excludes(&self, path: &str, archive: &Archive) -> bool {
        if self.exclude.is_empty() {
            return false;
        }
        let location = archive.root.resolve(path);
        self.exclude.iter().any(|pattern| pattern.excludes(&location))
    }

    /// Whether this step would take a file at a stored path.
    pub fn covers(&self, path: &str, archive: &Archive) -> bool {
        let location = archive.root.resolve(path);
        let is_within = match &self.index {
            Some(index) => index.covers(&location, &archive.root),
            None => self.files.iter().any(|pattern| pattern.covers(&location)),
        };
        is_within && !self.excludes(path, archive)
    }

    /// Whether this step would remove the row of a file at a stored path, once that file is gone.
    pub fn mirrors(&self, path: &str, archive: &Archive) -> bool {
        self.policy == Policy::Sync && self.covers(path, archive)
    }
}

/// The options of a `tag` step.
pub struct Tag {
    pub name: String,
    /// Whether the tag leaves another version that has it.
    pub may_move: bool,
}

/// What the steps take from the top of the recipe.
pub(super) struct Surroundings<'a> {
    pub recipe: &'a Fields<'a>,
    pub folder: &'a Root,
    pub root: &'a Root,
    pub read: &'a Read,
    /// For an export that has none of its own.
    pub storage_options: &'a StorageOptions,
}

impl Step {
    /// Which kind of step it is.
    pub fn kind(&self) -> StepKind {
        match &self.action {
            Action::Load(load) => match load.policy {
                Policy::Ingest => StepKind::Ingest,
                Policy::Correct => StepKind::Correct,
                Policy::Sync => StepKind::Sync,
            },
            Action::Compact(_) => StepKind::Compact,
            Action::Cleanup(_) => StepKind::Cleanup,
            Action::Check(_) => StepKind::Check,
            Action::Tag(_) => StepKind::Tag,
            Action::Export(_) => StepKind::Export,
        }
    }

    /// Its options, if it is a step that reads files.
    pub fn load(&self) -> Option<&Load> {
        if let Action::Load(load) = &self.action { Some(load) } else { None }
    }

    /// Parses the entry at this position of `steps`.
    pub(super) fn parse(node: &Node, position: usize, around: &Surroundings) -> Located<Self> {
        let nothing = Node { at: node.at, value: Value::Null };
        let (kind, at, options) = match &node.value {
            Value::Text { text, .. } => (text, node.at, &nothing),
            Value::Map(entries) if entries.len() == 1 => (&entries[0].key, entries[0].at, &entries[0].node),
            Value::Map(entries) if entries.len() > 1 => {
                let error =
                    Error::usage(format!("`{}` stands beside `{}` in one step", entries[1].key, entries[0].key));
                return Err((
                    entries[1].at,
                    error.hint("indent a step's keys further than its kind, and start each step with `-`"),
                ));
            }
            _ => return wrong_shape(node, "steps", "entries such as `- ingest: {files: \"*.nc\"}`"),
        };
        let Some(keys::Key(kind, Shape::Keys(known), _)) = keys::STEPS.iter().find(|key| key.0 == kind) else {
            return Err((at, unknown_key(kind, "`steps`", keys::STEPS)));
        };
        let fields = Fields { at, ..Fields::new(options, kind, Some(known), around.recipe.templates)? };
        let kind: StepKind = kind.parse().expect("each entry of `keys::STEPS` has a kind");
        let action = match kind {
            StepKind::Ingest => load(Policy::Ingest, &fields, around)?,
            StepKind::Correct => load(Policy::Correct, &fields, around)?,
            StepKind::Sync => load(Policy::Sync, &fields, around)?,
            StepKind::Compact => compact(&fields)?,
            StepKind::Cleanup => cleanup(&fields)?,
            StepKind::Check => Action::Check(Box::new(Check::parse(&fields)?)),
            StepKind::Tag => tag(&fields)?,
            StepKind::Export => Action::Export(Box::new(Export::parse(&fields, around)?)),
        };
        let name = fields.get("name", |name| match name.contains(',') {
            true => {
                Err(Error::usage("--only separates names with commas, so a name cannot have one").hint("leave it out"))
            }
            false => some_text(name),
        });
        Ok(Self { position, name: name?.unwrap_or_else(|| kind.to_string()), action })
    }
}

fn load(policy: Policy, fields: &Fields, around: &Surroundings) -> Located<Action> {
    let files = fields.list("files", |text| Pattern::new(text, around.root))?.unwrap_or_default();
    let load = Load {
        policy,
        index: places::index(fields, &files, around.folder)?,
        files,
        files_from: fields.get("files_from", |path| Named::typed(&some_text(path)?, around.folder))?,
        exclude: fields.list("exclude", |text| Pattern::exclusion(text, around.root))?.unwrap_or_default(),
        optional: fields.get("optional", quantities::switch)?.unwrap_or(false),
        min_age: fields.get("min_age", quantities::duration)?.unwrap_or_default(),
        commit_every: fields.get("commit_every", quantities::positive)?.unwrap_or(5000) as usize,
        stop_on_error: fields.get("on_error", |text| choice(keys::ON_ERROR, &[false, true], text))?.unwrap_or(false),
        allowed_failures: fields.get("allowed_failures", Allowance::parse)?.unwrap_or(Allowance::Count(0)),
        max_removed: fields.get("max_removed", Allowance::parse)?,
        read: around.read.clone().overridden(fields)?,
    };
    if load.files.is_empty() && load.files_from.is_none() && load.index.is_none() {
        return Err(fields.missing("files", "\"incoming/*.nc\""));
    }
    Ok(Action::Load(Box::new(load)))
}

fn compact(fields: &Fields) -> Located<Action> {
    let mut options = CompactOptions::default();
    fields.update("target_fragment_size", &mut options.target_bytes, quantities::size)?;
    fields.update("deleted_fraction", &mut options.deleted_fraction, quantities::fraction)?;
    Ok(Action::Compact(options))
}

fn cleanup(fields: &Fields) -> Located<Action> {
    let mut options = CleanupOptions::default();
    fields.update("older_than", &mut options.older_than, quantities::duration)?;
    fields.update("keep_versions", &mut options.keep_versions, quantities::positive)?;
    Ok(Action::Cleanup(options))
}

fn tag(fields: &Fields) -> Located<Action> {
    let name = fields.get("tag", crate::table::tag_name)?;
    let name = name.ok_or_else(|| fields.missing("tag", "\"daily-{{ today }}\""))?;
    let may_move = fields.get("move", quantities::switch)?.unwrap_or(false);
    Ok(Action::Tag(Tag { name, may_move }))
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;

    #[test]
    fn the_recipe_language_has_every_kind_of_step_and_no_other() {
        let in_language: Vec<&str> = keys::STEPS.iter().map(|key| key.0).collect();
        let kinds: Vec<&str> = StepKind::VARIANTS.iter().map(|kind| kind.name()).collect();
        assert_eq!(in_language, kinds);
    }
}
