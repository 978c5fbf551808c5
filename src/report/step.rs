//! What became of one step, and of each of its files.

use std::time::Duration;

use bytesize::ByteSize;
use ndkeep_decode::failure::{Failure, FailureKind};
use ndkeep_decode::warning::Warning;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::FailedCheck;
use crate::recipe::StepKind;
use crate::table::{Compacted, Freed, SchemaChange};

const SLOWEST_FILES: usize = 5;
const NAMED_REASONS: usize = 3;

/// The part of a report that is about one step. Its fields are a contract, listed in `docs/running.md`.
#[derive(Serialize, Deserialize)]
pub struct StepReport {
    pub name: String,
    pub kind: StepKind,
    pub counts: Counts,
    /// The listed files that are not excluded.
    pub matched: u64,
    pub excluded: u64,
    /// Matched files without an outcome, because the run stopped first.
    pub not_reached: u64,
    pub allowed_failures: u64,
    pub result: StepResult,
    pub schema_changes: Vec<SchemaChange>,
    pub warnings: Vec<Warning>,
    /// All but the unchanged ones, by path.
    pub files: Vec<FileReport>,
    /// This and the next are missing from the kept reports of earlier releases.
    #[serde(default)]
    pub seconds: f64,
    /// The files that took longest to read, slowest first.
    #[serde(default)]
    pub slowest_files: Vec<FileTime>,
}

/// What a step has done, beyond the outcomes of files. In JSON it is an object of the variant's fields alone.
#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum StepResult {
    Compact(Compacted),
    Cleanup(Freed),
    Check {
        datasets: u64,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        failures: Vec<FailedCheck>,
    },
    Export {
        /// The folder or file.
        to: String,
        version: u64,
    },
    Tag {
        tag: String,
        /// The version that has the tag, if that is known.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        version: Option<u64>,
    },
    /// The step reads files, or has failed before it had a result. This matches any object, so it comes last.
    Nothing {},
}

/// What became of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Added,
    Replaced,
    Removed,
    Unchanged,
    Superseded,
    Held,
    Waiting,
    Failed,
}

/// How many of a step's files have each outcome.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Counts {
    pub added: u64,
    pub replaced: u64,
    pub removed: u64,
    pub unchanged: u64,
    pub superseded: u64,
    pub waiting: u64,
    pub failed: u64,
    /// Missing from the kept reports of earlier releases.
    #[serde(default)]
    pub held: u64,
}

/// The line of one file in a report.
#[derive(Serialize, Deserialize)]
pub struct FileReport {
    pub path: Box<str>,
    /// `None` when the key's template failed.
    pub key: Option<Box<str>>,
    pub outcome: Outcome,
    /// Why a file with the same content has replaced its dataset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default)]
    pub warnings: Vec<Warning>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Box<FileError>>,
}

/// What a report tells of a [`Failure`].
#[derive(Serialize, Deserialize)]
pub struct FileError {
    pub kind: FailureKind,
    pub message: String,
    pub hint: String,
}

/// How long a worker took to read and decode a file.
#[derive(Serialize, Deserialize)]
pub struct FileTime {
    pub path: Box<str>,
    pub seconds: f64,
}

impl From<Failure> for FileError {
    fn from(failure: Failure) -> Self {
        Self { kind: failure.kind, message: failure.message, hint: failure.hint }
    }
}

impl Outcome {
    /// The word that reports use.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Counts {
    fn of(&mut self, outcome: Outcome) -> &mut u64 {
        match outcome {
            Outcome::Added => &mut self.added,
            Outcome::Replaced => &mut self.replaced,
            Outcome::Removed => &mut self.removed,
            Outcome::Unchanged => &mut self.unchanged,
            Outcome::Superseded => &mut self.superseded,
            Outcome::Held => &mut self.held,
            Outcome::Waiting => &mut self.waiting,
            Outcome::Failed => &mut self.failed,
        }
    }

    fn named(mut self) -> impl Iterator<Item = (&'static str, u64)> {
        Outcome::VARIANTS.iter().map(move |&outcome| (outcome.name(), *self.of(outcome)))
    }
}

impl FileReport {
    /// A line with nothing more to say.
    pub fn new(path: Box<str>, key: Option<Box<str>>, outcome: Outcome) -> Self {
        Self { path, key, outcome, reason: None, warnings: Vec::new(), error: None }
    }

    /// The outcome, with its reason if it has one.
    pub fn outcome_in_words(&self) -> String {
        let outcome = self.outcome.name();
        self.reason.as_ref().map_or_else(|| outcome.into(), |reason| format!("{outcome}: {reason}"))
    }

    /// The line for a dataset that has left the table.
    pub fn of_removal(path: Box<str>, key: Option<Box<str>>) -> Self {
        Self::new(path, key, Outcome::Removed)
    }
}

impl StepResult {
    fn summary(&self) -> Option<String> {
        Some(match self {
            Self::Compact(Compacted { fragments_removed, fragments_added, deleted_rows_dropped }) => format!(
                "{fragments_removed} fragments removed, {fragments_added} fragments added, \
                 {deleted_rows_dropped} deleted rows dropped"
            ),
            Self::Cleanup(Freed { versions_removed, bytes_freed }) => {
                format!("{versions_removed} versions removed, {} freed", ByteSize(*bytes_freed))
            }
            Self::Check { datasets, failures } if failures.is_empty() => format!("{datasets} datasets"),
            Self::Check { datasets, .. } => format!("{datasets} datasets, not passed"),
            Self::Export { to, version } => format!("version {version} to {to}"),
            Self::Tag { tag, version: Some(version) } => format!("tag {tag}, version {version}"),
            Self::Tag { tag, version: None } => format!("tag {tag}"),
            Self::Nothing {} => return None,
        })
    }
}

