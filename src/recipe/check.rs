//! The options of a `check` step.

use std::time::Duration;

use chrono::{DateTime, Utc};

use super::curation::severity;
use super::fields::{Fields, some_text};
use super::yaml::{Located, Node, Value};
use super::{keys, quantities};
use crate::curation::Severity;
use crate::query::Statement;
use crate::query::expression::{Expression, Relation};

/// The conditions of a `check` step.
pub struct Check {
    pub min_datasets: Option<u64>,
    /// A filter that each dataset must match.
    pub every: Option<String>,
    /// A query that must give no row.
    pub sql: Option<String>,
    /// Its newest time must be within the limit of `now`.
    pub fresh: Option<Series>,
    /// Its times must follow each other within the limit.
    pub gaps: Option<Series>,
    pub severity: Severity,
    /// When the recipe was loaded.
    pub now: DateTime<Utc>,
}

/// The times of one variable, in groups.
pub struct Series {
    pub variable: String,
    pub limit: Duration,
    /// Expressions of `points` that tell the groups apart.
    pub by: Vec<String>,
}

impl Check {
    pub(super) fn parse(fields: &Fields) -> Located<Self> {
        let check = Self {
            every: fields.sql("every", crate::table::sql::check_syntax)?,
            min_datasets: fields.get("min_datasets", quantities::count)?,
            sql: fields.sql("sql", Statement::check_syntax)?,
            fresh: fields.map("fresh", Some(keys::FRESH))?.map(|map| Series::parse(&map, "within")).transpose()?,
            gaps: fields.map("gaps", Some(keys::GAPS))?.map(|map| Series::parse(&map, "longer_than")).transpose()?,
            severity: severity(fields)?,
            now: fields.templates.now,
        };
        match check {
            Self { min_datasets: None, every: None, sql: None, fresh: None, gaps: None, .. } => {
                Err(fields.missing("min_datasets", "1"))
            }
            check => Ok(check),
        }
    }
}

impl Series {
    fn parse(fields: &Fields, limit: &str) -> Located<Self> {
        let groups = match fields.node("by") {
            Some(Node { value: Value::List(nodes), .. }) => nodes.as_slice(),
            node => node.map(std::slice::from_ref).unwrap_or_default(),
        };
        let group = |node| fields.sql_at(node, "by", |text| Expression::parse(text, Relation::Points).map(drop));
        Ok(Self {
            variable: fields.get("variable", some_text)?.ok_or_else(|| fields.missing("variable", "TIME"))?,
            limit: fields.get(limit, quantities::duration)?.ok_or_else(|| fields.missing(limit, "2d"))?,
            by: groups.iter().map(group).collect::<Located<_>>()?,
        })
    }
}
