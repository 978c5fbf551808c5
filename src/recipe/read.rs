//! The `read` options: a file's key and rank, the attributes to add, and what a worker does with the file.

use std::time::Duration;

use ndkeep_decode::dataset::{Attribute, Attributes, Item, SOURCE_FILE};
use ndkeep_decode::extract::shaping::Shaping;
use ndkeep_decode::failure::{Failure, FailureKind};
use ndkeep_decode::tiles::Tiling;
use serde_json::Value as Json;

use super::content::Question;
use super::fields::{Fields, raw_text, some_text, wrong_shape};
use super::templates::{FileTemplate, is_template};
use super::yaml::{Located, Node, Value};
use super::{curation, keys, quantities};
use crate::curation::Curation;
use crate::error::{Error, Result};

const MAX_KEY_BYTES: usize = 4096;

/// A recipe's `read`, as it applies to one step.
#[derive(Clone)]
pub struct Read {
    key: Option<FileTemplate>,
    rank: Option<FileTemplate>,
    attributes: Vec<(String, Added)>,
    /// What those three need of a file's content.
    pub question: Question,
    pub shaping: Shaping,
    pub curation: Curation,
    pub timeout: Duration,
}

#[derive(Clone)]
enum Added {
    Fixed(Attribute),
    Text(FileTemplate),
    Texts(Vec<FileTemplate>),
}

impl Default for Read {
    fn default() -> Self {
        Self {
            key: None,
            rank: None,
            attributes: Vec::new(),
            question: Question::default(),
            shaping: Shaping::default(),
            curation: Curation::default(),
            timeout: Duration::from_secs(600),
        }
    }
}

/// What an unquoted scalar means. A number must be spelled the usual way, so `007` and `1.10` stay text.
pub fn plain_item(text: &str) -> Item {
    match (text.parse::<i64>(), text.parse::<f64>()) {
        (Ok(whole), _) if whole.to_string() == text => Item::Int(whole),
        (Err(_), Ok(real))
            if real.is_finite() && (format!("{real:?}") == text || real.to_string() == text && real.fract() != 0.0) =>
        {
            Item::Float(real)
        }
        _ => text.to_lowercase().parse().map_or_else(|_| Item::Text(text.into()), Item::Bool),
    }
}

/// Checks a pattern of variables.
pub fn name_pattern(text: &str) -> Result<String> {
    globset::Glob::new(text).map_err(|error| {
        Error::usage(format!("`{text}` is not a valid pattern: {}", error.kind())).hint("write [[] for a literal [")
    })?;
    some_text(text)
}

/// Checks the name of an encoding.
pub fn text_encoding(label: &str) -> Result<String> {
    let find = |label: &str| encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
    let encoding =
        find(label).or_else(|| find(&label.replace(['-', '_'], ""))).filter(|encoding| encoding.is_ascii_compatible());
    encoding.map(|encoding| encoding.name().into()).ok_or_else(|| {
        Error::usage(format!("`{label}` is not a known encoding of single bytes or UTF-8"))
            .hint("try utf-8, latin1 or shift_jis")
    })
}

