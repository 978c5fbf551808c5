//! Renders the text values of a recipe, within limits of work and size.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, LazyLock};

use chrono::{DateTime, Utc};
use minijinja::{Environment, ErrorKind, Template, UndefinedBehavior, Value};
use ndkeep_decode::spelling::nearest;

use super::content::{CONTENT_NAMES, Question};
use super::filters;
use crate::error::{Error, Result};

/// The most that a template may give.
pub const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_TEMPLATE_BYTES: usize = 8 << 10;
const FUEL: u64 = 50_000;
const MAX_ASSIGNMENTS: usize = 8;
/// The names that `vars` cannot have.
pub const RESERVED: [&str; 4] = ["env", "today", "now", "file"];

/// What templates see. Cloning is cheap.
#[derive(Clone)]
pub struct Templates {
    environment: Environment<'static>,
    names: BTreeMap<String, Value>,
    /// `today`, `now`, and the variables made from them.
    clocks: HashSet<String>,
    pub now: DateTime<Utc>,
}

/// Whether a text has anything to render.
pub fn is_template(text: &str) -> bool {
    ["{{", "{%", "{#"].iter().any(|opening| text.contains(opening))
}

impl Templates {
    /// Knows `env`, and `today` and `now` as of this moment.
    pub fn new(now: DateTime<Utc>) -> Self {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_fuel(Some(FUEL));
        environment.set_recursion_limit(50);
        environment.set_debug(false);
        // It would print every name, the environment's credentials among them.
        environment.remove_global("debug");
        filters::add_to(&mut environment);
        let mut templates = Self { environment, names: BTreeMap::new(), clocks: HashSet::new(), now };
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        templates.define(
            "env",
            Value::from_pairs(std::env::vars_os().map(|(name, value)| (text(name), text(value)))),
            false,
        );
        templates.define("today", now.format("%Y-%m-%d").to_string().into(), true);
        templates.define("now", now.format("%Y-%m-%dT%H:%M:%SZ").to_string().into(), true);
        templates
    }

    /// Adds one of the recipe's `vars`. `from_clock` says that it was made from `today` or `now`.
    pub fn define(&mut self, name: &str, value: Value, from_clock: bool) {
        self.environment.add_global(name.to_owned(), value.clone());
        self.names.insert(name.into(), value);
        self.clocks.extend(from_clock.then(|| name.into()));
    }

    /// A name in the template whose value depends on when the recipe runs.
    pub fn clock_in(&self, text: &str) -> Option<String> {
        let names = self.environment.template_from_str(text).ok()?.undeclared_variables(false);
        names.into_iter().find(|name| self.clocks.contains(name))
    }

    /// Renders one value of the recipe.
    pub fn render(&self, text: &str) -> Result<String> {
        self.render_in(&self.environment, text)
    }

    /// Doubles the quotes in what is substituted, so that it stays inside a SQL string.
    pub fn render_sql(&self, text: &str) -> Result<String> {
        let mut environment = self.environment.clone();
        environment.set_formatter(|out, _, value| match value.is_undefined() {
            true => Err(ErrorKind::UndefinedError.into()),
            false => Ok(out.write_str(&value.to_string().replace('\'', "''"))?),
        });
        self.render_in(&environment, text)
    }

    fn render_in(&self, environment: &Environment, text: &str) -> Result<String> {
        if !is_template(text) {
            return Ok(text.into());
        }
        check_statements(text)?;
        let template = environment.template_from_str(text).map_err(|error| self.explain(&error, None))?;
        bounded(&template, Value::from(())).map_err(|error| self.explain(&error, Some(&template)))
    }

    /// Checks a template that is rendered for each file, as far as that can be done without one.
    pub fn for_files(&self, text: &str) -> Result<FileTemplate> {
        if !is_template(text) {
            return Ok(FileTemplate { text: text.into(), question: Question::default(), environment: None });
        }
        check_statements(text)?;
        let mut environment = self.environment.clone();
        environment.add_template_owned("file", text.to_owned()).map_err(|error| self.explain(&error, None))?;
        let template = environment.get_template("file").expect("just added");
        let used = template.undeclared_variables(false);
        // One of the `vars` may have such a name, and keeps it.
        let roots = CONTENT_NAMES.into_iter().filter(|root| used.contains(*root) && !self.names.contains_key(*root));
        let question = Question::of_template(text, &Vec::from_iter(roots))?;
        let content = vec!["1".into(); question.attributes.len() + question.values.len()];
        let sample = file_context("folder/sample.nc", question.in_templates(&content));
        let mut with_file = self.clone();
        for (name, value) in &sample {
            with_file.define(name, value.clone(), false);
        }
        let has_fallback = text.contains("default") || text.contains("defined");
        if let Some(error) = with_file.undefined_name(&template).filter(|_| !has_fallback) {
            return Err(error);
        }
        // Other errors, such as no match, may only mean that the sample is unlike the real files.
        let fails_for_any_file = |error: &minijinja::Error| {
            use ErrorKind::*;
            let is_unknown = matches!(error.kind(), UnknownFilter | UnknownTest | UnknownFunction | UnknownMethod);
            is_unknown
                || matches!(error.kind(), SyntaxError | TooManyArguments | MissingArgument | OutOfFuel)
                || !used.contains("file") && question.is_empty()
        };
        match bounded(&template, Value::from_pairs(sample)).err().filter(fails_for_any_file) {
            Some(error) => Err(with_file.explain(&error, Some(&template))),
            None => Ok(FileTemplate { text: text.into(), question, environment: Some(Arc::new(environment.clone())) }),
        }
    }

