//! Gives DataFusion's errors a place and a remedy.

use arrow::error::ArrowError;
use datafusion::common::{Column, SchemaError};
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::tokenizer::Location;

use super::complaints::{self, NAMES_HINT, TYPES_HINT};
use crate::error::Error;
use crate::query::datasets::PARTS;
use crate::query::text::Text;

/// An error from before any row was read, which is the statement's fault.
pub fn of_planning(error: DataFusionError, text: &Text, known_names: &[String]) -> Error {
    let diagnostic = error.diagnostic();
    let span = diagnostic.and_then(|diagnostic| diagnostic.span);
    let own = match error.find_root() {
        DataFusionError::External(cause) if cause.is::<Error>() => return Error::from(error),
        DataFusionError::SchemaError(cause, _) => match &**cause {
            SchemaError::FieldNotFound { field, valid_fields } => {
                return unknown_name(field, valid_fields, text, known_names);
            }
            SchemaError::AmbiguousReference { field } => {
                let error = Error::usage(format!("several relations have a column `{}`", field.name));
                return text.at_name(error.hint("put its relation's name or alias in front, with a dot"), &field.name);
            }
            other => Error::usage(other).hint(NAMES_HINT),
        },
        cause => {
            let help = diagnostic.and_then(|diagnostic| Some(diagnostic.helps.first()?.message.clone()));
            let (error, word) = complaints::reword(&cause.message(), help);
            if let Some(word) = word.filter(|_| span.is_none()) {
                return text.at_word(error, &word);
            }
            error
        }
    };
    match span {
        Some(span) => text.at(own, Location::new(span.start.line, span.start.column)),
        None => text.about(own),
    }
}

fn unknown_name(wrong: &Column, in_reach: &[Column], text: &Text, known_names: &[String]) -> Error {
    let owner = wrong.relation.as_ref().map(|relation| relation.table());
    let is_relation =
        |name: &str| in_reach.iter().any(|column| column.relation.as_ref().is_some_and(|r| r.table() == name));
    let (name, part) = match owner.filter(|owner| !is_relation(owner)) {
        // In `TEMP.attrs.units`, DataFusion takes `TEMP` for a schema.
        Some(owner) => match wrong.relation.as_ref().and_then(|relation| relation.schema()) {
            Some(schema) if !is_relation(schema) => (schema, Some(owner)),
            _ => (owner, Some(wrong.name.as_str())),
        },
        None => (wrong.name.as_str(), None),
    };
    let error = match (known_names.iter().any(|known| known == name), part) {
        (true, Some(part)) => part_of_point(name, part),
        (true, None) => Error::usage(format!("`{name}` is not among the columns here"))
            .hint("select it in the subquery, put an outer query's alias in front, or quote it if it is a word of SQL"),
        (false, _) => {
            let names = in_reach.iter().map(|column| &column.name).chain(known_names).map(String::as_str);
            Error::usage(format!("there is no variable or column `{name}`"))
                .hint("`ndkeep info` lists the variables; text goes in single quotes; WHERE cannot use an alias")
                .suggest(name, names.filter(|name| !name.starts_with('\0')))
        }
    };
    text.at_name(error, name)
}

/// The error for a dot after a variable of `points`.
pub fn part_of_point(name: &str, part: &str) -> Error {
    Error::usage(format!("a point has no `{name}.{part}`")).hint(match PARTS.contains(&part) {
        true => "ask `datasets` for that; in `points`, a variable is one value",
        false => "name variables directly, as in TEMP > 10, and put a name with a dot in double quotes",
    })
}

/// An error while the rows were computed.
pub fn of_running(error: DataFusionError, memory_bytes: usize) -> Error {
    let hint = match error.find_root() {
        DataFusionError::External(cause) if cause.is::<Error>() => return error.into(),
        DataFusionError::ResourcesExhausted(_) => {
            let limit = bytesize::ByteSize(memory_bytes as u64);
            return Error::stopped(format!(
                "the query needs more than {limit} of memory, and cannot spill that to disk"
            ))
            .hint("raise --memory, ask for fewer rows, or use approx_median and approx_distinct");
        }
        DataFusionError::IoError(_) => "free space in the temporary folder, or set TMPDIR",
        DataFusionError::ArrowError(cause, _) => match **cause {
            ArrowError::DivideByZero => "divide by nullif(x, 0)",
            ArrowError::IoError(..) => "free space in the temporary folder, or set TMPDIR",
            _ => TYPES_HINT,
        },
        _ => TYPES_HINT,
    };
    Error::from(error).context("the query cannot be evaluated").hint(hint)
}
