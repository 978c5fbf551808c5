//! The steps of a recipe.

use std::time::Duration;

use super::fields::{Fields, choice, raw_text, some_text, unknown_key, wrong_shape};
use super::keys::{self, Shape};
use super::quantities::{self, Allowance};
use super::read::Read;
use super::yaml::{Located, Node, Value};
use crate::error::Error;
use crate::sources::{Pattern, Root};
use crate::table::{CleanupOptions, CompactOptions};

pub struct Step {
    pub name: String,
    pub kind: &'static str,
    pub action: Action,
}

pub enum Action {
    Load(Box<Load>),
    Compact(CompactOptions),
    Cleanup(CleanupOptions),
    Check(Check),
    Tag { tag: String, may_move: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Ingest,
    Correct,
    Sync,
}

pub struct Load {
    pub policy: Policy,
    pub files: Vec<Pattern>,
    pub files_from: Option<String>,
    pub exclude: Vec<Pattern>,
    pub optional: bool,
    pub min_age: Duration,
    pub commit_every: usize,
    pub stop_on_error: bool,
    pub allowed_failures: Allowance,
    pub max_removed: Option<Allowance>,
    pub read: Read,
}

pub struct Check {
    pub min_datasets: Option<u64>,
    pub every: Option<String>,
}

/// What the steps take from the top of the recipe.
pub(super) struct Surroundings<'a> {
    pub recipe: &'a Fields<'a>,
    pub folder: &'a Root,
    pub root: &'a Root,
    pub read: &'a Read,
}

impl Step {
    pub fn load(&self) -> Option<&Load> {
        if let Action::Load(load) = &self.action { Some(load) } else { None }
    }

    pub(super) fn parse(node: &Node, around: &Surroundings) -> Located<Self> {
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
        let action = match *kind {
            "ingest" => load(Policy::Ingest, &fields, around)?,
            "correct" => load(Policy::Correct, &fields, around)?,
            "sync" => load(Policy::Sync, &fields, around)?,
            "compact" => {
                let mut options = CompactOptions::default();
                fields.update("target_fragment_size", &mut options.target_bytes, quantities::size)?;
                fields.update("deleted_fraction", &mut options.deleted_fraction, quantities::fraction)?;
                Action::Compact(options)
            }
            "cleanup" => {
                let mut options = CleanupOptions::default();
                fields.update("older_than", &mut options.older_than, quantities::duration)?;
                fields.update("keep_versions", &mut options.keep_versions, quantities::positive)?;
                Action::Cleanup(options)
            }
            "check" => check(&fields)?,
            _ => Action::Tag {
                tag: fields
                    .get("tag", crate::table::tag_name)?
                    .ok_or_else(|| fields.missing("tag", "\"daily-{{ today }}\""))?,
                may_move: fields.get("move", quantities::switch)?.unwrap_or(false),
            },
        };
        let name = fields.get("name", |name| match name.contains(',') {
            true => {
                Err(Error::usage("--only separates names with commas, so a name cannot have one").hint("leave it out"))
            }
            false => some_text(name),
        });
        Ok(Self { name: name?.unwrap_or_else(|| kind.to_string()), kind, action })
    }
}

fn load(policy: Policy, fields: &Fields, around: &Surroundings) -> Located<Action> {
    let load = Load {
        policy,
        files: fields.list("files", |text| Pattern::new(text, around.root))?.unwrap_or_default(),
        files_from: fields.get("files_from", |path| Ok(around.folder.resolve(&some_text(path)?)))?,
        exclude: fields.list("exclude", |text| Pattern::exclusion(text, around.root))?.unwrap_or_default(),
        optional: fields.get("optional", quantities::switch)?.unwrap_or(false),
        min_age: fields.get("min_age", quantities::duration)?.unwrap_or_default(),
        commit_every: fields.get("commit_every", quantities::positive)?.unwrap_or(5000) as usize,
        stop_on_error: fields.get("on_error", |text| choice(keys::ON_ERROR, &[false, true], text))?.unwrap_or(false),
        allowed_failures: fields.get("allowed_failures", Allowance::parse)?.unwrap_or(Allowance::Count(0)),
        max_removed: fields.get("max_removed", Allowance::parse)?,
        read: around.read.clone().overridden(fields)?,
    };
    if load.files.is_empty() && load.files_from.is_none() {
        return Err(fields.missing("files", "\"incoming/*.nc\""));
    }
    Ok(Action::Load(Box::new(load)))
}

fn check(fields: &Fields) -> Located<Action> {
    let every = fields.node("every").map(|node| {
        let filter = fields.templates.render_sql(raw_text(node, "every")?);
        filter
            .and_then(|filter| crate::table::check_syntax(&filter).map(|()| filter))
            .map_err(|error| (node.at, error.context("`every`")))
    });
    match (fields.get("min_datasets", quantities::count)?, every.transpose()?) {
        (None, None) => Err(fields.missing("min_datasets", "1")),
        (min_datasets, every) => Ok(Action::Check(Check { min_datasets, every })),
    }
}
