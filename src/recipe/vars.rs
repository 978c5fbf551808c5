//! The `vars` of a recipe, and `--var`.

use minijinja::Value as Jinja;
use ndkeep_decode::dataset::Item;

use super::fields::Fields;
use super::read::plain_item;
use super::templates::{RESERVED, Templates};
use super::yaml::{Located, Node, Value};
use crate::error::Error;

/// Templates that know the variables. Each variable sees those above it.
pub fn declare(recipe: &Fields, overrides: &[(String, String)]) -> Located<Templates> {
    let declared = recipe.map("vars", None)?.map_or(&[][..], |vars| vars.entries);
    let names = || declared.iter().map(|entry| entry.key.as_str());
    if let Some((name, _)) = overrides.iter().find(|(name, _)| names().all(|known| known != name)) {
        let error = Error::usage(format!("--var {name} is not declared under `vars`"));
        return Err(((0, 0), error.hint("declare it there, with a default").suggest(name, names())));
    }
    let mut templates = recipe.templates.clone();
    for entry in declared {
        let name = &entry.key;
        let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && name.starts_with(|c: char| !c.is_ascii_digit());
        if !is_name || RESERVED.contains(&name.as_str()) {
            let error = Error::usage(format!("a variable cannot be called `{name}`"));
            return Err((
                entry.at,
                error.hint(format!("use letters, digits and _, and none of {}", RESERVED.join(", "))),
            ));
        }
        let mut from_clock = false;
        let value = match (overrides.iter().rfind(|(known, _)| known == name), &entry.node.value) {
            // An override is never a template. It is a number or a switch only where the default is.
            (Some((_, text)), Value::Text { text: default, plain: true })
                if !matches!(plain_item(default), Item::Text(_)) =>
            {
                typed(text)
            }
            (Some((_, text)), _) => text.as_str().into(),
            (None, Value::Null) => {
                return Err((
                    entry.at,
                    Error::usage(format!("`{name}` has no value"))
                        .hint(format!("give it a default, or pass --var {name}=VALUE")),
                ));
            }
            (None, _) => value(&entry.node, &templates, &mut from_clock)?,
        };
        if ndkeep_decode::secrets::looks_secret(name) {
            ndkeep_decode::secrets::register([(name, &value.to_string())]);
        }
        templates.define(name, value, from_clock);
    }
    Ok(templates)
}

fn typed(text: &str) -> Jinja {
    match plain_item(text) {
        Item::Int(whole) => whole.into(),
        Item::Float(real) => real.into(),
        Item::Bool(switch) => switch.into(),
        _ => text.into(),
    }
}

fn value(node: &Node, templates: &Templates, from_clock: &mut bool) -> Located<Jinja> {
    Ok(match &node.value {
        Value::Null => ().into(),
        Value::Text { text, plain: true } if !super::templates::is_template(text) => typed(text),
        Value::Text { text, .. } => {
            *from_clock |= templates.clock_in(text).is_some();
            templates.render(text).map_err(|error| (node.at, error))?.into()
        }
        Value::List(items) => {
            items.iter().map(|item| value(item, templates, from_clock)).collect::<Located<Vec<_>>>()?.into()
        }
        Value::Map(entries) => {
            let pairs = entries.iter().map(|entry| Ok((entry.key.clone(), value(&entry.node, templates, from_clock)?)));
            Jinja::from_pairs(pairs.collect::<Located<Vec<_>>>()?)
        }
    })
}