impl StepReport {
    /// The report of a step that has done nothing yet.
    pub fn new(name: &str, kind: StepKind) -> Self {
        Self {
            name: name.into(),
            kind,
            counts: Counts::default(),
            matched: 0,
            excluded: 0,
            not_reached: 0,
            allowed_failures: 0,
            result: StepResult::Nothing {},
            schema_changes: Vec::new(),
            warnings: Vec::new(),
            files: Vec::new(),
            seconds: 0.0,
            slowest_files: Vec::new(),
        }
    }

    /// Counts a file's outcome, and lists the file unless it is unchanged.
    pub fn record(&mut self, file: FileReport) {
        *self.counts.of(file.outcome) += 1;
        if file.outcome != Outcome::Unchanged {
            self.files.push(file);
        }
    }

    /// Keeps the time that a file took to read, if it is among the longest so far.
    pub fn record_time(&mut self, path: &str, time: Duration) {
        let seconds = time.as_secs_f64();
        let place = self.slowest_files.partition_point(|slower| slower.seconds >= seconds);
        if place < SLOWEST_FILES {
            self.slowest_files.insert(place, FileTime { path: path.into(), seconds });
            self.slowest_files.truncate(SLOWEST_FILES);
        }
    }

    /// Completes the report when the step has ended, well or not.
    pub fn conclude(&mut self, time: Duration) {
        self.seconds = time.as_secs_f64();
        let outcomes: u64 = self.counts.named().map(|(_, count)| count).sum();
        // A removed dataset has no listed file, so it is not among the matched ones.
        self.not_reached = self.matched + self.counts.removed - outcomes;
        self.sort_files();
    }

    /// Puts the files in the order of their paths.
    pub fn sort_files(&mut self) {
        self.files.sort_by(|left, right| left.path.cmp(&right.path));
    }

    /// Counts the added and replaced files as not reached, after the table that had them was discarded.
    pub fn forget_commits(&mut self) {
        self.files.retain(|file| !matches!(file.outcome, Outcome::Added | Outcome::Replaced));
        self.not_reached += self.counts.added + self.counts.replaced;
        self.counts.added = 0;
        self.counts.replaced = 0;
    }

    /// The conditions that are not met, if it is a `check`.
    pub fn failed_checks(&self) -> &[FailedCheck] {
        if let StepResult::Check { failures, .. } = &self.result { failures } else { &[] }
    }

    /// How many files have been replaced for each reason.
    fn reasons(&self) -> indexmap::IndexMap<&str, usize> {
        let mut counts = indexmap::IndexMap::new();
        for reason in self.files.iter().filter_map(|file| file.reason.as_deref()) {
            *counts.entry(reason).or_default() += 1;
        }
        counts
    }

    /// Whether more files have failed than `allowed_failures` excuses.
    pub fn has_too_many_failures(&self) -> bool {
        self.counts.failed > self.allowed_failures
    }

    /// The step in a few words, as in "2 added, 1 failed".
    pub fn summary(&self) -> String {
        let counts = self.counts.named().chain([("excluded", self.excluded), ("not reached", self.not_reached)]);
        let mut parts: Vec<String> =
            counts.filter(|(_, count)| *count > 0).map(|(name, count)| format!("{count} {name}")).collect();
        parts.extend(self.result.summary());
        let reasons = self.reasons();
        if let Some(replaced) = parts.iter_mut().find(|part| part.ends_with(Outcome::Replaced.name()))
            && !reasons.is_empty()
        {
            let named = reasons.iter().take(NAMED_REASONS).map(|(reason, count)| format!("{reason}: {count}"));
            let more = (reasons.len() > NAMED_REASONS).then(|| "and more".into());
            *replaced += &format!(" ({})", named.chain(more).collect::<Vec<_>>().join("; "));
        }
        match parts.is_empty() {
            true if self.kind.reads_files() => "no files".into(),
            true => "nothing to do".into(),
            false => parts.join(", "),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recipe::StepKind;

    #[test]
    fn only_the_five_slowest_files_are_kept_slowest_first() {
        let mut report = StepReport::new("ingest", StepKind::Ingest);
        for millis in [3, 9, 1, 7, 4, 8, 2, 6] {
            report.record_time(&format!("{millis}.nc"), Duration::from_millis(millis));
        }
        let paths: Vec<&str> = report.slowest_files.iter().map(|file| &*file.path).collect();
        assert_eq!(paths, ["9.nc", "8.nc", "7.nc", "6.nc", "4.nc"]);
    }

    #[test]
    fn the_results_in_kept_reports_are_read_back_as_they_were() {
        for json in [
            r#"{"fragments_removed":3,"fragments_added":1,"deleted_rows_dropped":0}"#,
            r#"{"versions_removed":2,"bytes_freed":4096}"#,
            r#"{"datasets":7}"#,
            r#"{"tag":"daily","version":4}"#,
            r#"{"tag":"daily"}"#,
            r#"{"to":"/out","version":4}"#,
            "{}",
        ] {
            let result: StepResult = serde_json::from_str(json).unwrap();
            assert_eq!(serde_json::to_string(&result).unwrap(), json);
        }
    }
}
