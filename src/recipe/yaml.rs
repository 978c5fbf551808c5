//! YAML as a tree that remembers where everything was typed, and keeps scalars as they were spelled.

use std::collections::{HashMap, HashSet};

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use crate::error::Error;

const MAX_DEPTH: usize = 32;
/// Both count what aliases expand to.
const MAX_NODES: usize = 200_000;
const MAX_TEXT_BYTES: usize = 16 << 20;

/// Line and column, from 1.
pub type Position = (usize, usize);
/// A result whose error has its place in the recipe.
pub type Located<T> = Result<T, (Position, Error)>;

/// A value with its place.
#[derive(Clone, Debug)]
pub struct Node {
    pub at: Position,
    pub value: Value,
}

/// The kinds of YAML value that a recipe has.
#[derive(Clone, Debug)]
pub enum Value {
    Null,
    /// `plain` is a scalar without quotes, which may mean a number or a switch.
    Text {
        text: String,
        plain: bool,
    },
    List(Vec<Node>),
    Map(Vec<Entry>),
}

/// One key of a map, with its value.
#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub at: Position,
    pub node: Node,
}

/// Parses a recipe's text, with its aliases expanded, within the limits of size and depth.
pub fn parse(text: &str) -> Located<Node> {
    let mut builder = Builder { events: Box::new(events(text)), anchors: HashMap::new(), used: Cost::default() };
    let mut document: Option<Node> = None;
    while let Some((event, at)) = builder.events.next().transpose()? {
        let (node, _) = builder.node(event, at, 0)?;
        match document {
            _ if matches!(node.value, Value::Null) => {}
            None => document = Some(node),
            Some(_) => {
                return Err((at, Error::usage("a second YAML document starts here").hint("keep one recipe in a file")));
            }
        }
    }
    document
        .ok_or_else(|| ((1, 1), Error::usage("the recipe is empty").hint("`ndkeep init FOLDER` writes a first one")))
}

fn events(text: &str) -> impl Iterator<Item = Located<(Event<'_>, Position)>> {
    let located = Parser::new_from_str(text).map(|event| match event {
        Ok((event, span)) => Ok((event, (span.start.line(), span.start.col() + 1))),
        Err(error) => {
            let at = (error.marker().line(), error.marker().col() + 1);
            let line = text.lines().nth(at.0.saturating_sub(1)).unwrap_or_default();
            let hint = match () {
                _ if line.trim_start_matches(' ').starts_with('\t') => "indent with spaces, not tabs",
                _ if text.contains(":\u{a0}") => "a colon has a no-break space after it; type an ordinary one",
                _ if line.starts_with("```") => "remove the lines of Markdown that start with ```",
                _ if line.contains("{{") || line.contains('*') => "put quotes around a value that starts with {{ or *",
                _ => "check the indentation, and that quotes and brackets are closed",
            };
            Err((at, Error::usage(format!("this is not valid YAML: {}", error.info())).hint(hint)))
        }
    });
    let is_frame = |event: &Event| {
        use Event::*;
        matches!(
            event,
            StreamStart { .. } | StreamEnd { .. } | DocumentStart { .. } | DocumentEnd { .. } | Anchor { .. }
        )
    };
    located.filter(move |event| !event.as_ref().is_ok_and(|(event, _)| is_frame(event)))
}

#[derive(Clone, Copy, Default)]
struct Cost {
    nodes: usize,
    bytes: usize,
}

struct Builder<'a> {
    events: Box<dyn Iterator<Item = Located<(Event<'a>, Position)>> + 'a>,
    /// Each anchored node, with its height and its cost.
    anchors: HashMap<usize, (Node, usize, Cost)>,
    used: Cost,
}

impl<'a> Builder<'a> {
    fn spend(&mut self, cost: Cost, depth: usize, at: Position) -> Located<()> {
        self.used = Cost { nodes: self.used.nodes + cost.nodes, bytes: self.used.bytes + cost.bytes };
        if depth > MAX_DEPTH {
            return Err((
                at,
                Error::usage(format!("the recipe is nested more than {MAX_DEPTH} deep"))
                    .hint("no recipe key needs that"),
            ));
        }
        if self.used.nodes > MAX_NODES || self.used.bytes > MAX_TEXT_BYTES {
            let message =
                format!("with its aliases expanded, the recipe has more than {MAX_NODES} values or 16 MiB of text");
            return Err((at, Error::usage(message).hint("use fewer aliases, or `files_from` for long lists")));
        }
        Ok(())
    }