    fn undefined_name(&self, template: &Template) -> Option<Error> {
        let mut paths: Vec<String> = template.undeclared_variables(true).into_iter().collect();
        paths.sort();
        paths.iter().find_map(|path| {
            let mut parts = path.split('.');
            let name = parts.next()?;
            let member = parts.next();
            let undefined = |hint: &str| Error::usage(format!("`{path}` is not defined")).hint(hint);
            let lacks = |member: &str| self.names[name].get_attr(member).is_ok_and(|value| value.is_undefined());
            match (name, member) {
                ("file" | "attrs" | "values", _) if !self.names.contains_key(name) => {
                    Some(undefined("only `key`, `rank` and `attributes` see the file"))
                }
                _ if !self.environment.globals().any(|(known, _)| known == name) => {
                    Some(undefined("declare it under `vars`").suggest(name, self.names.keys().map(String::as_str)))
                }
                ("env", Some(member)) if lacks(member) => {
                    Some(undefined("set that environment variable, or add `| default('...')`"))
                }
                ("file", Some(member)) if lacks(member) => {
                    Some(undefined("a file has `name`, `stem`, `path` and `parts`"))
                }
                _ => None,
            }
        })
    }

    fn explain(&self, error: &minijinja::Error, template: Option<&Template>) -> Error {
        let undefined = template
            .filter(|_| error.kind() == ErrorKind::UndefinedError)
            .and_then(|template| self.undefined_name(template));
        let filter = error
            .detail()
            .filter(|_| error.kind() == ErrorKind::UnknownFilter)
            .and_then(|detail| detail.split(' ').nth(1));
        undefined.unwrap_or_else(|| {
            let error = Error::usage(format!("the template fails: {}", reason(error)));
            match filter.and_then(|filter| nearest(filter, filters::NAMES)) {
                Some(name) => error.hint(format!("did you mean `{name}`?")),
                None => error.hint("docs/recipes.md lists the names, filters and limits of templates"),
            }
        })
    }
}

fn reason(error: &minijinja::Error) -> String {
    match error.kind() {
        ErrorKind::OutOfFuel => format!("it takes more than {FUEL} steps"),
        ErrorKind::WriteFailure => "its result is longer than 64 KiB".into(),
        kind => error.detail().map_or(kind.to_string(), String::from),
    }
}

/// Fuel counts steps, not bytes, and each assignment or call can double a text.
fn check_statements(text: &str) -> Result<()> {
    static STATEMENT: LazyLock<regex::Regex> = LazyLock::new(|| regex::Regex::new(r"\{%[-+]?\s*(\w+)").expect("valid"));
    let count = |words: &[&str]| STATEMENT.captures_iter(text).filter(|found| words.contains(&&found[1])).count();
    let assignments = count(&["set", "with"]);
    let fault = match () {
        _ if text.len() > MAX_TEMPLATE_BYTES => "be longer than 8 KiB".into(),
        _ if count(&["macro", "call"]) > 0 || text.contains("recursive %}") => "define macros or recurse".into(),
        _ if assignments > MAX_ASSIGNMENTS => format!("have more than {MAX_ASSIGNMENTS} assignments"),
        _ if assignments > 0 && count(&["for"]) > 0 => "both loop and assign".into(),
        _ => return Ok(()),
    };
    Err(Error::usage(format!("a template may not {fault}")).hint("work out parts of it under `vars`"))
}

fn bounded(template: &Template, context: Value) -> Result<String, minijinja::Error> {
    struct Bounded(Vec<u8>);
    impl std::io::Write for Bounded {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            if self.0.len() + bytes.len() > MAX_TEXT_BYTES {
                Err(std::io::ErrorKind::FileTooLarge.into())
            } else {
                self.0.write(bytes)
            }
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let mut text = Bounded(Vec::new());
    template.render_captured_to(context, &mut text)?;
    Ok(String::from_utf8(text.0).expect("templates write text"))
}

/// What a template sees of a file: its path, and this `content`.
fn file_context(path: &str, mut content: Vec<(&'static str, Value)>) -> Vec<(&'static str, Value)> {
    let parts: Vec<&str> = path.split('/').filter(|part| !part.is_empty()).collect();
    let name = parts.last().copied().unwrap_or_default();
    let stem = name.rfind('.').filter(|&dot| dot > 0).map_or(name, |dot| &name[..dot]);
    let parts: Value = parts.iter().copied().map(Value::from).collect();
    let file = [("name", name.into()), ("stem", stem.into()), ("path", path.into()), ("parts", parts)];
    content.push(("file", Value::from_pairs(file)));
    content
}

/// A text that is rendered for each file.
#[derive(Clone)]
pub struct FileTemplate {
    pub text: String,
    /// What it needs of the file's content.
    pub question: Question,
    environment: Option<Arc<Environment<'static>>>,
}

impl FileTemplate {
    /// `content` is the file's answer to a `question` that includes this template's. The error is the reason.
    pub fn render(&self, path: &str, question: &Question, content: &[serde_json::Value]) -> Result<String, String> {
        let Some(environment) = &self.environment else { return Ok(self.text.clone()) };
        let content_here = || if self.question.is_empty() { Vec::new() } else { question.in_templates(content) };
        environment
            .get_template("file")
            .and_then(|template| bounded(&template, Value::from_pairs(file_context(path, content_here()))))
            .map_err(|error| match question.lacking(content) {
                lacking if lacking.is_empty() || self.question.is_empty() => reason(&error),
                lacking => format!("the file has no {}", lacking.join(" and no ")),
            })
    }
}
