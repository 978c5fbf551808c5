//! Reads the values of one YAML map: checks its keys, renders each text, and parses it.

use ndkeep_decode::spelling::nearest;

use super::keys::{self, Key};
use super::templates::Templates;
use super::yaml::{Entry, Located, Node, Position, Value};
use crate::error::{Error, Result};

/// A YAML map whose values are rendered and parsed by key. An error points at its place in the recipe.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub entries: &'a [Entry],
    pub at: Position,
    pub templates: &'a Templates,
}

/// The error for a list where one value belongs, and the like.
pub fn wrong_shape<T>(node: &Node, name: &str, wanted: &str) -> Located<T> {
    let found = match node.value {
        Value::Null => "nothing",
        Value::Text { .. } => "text",
        Value::List(_) => "a list",
        Value::Map(_) => "a map",
    };
    Err((
        node.at,
        Error::usage(format!("`{name}` takes {wanted}, not {found}")).hint("check the indentation and the colons"),
    ))
}

/// A node's text, before any template in it is rendered.
pub fn raw_text<'a>(node: &'a Node, name: &str) -> Located<&'a str> {
    if let Value::Text { text, .. } = &node.value { Ok(text) } else { wrong_shape(node, name, "one value") }
}

/// The error for a key that is not known at this place, with the nearest that is.
pub fn unknown_key(name: &str, place: &str, known: &[Key]) -> Error {
    let names = || known.iter().map(|key| key.0);
    let homes = [("`read`", keys::READ), ("`table`", keys::TABLE), ("`read.decode`", keys::DECODE)];
    let home = homes.iter().find(|(_, keys)| keys.iter().any(|key| key.0 == name));
    Error::usage(format!("unknown key `{name}` in {place}")).hint(match (home, nearest(name, names())) {
        _ if name == "files_from" && place == "`sync`" => {
            "`sync` needs `files` or `index`, which say what datasets it may remove".into()
        }
        (Some((home, _)), _) => format!("it belongs under {home}"),
        (None, Some(near)) => format!("did you mean `{near}`?"),
        (None, None) => format!("the keys here are {}", names().collect::<Vec<_>>().join(", ")),
    })
}

impl<'a> Fields<'a> {
    /// With `known`, any other key is an error.
    pub fn new(node: &'a Node, name: &str, known: Option<&[Key]>, templates: &'a Templates) -> Located<Self> {
        let entries = match &node.value {
            Value::Null => &[],
            Value::Map(entries) => entries.as_slice(),
            _ => return wrong_shape(node, name, "a map of keys and values"),
        };
        if let Some(known) = known
            && let Some(entry) = entries.iter().find(|entry| known.iter().all(|key| key.0 != entry.key))
        {
            return Err((entry.at, unknown_key(&entry.key, &format!("`{name}`"), known)));
        }
        Ok(Self { entries, at: node.at, templates })
    }

    /// A key without a value counts as absent.
    pub fn node(&self, name: &str) -> Option<&'a Node> {
        self.entries
            .iter()
            .find(|entry| entry.key == name)
            .map(|entry| &entry.node)
            .filter(|node| !matches!(node.value, Value::Null))
    }

    /// The map under a key. With `known`, any other key in it is an error.
    pub fn map(&self, name: &str, known: Option<&[Key]>) -> Located<Option<Self>> {
        self.node(name).map(|node| Self::new(node, name, known, self.templates)).transpose()
    }

    /// Renders a node's template, and parses the result.
    pub fn parse<T>(&self, node: &Node, name: &str, parse: impl FnOnce(&str) -> Result<T>) -> Located<T> {
        let text = self.templates.render(raw_text(node, name)?);
        text.and_then(|text| parse(&text)).map_err(|error| (node.at, error.context(format_args!("`{name}`"))))
    }

    /// As `parse`, for the value under a key, if there is one.
    pub fn get<T>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T>) -> Located<Option<T>> {
        self.node(name).map(|node| self.parse(node, name, parse)).transpose()
    }

    /// The SQL under a key, rendered so that values stay inside its strings, and with its syntax checked.
    pub fn sql(&self, name: &str, check: fn(&str) -> Result<()>) -> Located<Option<String>> {
        self.node(name).map(|node| self.sql_at(node, name, check)).transpose()
    }

    /// The same for a node.
    pub fn sql_at(&self, node: &Node, name: &str, check: fn(&str) -> Result<()>) -> Located<String> {
        let text = self.templates.render_sql(raw_text(node, name)?);
        let checked = text.and_then(|text| check(&text).map(|()| text));
        checked.map_err(|error| (node.at, error.context(format_args!("`{name}`"))))
    }

    /// Overwrites `place` if the key is given.
    pub fn update<T>(&self, name: &str, place: &mut T, parse: impl FnOnce(&str) -> Result<T>) -> Located<()> {
        if let Some(value) = self.get(name, parse)? {
            *place = value;
        }
        Ok(())
    }

    /// The error for a required key that is not there.
    pub fn missing(&self, name: &str, example: &str) -> (Position, Error) {
        (self.at, Error::usage(format!("`{name}` is missing")).hint(format!("add, for example, `{name}: {example}`")))
    }

    /// One value or a list of them.
    pub fn list<T>(&self, name: &str, parse: impl Fn(&str) -> Result<T>) -> Located<Option<Vec<T>>> {
        let items =
            |node: &'a Node| if let Value::List(items) = &node.value { items } else { std::slice::from_ref(node) };
        self.node(name).map(|node| items(node).iter().map(|item| self.parse(item, name, &parse)).collect()).transpose()
    }

    /// A map with keys of the user's choosing.
    pub fn pairs<T, C: FromIterator<(String, T)>>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T>,
    ) -> Located<Option<C>> {
        let pair = |entry: &Entry| Ok((entry.key.clone(), self.parse(&entry.node, &entry.key, &parse)?));
        self.map(name, None)?.map(|map| map.entries.iter().map(pair).collect()).transpose()
    }
}

/// A parser that takes every text.
pub fn any_text(text: &str) -> Result<String> {
    Ok(text.into())
}

/// A parser that refuses a blank text.
pub fn some_text(text: &str) -> Result<String> {
    if text.trim().is_empty() {
        Err(Error::usage("it is empty").hint("give it a value, or leave the key out"))
    } else {
        Ok(text.into())
    }
}

/// The value at the position of the text among `names`, in any letter case.
pub fn choice<T: Copy>(names: &'static [&str], values: &[T], text: &str) -> Result<T> {
    let position = names.iter().position(|name| name.eq_ignore_ascii_case(text.trim()));
    position.map(|position| values[position]).ok_or_else(|| {
        Error::usage(format!("`{text}` is not one of {}", names.join(", ")))
            .hint("choose one of those")
            .suggest(text, names.iter().copied())
    })
}