impl Read {
    /// These options with the `read` of a recipe or step laid over them.
    pub(super) fn overridden(mut self, owner: &Fields) -> Located<Self> {
        let Some(fields) = owner.map("read", Some(keys::READ))? else { return Ok(self) };
        self.key = identity_template(&fields, "key")?.or(self.key);
        self.rank = identity_template(&fields, "rank")?.or(self.rank);
        if let Some(rank) =
            self.rank.as_ref().filter(|rank| !is_template(&rank.text) && rank.text.trim().parse::<i64>().is_err())
        {
            let error = Error::usage(format!("`rank`: `{}` is not a whole number", rank.text))
                .hint("write a number, or a template that gives one");
            return Err((fields.node("rank").map_or(fields.at, |node| node.at), error));
        }
        if let Some(map) = fields.map("attributes", None)? {
            if let Some(entry) = map.entries.iter().find(|entry| entry.key == SOURCE_FILE) {
                return Err((
                    entry.at,
                    Error::usage("`source_file` always holds the file's name").hint("choose another name"),
                ));
            }
            let attribute =
                |entry: &super::yaml::Entry| Ok((entry.key.clone(), added(&entry.node, &entry.key, &fields)?));
            self.attributes = map.entries.iter().map(attribute).collect::<Located<_>>()?;
        }
        self.question = self.question_of_templates();
        if let Some(fixes) = curation::fixes(&fields)? {
            self.curation.fixes = fixes.into();
        }
        if let Some(expectations) = curation::expectations(&fields)? {
            self.curation.expectations = expectations.into();
        }
        fields.update("timeout", &mut self.timeout, |text| {
            Some(quantities::duration(text)?)
                .filter(|time| !time.is_zero())
                .ok_or_else(|| Error::usage("no file can be read in no time").hint("write it like 10m"))
        })?;
        let shaping = &mut self.shaping;
        fields.update("format", &mut shaping.format, |text| {
            Ok(Some(some_text(text)?.to_lowercase()).filter(|name| name != "auto"))
        })?;
        shaping.variables = fields.list("variables", name_pattern)?.or(shaping.variables.take());
        shaping.drop = fields.list("drop", name_pattern)?.unwrap_or(shaping.drop.clone());
        shaping.require = fields.list("require", some_text)?.unwrap_or(shaping.require.clone());
        shaping.rename = fields.pairs("rename", some_text)?.unwrap_or(shaping.rename.clone());
        shaping.split = fields.pairs("split", quantities::positive)?.unwrap_or(shaping.split.clone());
        fields.update("strict", &mut shaping.strict, quantities::switch)?;
        fields.update("max_dataset_size", &mut shaping.max_dataset_size, quantities::size)?;
        if let Some(decode) = fields.map("decode", Some(keys::DECODE))? {
            decode.update("mask_and_scale", &mut shaping.decode.mask_and_scale, quantities::switch)?;
            decode.update("times", &mut shaping.decode.times, quantities::switch)?;
            decode.update("text_encoding", &mut shaping.decode.text_encoding, text_encoding)?;
        }
        Ok(self)
    }

    fn question_of_templates(&self) -> Question {
        let of_attributes = self.attributes.iter().flat_map(|(_, added)| match added {
            Added::Fixed(_) => &[],
            Added::Text(template) => std::slice::from_ref(template),
            Added::Texts(templates) => templates.as_slice(),
        });
        let mut question = Question::default();
        self.key.iter().chain(&self.rank).chain(of_attributes).for_each(|template| question.add(&template.question));
        question
    }

    /// Whether a file's key or rank depends on its content.
    pub fn identifies_by_content(&self) -> bool {
        self.key.iter().chain(&self.rank).any(|template| !template.question.is_empty())
    }

    fn render(&self, template: &FileTemplate, name: &str, path: &str, content: &[Json]) -> Result<String, Failure> {
        template.render(path, &self.question, content).map_err(|reason| {
            let failure = Failure::new(FailureKind::Template, format!("`read.{name}` fails: {reason}"));
            if template.question.is_empty() {
                return failure;
            }
            failure.hint("add `| default('...')` to the template, or leave the file out with `exclude`")
        })
    }

    /// These options for a table that has this tiling, or none.
    pub fn with_tiling(&self, tiling: Option<&Tiling>) -> Self {
        Self { shaping: Shaping { tiling: tiling.cloned(), ..self.shaping.clone() }, ..self.clone() }
    }

    /// The key and rank of the file with this stored path, and this answer to the `question`.
    pub fn identify(&self, path: &str, name: &str, content: &[Json]) -> Result<(String, i64), Failure> {
        let key = self.key.as_ref().map_or_else(|| Ok(name.into()), |key| self.render(key, "key", path, content))?;
        if key.trim().is_empty() || key.len() > MAX_KEY_BYTES {
            return Err(Failure::new(
                FailureKind::Template,
                format!("`read.key` gives no text, or more than {MAX_KEY_BYTES} bytes"),
            ));
        }
        let rank = self.rank.as_ref().map_or(Ok(0), |rank| {
            let text = self.render(rank, "rank", path, content)?;
            text.trim().parse().map_err(|_| {
                Failure::new(
                    FailureKind::Template,
                    format!("`read.rank` gives \"{text}\", which is not a 64-bit integer"),
                )
            })
        });
        Ok((key, rank?))
    }

