//! The dotted names that a statement uses, so that nothing else is read.

use indexmap::IndexMap;

use crate::error::{Error, Result};
use crate::query::text::Text;

/// What is needed of a relation, a column, or a part of one.
#[derive(Clone, Default)]
pub struct Wanted {
    /// Whether all of it is used as a value, and not only some parts or whether it is null.
    pub is_whole: bool,
    pub parts: IndexMap<String, Wanted>,
}

impl Wanted {
    /// Notes one use of a dotted name.
    pub fn add(&mut self, path: &[String], is_whole: bool) {
        let end = path.iter().fold(self, |owner, name| owner.parts.entry(name.clone()).or_default());
        end.is_whole |= is_whole;
    }

    /// What is needed of one part, if anything.
    pub fn part(&self, name: &str) -> Option<Self> {
        let named = self.parts.get(name);
        match self.is_whole {
            true => Some(Self { is_whole: true, ..named.cloned().unwrap_or_default() }),
            false => named.cloned(),
        }
    }

    /// Whether the statement uses it for itself, and not only for its parts.
    pub fn is_bare(&self) -> bool {
        self.is_whole || self.parts.is_empty()
    }

    /// Refuses a part that `owner` does not have.
    pub fn check(&self, owner: &str, known: &[&str], text: &Text) -> Result<()> {
        let Some(name) = self.parts.keys().find(|name| !known.contains(&name.as_str())) else { return Ok(()) };
        let hint = match known.len() {
            0 => "no dataset has any".into(),
            1..=12 => format!("it has {}", known.join(", ")),
            _ => format!("`SELECT {owner} FROM datasets LIMIT 1` shows what it has"),
        };
        let error = Error::usage(format!("{owner} has no `{name}`")).hint(hint);
        Err(text.at_name(error.suggest(name, known.iter().copied()), name))
    }
}
