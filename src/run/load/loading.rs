//! What a loading step knows of each of its files. Every file gets exactly one outcome.

use std::sync::Arc;

use ndkeep_decode::failure::Failure;
use ndkeep_decode::tiles::Tiling;
use ndkeep_decode::warning::{Warning, WarningKind};

use super::grids::GridWatch;
use super::policy;
use super::policy::{Candidate, OwnFile, Verdict};
use super::splits::SplitWatch;
use crate::error::{Error, Result};
use crate::recipe::{Load, Policy, Step};
use crate::report::{FileError, FileReport, Outcome, StepReport};
use crate::run::listing::inventory::ListedFile;
use crate::run::listing::whereabouts::Whereabouts;
use crate::run::session::{Context, Session};
use crate::sources::Digest;
use crate::table::{Ledger, Snapshot, Source};

/// A loading step at work. A file is known by its position in `files`.
pub struct Loading<'a> {
    pub context: &'a Context<'a>,
    pub step: &'a Step,
    pub load: &'a Load,
    /// Sorted by path.
    pub files: &'a [ListedFile],
    /// Each file's digest, once it is known.
    pub digests: Vec<Option<Digest>>,
    pub report: StepReport,
    /// How the workers tile large variables, if the table has tiles.
    pub tiling: Option<&'a Tiling>,
    pub splits: SplitWatch<'a>,
    pub grids: GridWatch<'a>,
    outcomes: Vec<Option<Outcome>>,
    /// The failed file that comes first by path.
    first_failure: Option<usize>,
    /// The digest of the step's `read` options, which each row records.
    read_options: Arc<str>,
}

impl<'a> Loading<'a> {
    /// Starts with every listed file open.
    pub fn new(context: &'a Context<'a>, step: &'a Step, load: &'a Load, table: Option<&Snapshot>) -> Self {
        let tiling = context.recipe.table.options.tiling_for(table);
        let listed = context.sources.inventory.of(step);
        let mut report = StepReport::new(&step.name, step.kind());
        report.warnings = listed.warnings.clone();
        Self {
            context,
            step,
            load,
            files: &listed.files,
            digests: vec![None; listed.files.len()],
            report,
            tiling,
            splits: SplitWatch::new(load),
            grids: GridWatch::new(tiling),
            outcomes: vec![None; listed.files.len()],
            first_failure: None,
            read_options: load.read.digest().into(),
        }
    }

    /// Counts this shard's files, fails those that could not be listed, and lets those wait that are too young.
    ///
    /// Returns the ones that have a key, ordered by key and then from the highest rank down.
    pub fn admit_files(&mut self, ledger: &Ledger) -> Vec<usize> {
        let mut is_matched = vec![false; self.files.len()];
        let mut with_other_options = 0;
        for (file, listed) in self.files.iter().enumerate() {
            if !self.context.options.owns(listed.key().unwrap_or(listed.path())) {
                continue;
            }
            if listed.is_excluded {
                self.report.excluded += 1;
                continue;
            }
            self.report.matched += 1;
            is_matched[file] = true;
            match (&listed.file.fingerprint, &listed.identity) {
                (Err(failure), _) | (_, Err(failure)) => self.fail(file, Failure::clone(failure)),
                (Ok(fingerprint), Ok(identity)) => {
                    let stored = ledger.source_of(&identity.key).filter(|stored| *stored.path == *listed.path());
                    if stored.is_some_and(|stored| stored.options != self.read_options) {
                        with_other_options += 1;
                    }
                    match stored.filter(|stored| stored.fingerprint.matches(fingerprint)) {
                        Some(unchanged) => self.digests[file] = Some(unchanged.digest),
                        None if fingerprint.is_younger_than(self.load.min_age) => {
                            self.settle(file, Outcome::Waiting, Vec::new())
                        }
                        None => {}
                    }
                }
            }
        }
        self.report.allowed_failures = self.load.allowed_failures.of(self.report.matched);
        self.warn_if_all_wait();
        self.warn_of_other_options(with_other_options);
        self.context.sources.inventory.of(self.step).by_key().filter(|&file| is_matched[file]).collect()
    }

    fn warn_if_all_wait(&mut self) {
        if self.report.matched > 0 && self.report.counts.waiting == self.report.matched {
            let message =
                "all its files are younger than `min_age`; a fresh copy or checkout has new modification times";
            self.report.warnings.push(Warning::new(WarningKind::AllWaiting, message));
        }
    }

    fn warn_of_other_options(&mut self, count: usize) {
        if count > 0 {
            let message = format!(
                "{count} dataset(s) were read with other `read` options than the recipe has now; \
                 --rebuild reads them again"
            );
            self.report.warnings.push(Warning::new(WarningKind::OptionsChanged, message));
        }
    }