    /// The next item of a list or map, with its height; `None` at the end.
    fn child(&mut self, depth: usize) -> Located<Option<(Node, usize)>> {
        match self.events.next().transpose()? {
            None | Some((Event::SequenceEnd { .. } | Event::MappingEnd { .. }, _)) => Ok(None),
            Some((event, at)) => self.node(event, at, depth + 1).map(Some),
        }
    }

    fn node(&mut self, event: Event<'a>, at: Position, depth: usize) -> Located<(Node, usize)> {
        let before = self.used;
        let bytes = if let Event::Scalar { value, .. } = &event { value.len() } else { 0 };
        self.spend(Cost { nodes: 1, bytes }, depth, at)?;
        let mut children = Vec::new();
        let mut height = 0;
        if matches!(event, Event::SequenceStart { .. } | Event::MappingStart { .. }) {
            while let Some((child, below)) = self.child(depth)? {
                height = height.max(below + 1);
                children.push(child);
            }
        }
        let (value, anchor) = match event {
            Event::Scalar { tag: Some(tag), .. } if !tag.is_yaml_core_schema() => {
                return Err((
                    at,
                    Error::usage("YAML tags mean nothing in a recipe")
                        .hint("put quotes around a value that starts with !"),
                ));
            }
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                match (matches!(style, ScalarStyle::Plain { .. }) && tag.is_none(), &*value) {
                    (true, "" | "~" | "null" | "Null" | "NULL") => (Value::Null, anchor_id),
                    (plain, _) => (Value::Text { text: value.into_owned(), plain }, anchor_id),
                }
            }
            Event::SequenceStart { anchor_id, .. } => (Value::List(children), anchor_id),
            Event::MappingStart { anchor_id, .. } => (Value::Map(entries(children)?), anchor_id),
            Event::Alias { anchor_id, .. } if self.anchors.contains_key(&anchor_id) => {
                let (_, height, cost) = self.anchors[&anchor_id];
                self.spend(cost, depth + height, at)?;
                return Ok((self.anchors[&anchor_id].0.clone(), height));
            }
            _ => {
                return Err((
                    at,
                    Error::usage("this alias has no finished anchor before it")
                        .hint("put quotes around a value that starts with *"),
                ));
            }
        };
        let node = Node { at, value };
        if anchor != 0 {
            let cost = Cost { nodes: self.used.nodes - before.nodes, bytes: self.used.bytes - before.bytes };
            self.anchors.insert(anchor, (node.clone(), height, cost));
        }
        Ok((node, height))
    }
}

/// Pairs up keys and values, and applies merge keys.
fn entries(nodes: Vec<Node>) -> Located<Vec<Entry>> {
    let mut own = Vec::new();
    let mut merged = Vec::new();
    let mut keys = HashSet::new();
    let mut nodes = nodes.into_iter();
    while let (Some(key), Some(node)) = (nodes.next(), nodes.next()) {
        match (key.value, node.value) {
            (Value::Text { text, plain: true }, Value::Map(entries)) if text == "<<" => merged.extend(entries),
            (Value::Text { text, plain: true }, Value::List(maps)) if text == "<<" => {
                for map in maps {
                    let Value::Map(entries) = map.value else {
                        return Err((map.at, Error::usage("only maps can be merged")));
                    };
                    merged.extend(entries);
                }
            }
            (Value::Text { text, .. }, _) if !keys.insert(text.clone()) => {
                return Err((key.at, Error::usage(format!("the key `{text}` occurs twice")).hint("keep one of them")));
            }
            (Value::Text { text, .. }, value) => {
                own.push(Entry { key: text, at: key.at, node: Node { at: node.at, value } })
            }
            _ => {
                return Err((
                    key.at,
                    Error::usage("a key must be text").hint("put quotes around a value that starts with {{"),
                ));
            }
        }
    }
    own.extend(merged.into_iter().filter(|entry| keys.insert(entry.key.clone())));
    Ok(own)
}
