//! What became of a run and of every file, as data. The other files here render it.

mod html;
mod junit;
mod kept;
mod markdown;
pub mod text;

use std::path::Path;

use chrono::{DateTime, Utc};
use indexmap::IndexMap;
use ndkeep_decode::failure::{Failure, FailureKind, Warning};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::table::SchemaChange;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    FilesFailed,
    Stopped,
    Interrupted,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub report_version: u32,
    pub run_id: String,
    pub status: Status,
    /// Whether this only says what a run would do.
    pub plan: bool,
    pub recipe: String,
    pub recipe_digest: String,
    pub table: String,
    pub started: DateTime<Utc>,
    pub seconds: f64,
    pub version_before: Option<u64>,
    pub version_after: Option<u64>,
    pub commit_retries: u64,
    /// Why the run stopped.
    pub error: Option<Error>,
    pub warnings: Vec<Warning>,
    pub steps: Vec<StepReport>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StepReport {
    pub name: String,
    pub kind: String,
    pub counts: Counts,
    pub matched: u64,
    pub excluded: u64,
    /// Matched files without an outcome, because the run stopped first.
    pub not_reached: u64,
    pub allowed_failures: u64,
    /// What a step did that reads no files.
    pub result: IndexMap<String, serde_json::Value>,
    pub schema_changes: Vec<SchemaChange>,
    pub warnings: Vec<Warning>,
    pub files: Vec<FileReport>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Added,
    Replaced,
    Removed,
    Unchanged,
    Superseded,
    Waiting,
    Failed,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Counts {
    pub added: u64,
    pub replaced: u64,
    pub removed: u64,
    pub unchanged: u64,
    pub superseded: u64,
    pub waiting: u64,
    pub failed: u64,
}

#[derive(Serialize, Deserialize)]
pub struct FileReport {
    pub path: Box<str>,
    /// `None` when the key's template failed.
    pub key: Option<Box<str>>,
    pub outcome: Outcome,
    #[serde(default)]
    pub warnings: Vec<Warning>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Box<Failure>>,
}

const OUTCOME_NAMES: [&str; 7] = ["added", "replaced", "removed", "unchanged", "superseded", "waiting", "failed"];

impl Outcome {
    pub fn name(self) -> &'static str {
        OUTCOME_NAMES[self as usize]
    }
}

impl Counts {
    fn each_mut(&mut self) -> [&mut u64; 7] {
        let Self { added, replaced, removed, unchanged, superseded, waiting, failed } = self;
        [added, replaced, removed, unchanged, superseded, waiting, failed]
    }

    pub fn named(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        OUTCOME_NAMES.into_iter().zip(self.clone().each_mut().map(|count| *count))
    }
}

impl FileReport {
    pub fn of_removal(path: Box<str>, key: Option<Box<str>>) -> Self {
        Self { path, key, outcome: Outcome::Removed, warnings: Vec::new(), error: None }
    }
}

impl StepReport {
    pub fn record(&mut self, file: FileReport) {
        *self.counts.each_mut()[file.outcome as usize] += 1;
        if file.outcome != Outcome::Unchanged {
            self.files.push(file);
        }
    }

    pub fn reads_files(&self) -> bool {
        matches!(self.kind.as_str(), "ingest" | "correct" | "sync")
    }

    /// As in "2 added, 1 failed".
    pub fn summary(&self) -> String {
        let extras = [("excluded", self.excluded), ("not reached", self.not_reached)];
        let counts = self
            .counts
            .named()
            .chain(extras)
            .filter(|(_, count)| *count > 0)
            .map(|(name, count)| format!("{count} {name}"));
        let results = self.result.iter().map(|(name, value)| match (name.strip_prefix("bytes_"), value.as_u64()) {
            (Some(verb), Some(bytes)) => format!("{} {verb}", bytesize::ByteSize(bytes)),
            (None, Some(count)) if name != "version" => format!("{count} {}", name.replace('_', " ")),
            _ => format!("{name} {}", ndkeep_decode::dataset::json::plain(value)),
        });
        let parts: Vec<String> = counts.chain(results).collect();
        if parts.is_empty() {
            if self.reads_files() { "no files" } else { "nothing to do" }.into()
        } else {
            parts.join(", ")
        }
    }
}

