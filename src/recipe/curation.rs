//! Parses `read.fixes` and `read.expect`.

use ndkeep_decode::dataset::editing::takes_numbers;
use ndkeep_decode::dataset::{Attribute, Item, SOURCE_FILE, SPLIT_OFFSET};

use super::fields::{Fields, any_text, choice, some_text, wrong_shape};
use super::keys::{self, Key};
use super::read::{name_pattern, plain_item};
use super::templates::is_template;
use super::yaml::{Entry, Located, Node, Value};
use crate::curation::{Expectation, Fix, Severity, Terms};
use crate::error::{Error, Result};
use crate::query::expression::{Expression, Relation};

const MAX_ENTRIES: usize = 1000;
/// Every row that gets a fix stores these.
const MAX_NAME_BYTES: usize = 200;
const MAX_WHY_BYTES: usize = 4096;

/// The fixes under a `read`, if it has that key.
pub fn fixes(read: &Fields) -> Located<Option<Vec<Fix>>> {
    named_entries(read, "fixes", keys::FIX, fix)
}

/// The expectations under a `read`, if it has that key.
pub fn expectations(read: &Fields) -> Located<Option<Vec<Expectation>>> {
    named_entries(read, "expect", keys::EXPECTATION, |fields, name| {
        let that = fields.sql("that", |text| Expression::parse(text, Relation::Datasets).map(drop))?;
        let that = that.ok_or_else(|| fields.missing("that", "\"TEMP.max < 40\""))?;
        Ok(Expectation { name, that, severity: severity(fields)? })
    })
}

/// The `severity` of an expectation or a check.
pub fn severity(fields: &Fields) -> Located<Severity> {
    let parse = |text: &str| choice(keys::SEVERITIES, &[Severity::Error, Severity::Warn], text);
    Ok(fields.get("severity", parse)?.unwrap_or(Severity::Error))
}

/// Parses a list of maps, each of which has a `name` of its own.
fn named_entries<T>(
    read: &Fields,
    key: &str,
    known: &[Key],
    parse: impl Fn(&Fields, String) -> Located<T>,
) -> Located<Option<Vec<T>>> {
    let Some(list) = read.node(key) else { return Ok(None) };
    let Value::List(nodes) = &list.value else { return wrong_shape(list, key, "a list, each entry after a `-`") };
    if nodes.len() > MAX_ENTRIES {
        let error = Error::usage(format!("`{key}` may have {MAX_ENTRIES} entries"));
        return Err((list.at, error.hint("join some of them with IN or CASE")));
    }
    let mut names = Vec::new();
    let mut parsed = Vec::new();
    for node in nodes {
        let fields = Fields::new(node, key, Some(known), read.templates)?;
        let name = fields.get("name", |text| match short_text(text, MAX_NAME_BYTES)? {
            name if names.contains(&name) => {
                Err(Error::usage(format!("two entries of `{key}` are called {name}")).hint("give each its own name"))
            }
            name => Ok(name),
        });
        let name = name?.ok_or_else(|| fields.missing("name", "kelvin"))?;
        names.push(name.clone());
        parsed.push(parse(&fields, name)?);
    }
    Ok(Some(parsed))
}

fn short_text(text: &str, most_bytes: usize) -> Result<String> {
    if text.len() > most_bytes {
        return Err(Error::usage(format!("it is longer than {most_bytes} bytes")).hint("say the rest in a comment"));
    }
    some_text(text.trim())
}

