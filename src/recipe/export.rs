//! The options of an `export` step.

use std::path::Path;

use super::fields::{Fields, any_text, choice, some_text};
use super::quantities::{self, Allowance};
use super::steps::Surroundings;
use super::yaml::Located;
use super::{keys, table_location};
use crate::error::Error;
use crate::export::{Format, Target};
use crate::query::output::Format as AnswerFormat;
use crate::query::{DEFAULT_MEMORY_BYTES, Statement};
use crate::storage::is_uri;
use crate::table::{Query, sql};

/// An `export` step.
pub struct Export {
    pub what: Exported,
    pub target: Target,
    pub allowed_failures: Allowance,
}

/// What it writes.
pub enum Exported {
    /// One file.
    Answer { statement: Statement, format: AnswerFormat },
    /// A folder with a file for each.
    Datasets { query: Query, format: Format },
}

impl Export {
    pub(super) fn parse(fields: &Fields, around: &Surroundings) -> Located<Self> {
        let location = fields.get("to", |text| table_location(text, around.folder))?;
        let location = location.ok_or_else(|| fields.missing("to", "for-partner"))?;
        let storage_options =
            fields.pairs("storage_options", any_text)?.unwrap_or_else(|| around.storage_options.clone());
        ndkeep_decode::secrets::register(&storage_options);
        let what = match fields.sql("sql", Statement::check_syntax)? {
            Some(text) => answer(fields, text, &location)?,
            None => datasets(fields)?,
        };
        let allowed_failures = fields.get("allowed_failures", Allowance::parse)?.unwrap_or(Allowance::Count(0));
        Ok(Self { what, target: Target { location, storage_options }, allowed_failures })
    }
}

fn refuse(fields: &Fields, keys: &[&str], cause: &str, hint: &str) -> Located<()> {
    match keys.iter().find_map(|key| Some((key, fields.node(key)?))) {
        Some((key, node)) => Err((node.at, Error::usage(format!("`{key}` {cause}")).hint(hint))),
        None => Ok(()),
    }
}

fn answer(fields: &Fields, text: String, location: &str) -> Located<Exported> {
    use AnswerFormat::{Arrow, Csv, Jsonl, Netcdf, Parquet};
    let choosing = ["filter", "prune", "project", "limit", "allowed_failures"];
    refuse(fields, &choosing, "is for a file for each dataset, and cannot go with `sql`", "say it in the query")?;
    let at_target = |error: Error| (fields.node("to").map_or(fields.at, |node| node.at), error);
    if is_uri(location) && location.matches('/').count() < 3 {
        return Err(at_target(Error::usage("`to` names a bucket, and `sql` writes one file").hint("add its name")));
    }
    let formats = [Netcdf, Parquet, Csv, Jsonl, Arrow];
    let format = fields.get("format", |text| choice(&keys::EXPORT_FORMATS[1..], &formats, text))?;
    let format = format.or(AnswerFormat::of_path(Path::new(location))).ok_or_else(|| {
        at_target(
            Error::usage("the extension of `to` names no format")
                .hint("end it in .csv, .jsonl, .arrow, .parquet or .nc, or give `format`"),
        )
    })?;
    let memory_bytes = fields.get("memory", quantities::size)?.map_or(DEFAULT_MEMORY_BYTES, |bytes| bytes as usize);
    Ok(Exported::Answer { statement: Statement { text, parameters: Default::default(), memory_bytes }, format })
}

fn datasets(fields: &Fields) -> Located<Exported> {
    refuse(fields, &["memory"], "is for a query", "add `sql`, or leave it out")?;
    let format = fields.get("format", |text| {
        choice(&keys::EXPORT_FORMATS[..2], &[Format::Zarr, Format::Netcdf], text)
            .map_err(|error| error.hint("datasets are written as netcdf or zarr; the other formats are for `sql`"))
    })?;
    let query = Query {
        project: fields.list("project", some_text)?,
        filter: fields.sql("filter", sql::check_syntax)?,
        prune: fields.sql("prune", sql::check_syntax)?,
        limit: fields.get("limit", quantities::count)?.map(|limit| limit as usize),
        ..Query::default()
    };
    Ok(Exported::Datasets { query, format: format.unwrap_or(Format::Netcdf) })
}
