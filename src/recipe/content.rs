//! What the templates of `key`, `rank` and `attributes` may ask of a file's content.

use std::sync::LazyLock;

use minijinja::Value as Jinja;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Error, Result};

/// What templates call the two parts of the content.
pub const CONTENT_NAMES: [&str; 2] = ["attrs", "values"];

/// The global attributes, and the variables whose first value is wanted.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    pub attributes: Vec<String>,
    pub values: Vec<String>,
}

/// A file's answer: a value for each attribute of the question, and then for each variable. What it lacks is null.
pub type Content = Vec<Value>;

impl Question {
    /// What a template asks. `roots` are those of [`CONTENT_NAMES`] that it uses, and that are none of the `vars`.
    pub(super) fn of_template(text: &str, roots: &[&str]) -> Result<Self> {
        static USE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"\b(attrs|values)\s*(?:\.\s*(\w+)|\[\s*'([^']*)'\s*\]|\[\s*"([^"]*)"\s*\])"#).expect("valid")
        });
        let mut question = Self::default();
        for root in roots {
            let uses = USE.captures_iter(text).map(|found| found.extract::<2>().1);
            let names: Vec<String> = uses.filter(|[own, _]| own == root).map(|[_, name]| name.into()).collect();
            if names.is_empty() {
                return Err(Error::usage(format!("`{root}` needs a name after it"))
                    .hint(format!("write {root}.NAME, or {root}['a name']")));
            }
            *(if *root == CONTENT_NAMES[0] { &mut question.attributes } else { &mut question.values }) = names;
        }
        Ok(question)
    }

    /// Whether the file need not be opened.
    pub fn is_empty(&self) -> bool {
        self.attributes.is_empty() && self.values.is_empty()
    }

    /// Adds what another asks.
    pub(super) fn add(&mut self, other: &Self) {
        for (names, more) in [(&mut self.attributes, &other.attributes), (&mut self.values, &other.values)] {
            names.extend(more.iter().cloned());
            names.sort();
            names.dedup();
        }
    }

    /// Each part of the content that is asked about, with the names and values that the file has in it.
    pub(super) fn in_templates(&self, content: &[Value]) -> Vec<(&'static str, Jinja)> {
        let parts = CONTENT_NAMES.into_iter().zip([&self.attributes, &self.values]);
        let mut answers = content.iter();
        let part = |(root, names): (&'static str, &Vec<String>)| {
            let pairs = names.iter().zip(answers.by_ref()).filter(|(_, value)| !value.is_null());
            (root, Jinja::from_pairs(pairs.map(|(name, value)| (name.clone(), in_template(value)))))
        };
        parts.filter(|(_, names)| !names.is_empty()).map(part).collect()
    }

    /// The names for which a file has no value, as a template writes them.
    pub(super) fn lacking(&self, content: &[Value]) -> Vec<String> {
        let attributes = self.attributes.iter().map(|name| format!("attrs.{name}"));
        let names = attributes.chain(self.values.iter().map(|name| format!("values.{name}")));
        names.zip(content).filter(|(_, value)| value.is_null()).map(|(name, _)| name).collect()
    }
}

fn in_template(value: &Value) -> Jinja {
    match value {
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i128().map_or_else(|| number.as_f64().into(), Jinja::from),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(in_template).collect(),
        Value::Null | Value::Object(_) => ().into(),
    }
}