    /// The global attributes that the recipe adds to the file with this stored path.
    pub fn attributes(&self, path: &str, content: &[Json]) -> Result<Attributes, Failure> {
        let attribute = |(name, added): &(String, Added)| {
            let text = |template| self.render(template, &format!("attributes.{name}"), path, content).map(Item::Text);
            Ok((
                name.clone(),
                match added {
                    Added::Fixed(value) => value.clone(),
                    Added::Text(template) => Attribute::One(text(template)?),
                    Added::Texts(templates) => Attribute::Many(templates.iter().map(text).collect::<Result<_, _>>()?),
                },
            ))
        };
        self.attributes.iter().map(attribute).collect()
    }

    /// The names of the global attributes that the recipe adds.
    pub fn attribute_names(&self) -> Vec<&str> {
        self.attributes.iter().map(|(name, _)| name.as_str()).collect()
    }

    /// Identifies the options that shape a row. It is stored, so an option added later may count only when it is set.
    pub fn digest(&self) -> String {
        let attribute = |(name, added): &(String, Added)| {
            (
                name.clone(),
                match added {
                    Added::Fixed(value) => ndkeep_decode::dataset::json::attribute(value),
                    Added::Text(template) => template.text.clone().into(),
                    Added::Texts(templates) => templates.iter().map(|template| template.text.clone()).collect(),
                },
            )
        };
        let attributes: std::collections::BTreeMap<_, _> = self.attributes.iter().map(attribute).collect();
        let sorted = |names: &Vec<String>| names.iter().cloned().collect::<std::collections::BTreeSet<_>>();
        let Shaping { format, variables, drop, rename, decode, split, .. } = &self.shaping;
        let decode = (decode.mask_and_scale, decode.times, &decode.text_encoding);
        let options = serde_json::json!([
            attributes,
            format,
            variables.as_ref().map(sorted),
            sorted(drop),
            rename,
            decode,
            split
        ]);
        blake3::hash(options.to_string().as_bytes()).to_hex()[..16].into()
    }
}

fn file_template(node: &Node, name: &str, fields: &Fields) -> Located<FileTemplate> {
    fields
        .templates
        .for_files(raw_text(node, name)?)
        .map_err(|error| (node.at, error.context(format_args!("`{name}`"))))
}

fn identity_template(fields: &Fields, name: &str) -> Located<Option<FileTemplate>> {
    let Some(node) = fields.node(name) else { return Ok(None) };
    if let Some(clock) = fields.templates.clock_in(raw_text(node, name)?) {
        let error = Error::usage(format!("`{name}` uses `{clock}`, so it would differ from run to run"));
        return Err((node.at, error.hint("make it from the file's name, path or content")));
    }
    file_template(node, name, fields).map(Some)
}

fn added(node: &Node, name: &str, fields: &Fields) -> Located<Added> {
    let typed = |node: &Node| match &node.value {
        Value::Text { text, plain: true } => Some(plain_item(text)).filter(|item| !matches!(item, Item::Text(_))),
        _ => None,
    };
    Ok(match &node.value {
        Value::Text { .. } => match typed(node) {
            Some(item) => Added::Fixed(Attribute::One(item)),
            None => Added::Text(file_template(node, name, fields)?),
        },
        Value::List(nodes) => match nodes.iter().map(typed).collect::<Option<Vec<_>>>().and_then(Attribute::list) {
            Some(list) => Added::Fixed(list),
            None => Added::Texts(nodes.iter().map(|node| file_template(node, name, fields)).collect::<Located<_>>()?),
        },
        _ => return wrong_shape(node, name, "a value or a list of values"),
    })
}
