//! The entries of `read.expect`, and how a fixed file is held against them.

use ndkeep_decode::dataset::summary::Wanted;
use ndkeep_decode::failure::{Failure, FailureKind};
use ndkeep_decode::warning::{Warning, WarningKind};
use serde::{Deserialize, Serialize};

use super::Severity;
use super::facts::{Facts, wanted_by};
use crate::error::Result;
use crate::query::expression::{Expression, Relation};

/// A condition that each file is to meet.
#[derive(Clone, Serialize, Deserialize)]
pub struct Expectation {
    pub name: String,
    pub that: String,
    pub severity: Severity,
}

/// A step's expectations, ready for many files.
pub(super) struct Judge {
    expectations: Vec<(Expectation, Expression)>,
    pub wanted: Wanted,
}

impl Judge {
    pub fn new(expectations: &[Expectation]) -> Result<Self> {
        let parse = |each: &Expectation| Ok((each.clone(), Expression::parse(&each.that, Relation::Datasets)?));
        let expectations: Vec<_> = expectations.iter().map(parse).collect::<Result<_>>()?;
        Ok(Self { wanted: wanted_by(expectations.iter().map(|(_, condition)| condition)), expectations })
    }

    pub fn has_expectations(&self) -> bool {
        !self.expectations.is_empty()
    }

    /// Fails a file with every expectation of the severity `error` that it misses, and warns of the others.
    pub fn judge(&mut self, facts: Facts) -> Result<Vec<Warning>, Failure> {
        let (mut errors, mut warnings) = (Vec::new(), Vec::new());
        for (Expectation { name, severity, .. }, condition) in &mut self.expectations {
            let message = match facts.meet(condition) {
                Ok(None | Some(true)) => continue,
                Ok(Some(false)) => format!("the expectation {name} is false"),
                Err(error) => format!("the expectation {name} cannot be judged: {error}"),
            };
            let message = format!("{message} ({})", facts.seen_by(condition));
            match severity {
                Severity::Error => errors.push(message),
                Severity::Warn => warnings.push(Warning::new(WarningKind::Unexpected, message)),
            }
        }
        if errors.is_empty() { Ok(warnings) } else { Err(Failure::new(FailureKind::Unexpected, errors.join("; "))) }
    }
}