    /// The key of a file that has been admitted.
    pub fn key(&self, file: usize) -> &'a str {
        self.files[file].key().expect("a file without a key has failed by now")
    }

    /// What the policy needs to know of a file that has been admitted.
    pub fn candidate(&self, file: usize) -> Candidate<'a> {
        let listed = &self.files[file];
        let fingerprint = listed.fingerprint().expect("a file without a fingerprint has failed by now");
        Candidate { path: listed.path(), fingerprint, rank: listed.rank(), digest: self.digests[file] }
    }

    /// The source details that a file's rows get.
    pub fn source_details(&self, file: usize, digest: Digest, is_complete: Option<bool>) -> Source {
        let candidate = self.candidate(file);
        Source {
            path: candidate.path.into(),
            fingerprint: candidate.fingerprint.clone(),
            digest,
            rank: candidate.rank,
            corrected: self.load.policy == Policy::Correct,
            options: self.read_options.clone(),
            root: Some(self.context.sources.roots.name.clone()),
            is_complete,
        }
    }

    /// Asks the step's policy what to do with a file, given what the ledger has under its key.
    pub fn judge(&self, file: usize, ledger: &Ledger) -> Verdict {
        let entry = ledger.entries.get(self.key(file));
        policy::judge(self.load.policy, &self.candidate(file), entry, |stored| self.state_of_own_file(stored))
    }

    /// Finds out what has become of the file that a row was read from.
    pub fn state_of_own_file(&self, stored: &Source) -> OwnFile {
        let Context { recipe, sources, .. } = self.context;
        let is_mirrored = |path: &str| {
            recipe.loading_steps().any(|(step, load)| {
                // A step that finds no file at all is more likely looking at a missing mount.
                let has_files = !sources.inventory.of(step).files.is_empty();
                has_files && load.mirrors(path, &sources.archive)
            })
        };
        if sources.whereabouts(stored, is_mirrored) == Whereabouts::Gone {
            OwnFile::GoneFromMirror
        } else if self.load.policy == Policy::Sync && sources.whereabouts(stored, |_| true) == Whereabouts::Gone {
            OwnFile::Gone
        } else {
            OwnFile::Present
        }
    }

    /// What has become of a file, or `None` while it is open.
    pub fn outcome(&self, file: usize) -> Option<Outcome> {
        self.outcomes[file]
    }

    /// Gives a file an outcome other than a failure.
    pub fn settle(&mut self, file: usize, outcome: Outcome, warnings: Vec<Warning>) {
        self.record(file, outcome, warnings, None);
    }

    /// Gives a file the outcome of a verdict that leaves the table as it is.
    pub fn settle_by_verdict(&mut self, file: usize, verdict: Verdict) {
        match verdict {
            Verdict::Unchanged => self.settle(file, Outcome::Unchanged, Vec::new()),
            Verdict::Superseded(warning) => self.settle(file, Outcome::Superseded, Vec::from_iter(warning)),
            Verdict::Fail(failure) => self.fail(file, failure),
            Verdict::Add | Verdict::Replace(_) | Verdict::NeedsDigest => unreachable!("these need more work"),
        }
    }

    /// Gives a file the outcome `failed`.
    pub fn fail(&mut self, file: usize, failure: Failure) {
        self.first_failure = Some(self.first_failure.map_or(file, |first| first.min(file)));
        self.record(file, Outcome::Failed, Vec::new(), Some(Box::new(failure.into())));
    }

    /// Leaves a file that changed while it was read to the next run.
    pub fn leave_waiting(&mut self, file: usize) {
        let warning = Warning::new(WarningKind::StillChanging, "it changed while it was read; the next run takes it");
        self.settle(file, Outcome::Waiting, vec![warning]);
    }

    fn record(&mut self, file: usize, outcome: Outcome, warnings: Vec<Warning>, error: Option<Box<FileError>>) {
        let earlier = self.outcomes[file].replace(outcome);
        assert!(earlier.is_none(), "a file has one outcome");
        let listed = &self.files[file];
        let key = listed.key().map(Box::from);
        self.report.record(FileReport { path: listed.path().into(), key, outcome, warnings, error });
    }

    /// Under `on_error: stop`, the first failed file by path.
    pub fn stopping_file(&self) -> Option<usize> {
        self.first_failure.filter(|_| self.load.stop_on_error)
    }

    /// Fails if a file has failed, and the step has `on_error: stop`.
    pub fn stop_if_asked(&self) -> Result<()> {
        let Some(file) = self.stopping_file() else { return Ok(()) };
        Err(Error::stopped(format!("{} failed, and `on_error` is `stop`", self.files[file].path()))
            .hint("mend or exclude the file, or set `on_error: skip`"))
    }

    /// Leaves the digests to the session for the steps that follow, and gives the step's report.
    pub fn finish(mut self, session: &mut Session) -> StepReport {
        self.report.warnings.extend(self.splits.warnings(session.table.current.as_ref()));
        self.report.warnings.extend(self.grids.warnings());
        session.digests.set(self.step, self.digests);
        self.report
    }
}