fn fix(fields: &Fields, name: String) -> Located<Fix> {
    let mut terms = Terms {
        name,
        why: fields.get("why", |text| short_text(text, MAX_WHY_BYTES))?,
        when: fields.sql("when", |text| check_steady(text, Relation::Datasets))?,
        only_where: fields.sql("where", check_on_points)?,
        rename: fields.pairs("rename", some_text)?.unwrap_or_default(),
        drop: fields.list("drop", name_pattern)?.unwrap_or_default(),
        ..Terms::default()
    };
    // An empty condition would quietly mean every file or point.
    if let Some(empty) = fields.entries.iter().find(|entry| is_empty_condition(entry)) {
        let error = Error::usage(format!("`{}` is empty", empty.key));
        return Err((empty.at, error.hint("give it a condition, or leave the key out")));
    }
    if let Some(set) = fields.map("set", None)? {
        for entry in set.entries {
            let expression = set.sql(&entry.key, check_on_points)?;
            terms.set.push((entry.key.clone(), expression.unwrap_or_else(|| "NULL".into())));
        }
    }
    for variable in fields.map("attributes", None)?.map_or(&[][..], |map| map.entries) {
        if !matches!(variable.node.value, Value::Map(_)) {
            let error = Error::usage(format!("`attributes` of a fix takes variables, and {} has none", variable.key));
            return Err((variable.at, error.hint("write {TEMP: {units: degC}}, or use `global_attributes`")));
        }
        for entry in Fields::new(&variable.node, &variable.key, None, fields.templates)?.entries {
            terms.attributes.push((variable.key.clone(), entry.key.clone(), attribute(entry, fields)?));
        }
    }
    for entry in fields.map("global_attributes", None)?.map_or(&[][..], |map| map.entries) {
        if entry.key == SOURCE_FILE || entry.key.starts_with(SPLIT_OFFSET) {
            let error = Error::usage(format!("`{}` is set by ndkeep itself", entry.key));
            return Err((entry.at, error.hint("choose another name")));
        }
        terms.global_attributes.push((entry.key.clone(), attribute(entry, fields)?));
    }
    check_actions(&terms, fields)?;
    Fix::new(terms).map_err(|error| (fields.at, error))
}

fn is_empty_condition(entry: &Entry) -> bool {
    matches!(entry.key.as_str(), "when" | "where") && matches!(entry.node.value, Value::Null)
}

fn check_actions(terms: &Terms, fields: &Fields) -> Located<()> {
    if let Some(node) = fields.node("where").filter(|_| terms.set.is_empty()) {
        let error = Error::usage("`where` chooses the points for `set`, and this fix has none");
        return Err((node.at, error.hint("`when` chooses files")));
    }
    let Terms { set, attributes, global_attributes, rename, drop, .. } = terms;
    if set.len() + attributes.len() + global_attributes.len() + rename.len() + drop.len() == 0 {
        let error = Error::usage(format!("the fix {} changes nothing", terms.name));
        return Err((fields.at, error.hint("add `set`, `attributes`, `global_attributes`, `rename` or `drop`")));
    }
    Ok(())
}

fn check_on_points(text: &str) -> Result<()> {
    check_steady(text, Relation::Points)
}

/// A rebuild must give the same table.
fn check_steady(text: &str, relation: Relation) -> Result<()> {
    match Expression::parse(text, relation)?.unsteady_function {
        Some(function) => Err(Error::usage(format!("it uses `{function}`, so it would differ from run to run"))
            .hint("write the value itself")),
        None => Ok(()),
    }
}

/// The value of an attribute, or `None` for one that is to be removed.
fn attribute(entry: &Entry, fields: &Fields) -> Located<Option<Attribute>> {
    let name = entry.key.as_str();
    let item = |node: &Node| {
        let text = fields.parse(node, name, any_text)?;
        let is_plain = matches!(node.value, Value::Text { plain: true, .. });
        let is_rendered = matches!(&node.value, Value::Text { text, .. } if is_template(text));
        let number = || match text.trim().parse::<i64>() {
            Ok(whole) => Some(Item::Int(whole)),
            Err(_) => text.trim().parse().ok().filter(|real: &f64| real.is_finite()).map(Item::Float),
        };
        // Quoted, a fill is that of a variable of characters.
        let is_number =
            takes_numbers(name) && (is_plain || is_rendered || !matches!(name, "_FillValue" | "missing_value"));
        Ok(match number().filter(|_| is_number) {
            Some(number) => number,
            None if is_plain && !matches!(name, "units" | "calendar") => plain_item(&text),
            None => Item::Text(text),
        })
    };
    match &entry.node.value {
        Value::Null => Ok(None),
        Value::Text { .. } => Ok(Some(Attribute::One(item(&entry.node)?))),
        Value::List(nodes) if !nodes.is_empty() => {
            let list = Attribute::list(nodes.iter().map(item).collect::<Located<_>>()?);
            let mixed = || Error::usage(format!("`{name}` has both numbers and text")).hint("put quotes around each");
            list.map(Some).ok_or_else(|| (entry.node.at, mixed()))
        }
        _ => wrong_shape(&entry.node, name, "a value, a list of values, or null"),
    }
}
