//! A recipe's `read.fixes` and `read.expect`: what they are, and what they do to a file.
//!
//! | Module | Its job |
//! |---|---|
//! | `fix` | One fix, and what a row records of it |
//! | `facts` | Conditions on a whole file: a fix's `when`, and expectations |
//! | `curator` | Reads a file with its fixes, in a worker |
//! | `script`, `assignment`, `fitting` | The variables that a fix means, their new values, and their type |
//! | `foresight` | Finds the stored datasets whose fixes are out of date, without opening a file |
//! | `stored` | Fixes a stored dataset whose file is gone |

mod assignment;
mod curator;
mod expectation;
mod facts;
mod fitting;
mod fix;
mod foresight;
mod script;
mod stored;

use std::sync::Arc;

pub use curator::Curator;
pub use expectation::Expectation;
pub use facts::SourceFacts;
pub use fix::{Fix, Terms, describe_change};
pub use foresight::{Due, find_due};
use serde::{Deserialize, Serialize};
pub use stored::StoredFixer;

use crate::table::Fixed;

/// What it means when data is not as a recipe expects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warn,
}

/// The fixes and expectations of one step.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Curation {
    pub fixes: Arc<Vec<Fix>>,
    pub expectations: Arc<Vec<Expectation>>,
}

impl Curation {
    /// What a row records whose file has met the fixes at these positions, and no others.
    ///
    /// It notes each other condition that the fixed row cannot answer, and also those at `in_doubt`.
    pub fn record(&self, matched: &[usize], in_doubt: &[usize]) -> Option<Arc<Fixed>> {
        let applied: Vec<_> = matched.iter().map(|&position| self.fixes[position].record.clone()).collect();
        let needs_note = |(position, fix): &(usize, &Fix)| {
            !matched.contains(position) && (in_doubt.contains(position) || fix.is_hidden_by(&applied))
        };
        let noted = self.fixes.iter().enumerate().filter(needs_note);
        let missed: Vec<String> = noted.map(|(_, fix)| fix.record.condition.clone()).collect();
        (!applied.is_empty() || !missed.is_empty()).then(|| Fixed { applied, missed }.into())
    }

    /// Whether another step gives files the same fixes.
    pub fn has_same_fixes(&self, other: &Self) -> bool {
        self.fixes.iter().map(|fix| &fix.record).eq(other.fixes.iter().map(|fix| &fix.record))
    }
}
