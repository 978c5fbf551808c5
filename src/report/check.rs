//! A condition of a `check` step that the table does not meet.

use ndkeep_decode::dataset::json;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::text::in_columns;
use crate::curation::Severity;

const SHOWN_CHARACTERS: usize = 200;

/// Its fields are a contract, listed in `docs/running.md`.
#[derive(Debug, Serialize, Deserialize)]
pub struct FailedCheck {
    /// Its key in the recipe.
    pub condition: String,
    pub severity: Severity,
    pub message: String,
    pub hint: String,
    /// How many rows are at fault.
    pub count: u64,
    pub columns: Vec<String>,
    /// The first of those.
    pub rows: Vec<Vec<Value>>,
}

impl FailedCheck {
    /// The names of the columns and then each row, as texts of a bounded length. It is empty if there is no row.
    pub(super) fn cells(&self) -> Vec<Vec<String>> {
        let cell = |value: &Value| json::plain(value).chars().take(SHOWN_CHARACTERS).collect();
        let rows = self.rows.iter().map(|row| row.iter().map(cell).collect());
        (!self.rows.is_empty()).then(|| self.columns.clone()).into_iter().chain(rows).collect()
    }

    /// What to say of the rows that are not shown, if there are any.
    pub(super) fn rest(&self) -> Option<String> {
        let rest = self.count.saturating_sub(self.rows.len() as u64);
        (rest > 0).then(|| format!("and {rest} more"))
    }

    /// The rows as lines of plain text, in columns.
    pub(super) fn lines(&self) -> Vec<String> {
        in_columns(&self.cells()).into_iter().chain(self.rest()).collect()
    }
}
