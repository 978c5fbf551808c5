//! What became of a run and of every file, as data. The other files here render it.

mod check;
mod html;
mod junit;
mod kept;
mod markdown;
mod step;
pub mod text;

use std::path::Path;
use std::time::Duration;

pub use check::FailedCheck;
use chrono::{DateTime, Utc};
use indexmap::IndexMap;
use ndkeep_decode::failure::FailureKind;
use ndkeep_decode::warning::{Warning, WarningKind};
use serde::{Deserialize, Serialize};
pub use step::{Counts, FileError, FileReport, FileTime, Outcome, StepReport, StepResult};

use crate::error::{Error, ErrorKind, Result};
use crate::recipe::Recipe;

/// How a run has ended. Each has an exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    FilesFailed,
    Stopped,
    Interrupted,
}

/// What a run did, or a plan found. Its fields are a contract, listed in `docs/running.md`.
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
    /// Missing from the kept reports of earlier releases.
    #[serde(default)]
    pub fixes: Vec<FixCount>,
}

/// How many of the table's datasets have one of the recipe's fixes.
#[derive(Serialize, Deserialize)]
pub struct FixCount {
    pub name: String,
    pub datasets: u64,
}

/// A new id. The shards of one run get the same second half through `NDKEEP_RUN_GROUP`, by which `undo` finds them all.
fn new_run_id() -> String {
    let own = uuid::Uuid::new_v4().simple().to_string();
    match std::env::var("NDKEEP_RUN_GROUP") {
        Ok(group) if !group.is_empty() => format!("{}{}", &own[..16], &blake3::hash(group.as_bytes()).to_hex()[..16]),
        _ => own,
    }
}

/// Failures of one kind that have one remedy.
pub struct Cause<'a> {
    pub kind: FailureKind,
    pub hint: &'a str,
    pub files: Vec<(&'a str, &'a str)>,
}

impl Report {
    /// The report of a run that starts now.
    pub fn of_run(recipe: &Recipe) -> Self {
        Self { recipe_digest: recipe.digest.clone(), ..Self::new(&recipe.name, &recipe.table.uri) }
    }

    /// The report of `ndkeep export` on one version, which starts now. It has no recipe.
    pub fn of_export(table: &str, version: u64) -> Self {
        Self { version_before: Some(version), version_after: Some(version), ..Self::new("export", table) }
    }

    fn new(recipe: &str, table: &str) -> Self {
        Self {
            report_version: 1,
            run_id: new_run_id(),
            status: Status::Ok,
            plan: false,
            recipe: recipe.into(),
            recipe_digest: String::new(),
            table: table.into(),
            started: Utc::now(),
            seconds: 0.0,
            version_before: None,
            version_after: None,
            commit_retries: 0,
            error: None,
            warnings: Vec::new(),
            steps: Vec::new(),
            fixes: Vec::new(),
        }
    }

    /// The report of a plan that starts now.
    pub fn of_plan(recipe: &Recipe) -> Self {
        Self { plan: true, ..Self::of_run(recipe) }
    }

    /// Sets the status, from how the steps have ended and how many files have failed.
    pub fn conclude(&mut self, outcome: Result<()>, time: Duration) {
        self.seconds = time.as_secs_f64();
        match outcome {
            Ok(()) if self.steps.iter().any(StepReport::has_too_many_failures) => self.status = Status::FilesFailed,
            Ok(()) => self.status = Status::Ok,
            Err(error) if error.kind == ErrorKind::Interrupted => {
                self.status = Status::Interrupted;
                self.error = Some(error);
            }
            // A usage error promises that nothing was touched, which no longer holds.
            Err(error) => {
                self.status = Status::Stopped;
                self.error = Some(Error { kind: ErrorKind::Stopped, ..error });
            }
        }
    }

    /// The conditions of `check` steps that are not met, each with its step's name.
    pub fn failed_checks(&self) -> impl Iterator<Item = (&str, &FailedCheck)> {
        self.steps.iter().flat_map(|step| step.failed_checks().iter().map(|check| (step.name.as_str(), check)))
    }

    /// The failed files, grouped by kind and remedy, with the largest group first.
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
    pub fn warnings_by_kind(&self) -> IndexMap<WarningKind, Vec<(&str, &str)>> {
        let of_run = self.warnings.iter().map(|warning| (self.recipe.as_str(), warning));
        let of_steps =
            self.steps.iter().flat_map(|step| step.warnings.iter().map(|warning| (step.name.as_str(), warning)));
        let files = self.steps.iter().flat_map(|step| &step.files);
        let mut groups: IndexMap<WarningKind, Vec<_>> = IndexMap::new();
        for (subject, warning) in of_run
            .chain(of_steps)
            .chain(files.flat_map(|file| file.warnings.iter().map(|warning| (&*file.path, warning))))
        {
            groups.entry(warning.kind).or_default().push((subject, warning.message.as_str()));
        }
        groups
    }

    /// How the run has ended, and where that leaves the table, in two short sentences.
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

/// The kinds of file that `--report` writes.
#[derive(Clone, Copy)]
pub enum Format {
    Json,
    JUnit,
    Markdown,
    Html,
}

impl Format {
    /// Tells the format by the file's extension.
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

    /// Renders a report in this format.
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
