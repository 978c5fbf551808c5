//! Notices a dimension of `read.split` that none of a step's files has, which is most likely a typo.

use ndkeep_decode::dataset::{Dataset, SPLIT_OFFSET, find};
use ndkeep_decode::failure::Warning;

use super::Loading;
use crate::table::Snapshot;

impl Loading<'_> {
    /// Takes note of the dimensions that a row was split along.
    pub fn note_splits(&mut self, dataset: &Dataset) {
        let split = &self.load.read.shaping.split;
        let unused = self.unused_splits.get_or_insert_with(|| split.keys().map(String::as_str).collect());
        unused.retain(|dimension| find(&dataset.attributes, &format!("{SPLIT_OFFSET}{dimension}")).is_none());
    }

    /// A dimension that earlier files had is no typo.
    pub fn warn_of_unused_splits(&mut self, table: Option<&Snapshot>) {
        for dimension in self.unused_splits.take().unwrap_or_default() {
            if !table.is_some_and(|table| table.has_global_attribute(&format!("{SPLIT_OFFSET}{dimension}"))) {
                let message = format!(
                    "none of its files has the dimension {dimension} of `read.split`; `ndkeep inspect FILE` shows a file's"
                );
                self.report.warnings.push(Warning::new("split_unused", message));
            }
        }
    }
}
