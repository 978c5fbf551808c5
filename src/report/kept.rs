//! The reports that are kept beside a table, named so that they sort by time.

use super::Report;
use crate::error::{Error, Result};
use crate::table::Store;

impl Report {
    /// Stores the report beside the table, for `ndkeep report`.
    pub fn keep(&self, store: &Store) -> Result<()> {
        let name = format!("reports/{}-{}.json", self.started.format("%Y%m%dT%H%M%S%.6fZ"), self.run_id);
        store.write_side_file(&name, serde_json::to_vec(self)?)
    }

    /// The newest report, or that of the run whose id starts with `run`.
    pub fn kept(store: &Store, run: Option<&str>) -> Result<Self> {
        let mut names = store.list_side_files("reports")?;
        let run = run.map(str::to_lowercase);
        names.retain(|name| {
            name.ends_with(".json")
                && name.split_once('-').is_some_and(|(_, id)| id.starts_with(run.as_deref().unwrap_or("")))
        });
        if let Some(run) = run.as_ref().filter(|_| names.len() > 1) {
            return Err(
                Error::usage(format!("the ids of {} runs start with `{run}`", names.len())).hint("give more of the id")
            );
        }
        let content = names.last().map(|name| store.read_side_file(&format!("reports/{name}"))).transpose()?.flatten();
        let content = content.ok_or_else(|| {
            Error::stopped(format!(
                "{} has no report{}",
                store.uri,
                run.map(|run| format!(" of the run {run}")).unwrap_or_default()
            ))
            .hint(
                "a run keeps one for 90 days if it changes or fails something; `ndkeep history` shows the ids of runs",
            )
        })?;
        serde_json::from_slice(&content)
            .map_err(|error| Error::stopped(format!("the report is damaged: {error}")).hint("name another run"))
    }
}
