//! Notices a dimension of `read.split` that none of a step's files has, which is most likely a typo.

use ndkeep_decode::dataset::{Dataset, SPLIT_OFFSET, find};
use ndkeep_decode::warning::{Warning, WarningKind};

use crate::recipe::Load;
use crate::table::Snapshot;

/// Follows the rows that a step reads.
pub struct SplitWatch<'a> {
    /// The dimensions that no row has been split along so far.
    unused: Vec<&'a str>,
    has_seen_a_row: bool,
}

impl<'a> SplitWatch<'a> {
    /// Starts with every dimension of the step's `read.split` unused.
    pub fn new(load: &'a Load) -> Self {
        Self { unused: load.read.shaping.split.keys().map(String::as_str).collect(), has_seen_a_row: false }
    }

    /// Takes note of the dimensions that a row was split along.
    pub fn note(&mut self, row: &Dataset) {
        self.has_seen_a_row = true;
        self.unused.retain(|dimension| find(&row.attributes, &offset_attribute(dimension)).is_none());
    }

    /// A warning for each unused dimension. One that the table's earlier files had is no typo.
    pub fn warnings(&self, table: Option<&Snapshot>) -> Vec<Warning> {
        let mut warnings = Vec::new();
        for dimension in &self.unused {
            let was_used_earlier = table.is_some_and(|table| table.has_global_attribute(&offset_attribute(dimension)));
            if self.has_seen_a_row && !was_used_earlier {
                let message = format!(
                    "none of its files has the dimension {dimension} of `read.split`; \
                     `ndkeep inspect FILE` shows a file's"
                );
                warnings.push(Warning::new(WarningKind::SplitUnused, message));
            }
        }
        warnings
    }
}

fn offset_attribute(dimension: &str) -> String {
    format!("{SPLIT_OFFSET}{dimension}")
}