/// Failures of one kind that have one remedy.
pub struct Cause<'a> {
    pub kind: FailureKind,
    pub hint: &'a str,
    pub files: Vec<(&'a str, &'a str)>,
}

impl Report {
    /// The commonest first.
    pub fn causes(&self) -> Vec<Cause<'_>> {
        let mut groups: IndexMap<(FailureKind, &str), Vec<(&str, &str)>> = IndexMap::new();
        for file in self.steps.iter().flat_map(|step| &step.files) {
            file.error.iter().for_each(|error| {
                groups.entry((error.kind, &error.hint)).or_default().push((&file.path, &error.message))
            });
        }
        let mut causes: Vec<Cause> =
            groups.into_iter().map(|((kind, hint), files)| Cause { kind, hint, files }).collect();
        causes.sort_by_key(|cause| std::cmp::Reverse(cause.files.len()));
        causes
    }

    /// Each warning with what it is about, by kind.
    pub fn warnings_by_kind(&self) -> IndexMap<&str, Vec<(&str, &str)>> {
        let of_run = self.warnings.iter().map(|warning| (self.recipe.as_str(), warning));
        let of_steps =
            self.steps.iter().flat_map(|step| step.warnings.iter().map(|warning| (step.name.as_str(), warning)));
        let files = self.steps.iter().flat_map(|step| &step.files);
        let mut groups: IndexMap<&str, Vec<_>> = IndexMap::new();
        for (subject, warning) in of_run
            .chain(of_steps)
            .chain(files.flat_map(|file| file.warnings.iter().map(|warning| (&*file.path, warning))))
        {
            groups.entry(&warning.kind).or_default().push((subject, warning.message.as_str()));
        }
        groups
    }

    pub fn headline(&self) -> String {
        let failed: u64 = self.steps.iter().map(|step| step.counts.failed).sum();
        let files = if failed == 1 { "1 file".into() } else { format!("{failed} files") };
        let ending = match (self.status, self.plan) {
            (Status::Ok | Status::FilesFailed, true) if failed > 0 => format!("Plan: {files} would fail"),
            (Status::Ok | Status::FilesFailed, true) => "Plan".into(),
            (Status::Stopped, true) => "Plan: the run would stop".into(),
            (Status::Ok, _) if failed > 0 => format!("Done; {files} failed, as allowed"),
            (Status::Ok, _) => "Done".into(),
            (Status::FilesFailed, _) => format!("Done, but {files} failed"),
            (Status::Stopped, _) => "Stopped".into(),
            (Status::Interrupted, _) => "Interrupted".into(),
        };
        match (self.version_before, self.version_after) {
            _ if self.plan => format!("{ending}. Nothing was written."),
            (_, None) => format!("{ending}. There is no table."),
            (None, Some(after)) => format!("{ending}. The table is new, at version {after}."),
            (Some(before), Some(after)) if before == after => format!("{ending}. The table stays at version {after}."),
            (Some(before), Some(after)) => format!("{ending}. The table went from version {before} to {after}."),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Format {
    Json,
    JUnit,
    Markdown,
    Html,
}

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        match path.extension().map(|extension| extension.to_string_lossy().to_lowercase()).as_deref() {
            Some("json") => Ok(Self::Json),
            Some("xml") => Ok(Self::JUnit),
            Some("md" | "markdown") => Ok(Self::Markdown),
            Some("html" | "htm") => Ok(Self::Html),
            _ => Err(Error::usage(format!("the name {} does not tell a report's format", path.display()))
                .hint("end it in .json, .xml (JUnit), .md or .html")),
        }
    }

    pub fn write(self, report: &Report, out: &mut impl std::io::Write) -> Result<()> {
        match self {
            Self::Json => serde_json::to_writer(out, report)?,
            Self::JUnit => junit::write(report, out)?,
            Self::Markdown => markdown::write(report, out)?,
            Self::Html => html::write(report, out)?,
        }
        Ok(())
    }
}
