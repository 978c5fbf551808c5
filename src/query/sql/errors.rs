//! Gives DataFusion's errors a place and a remedy.

use arrow::error::ArrowError;
use datafusion::common::{Column, SchemaError};
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::tokenizer::Location;

use crate::error::Error;
use crate::query::datasets::PARTS;
use crate::query::text::Text;

const TYPES_HINT: &str = "compare numbers with numbers, text with 'text', and times with '2026-07-01 12:00'; \
                          CAST changes a type, and TRY_CAST gives null where it cannot";

const NAMES_HINT: &str = "give the columns names of their own with AS";

/// An error from before any row was read, which is the statement's fault.
pub fn of_planning(error: DataFusionError, text: &Text, known_names: &[String]) -> Error {
    let diagnostic = error.diagnostic();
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
        cause if cause.message().starts_with("Projections require unique") => {
            Error::usage(in_short(&cause.message()).0).hint(NAMES_HINT)
        }
        cause => {
            let (message, suggestion) = in_short(&cause.message());
            let help = diagnostic.and_then(|diagnostic| Some(diagnostic.helps.first()?.message.clone()));
            Error::usage(message).hint(suggestion.or(help).unwrap_or_else(|| TYPES_HINT.into()))
        }
    };
    match diagnostic.and_then(|diagnostic| diagnostic.span) {
        Some(span) => text.at(own, Location::new(span.start.line, span.start.column)),
        None => text.about(own),
    }
}

/// The first line of a message, and its suggestion if it has one. The rest lists signatures or asks for a bug report.
fn in_short(message: &str) -> (String, Option<String>) {
    let mut lines = message.lines();
    let first = lines.next().unwrap_or_default().trim_end_matches('.').into();
    (first, lines.find_map(|line| Some(format!("did you mean {}", line.strip_prefix("Did you mean ")?))))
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
            .hint("select it in the subquery or, if it is of an outer query, put its relation's name in front"),
        (false, _) => {
            let names = in_reach.iter().map(|column| &column.name).chain(known_names).map(String::as_str);
            Error::usage(format!("there is no variable or column `{name}`"))
                .hint("`ndkeep info` lists the variables; text goes in single quotes")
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
