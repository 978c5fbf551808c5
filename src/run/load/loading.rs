//! What a loading step knows of each of its files. Every file gets exactly one outcome.

use std::sync::Arc;

use ndkeep_decode::failure::Failure;
use ndkeep_decode::tiles::Tiling;
use ndkeep_decode::warning::{Warning, WarningKind};

use super::grids::GridWatch;
use super::policy::{Candidate, OwnFile, Verdict};
use super::refixing::Refixing;
use super::splits::SplitWatch;
use super::units::UnitsWatch;
use super::{holds, policy};
use crate::curation::describe_change;
use crate::error::{Error, Result};
use crate::recipe::{Load, Policy, Step};
use crate::report::{FileReport, Outcome, StepReport};
use crate::run::listing::inventory::{ListedFile, NoKey};
use crate::run::listing::whereabouts::Whereabouts;
use crate::run::session::{Context, Session};
use crate::sources::Digest;
use crate::table::{Fixed, Holds, Ledger, Source};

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
    pub units: UnitsWatch,
    pub refixing: Refixing<'a>,
    /// What each file's rows record of its fixes, once it has been read.
    fixed: Vec<Option<Arc<Fixed>>>,
    pub holds_at_start: Holds,
    outcomes: Vec<Option<Outcome>>,
    /// The failed file that comes first by path.
    first_failure: Option<usize>,
    /// The digest of the step's `read` options, which each row records.
    read_options: Arc<str>,
}

impl<'a> Loading<'a> {
    /// Starts with every listed file open.
    pub fn new(session: &mut Session<'a, '_>, step: &'a Step, load: &'a Load) -> Result<Self> {
        let context = session.context;
        let refixing = Refixing::new(session, load)?;
        let tiling = context.recipe.table.options.tiling_for(session.table.current.as_ref());
        let listed = context.sources.inventory.of(step);
        let mut report = StepReport::new(&step.name, step.kind());
        report.warnings = listed.warnings.clone();
        Ok(Self {
            context,
            step,
            load,
            files: &listed.files,
            digests: listed.files.iter().map(ListedFile::digest).collect(),
            report,
            tiling,
            splits: SplitWatch::new(load),
            grids: GridWatch::new(tiling),
            units: UnitsWatch::default(),
            refixing,
            fixed: vec![None; listed.files.len()],
            holds_at_start: session.ledger.holds.clone(),
            outcomes: vec![None; listed.files.len()],
            first_failure: None,
            read_options: load.read.digest().into(),
        })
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
                (Err(failure), _) | (_, Err(NoKey::Failed(failure))) => self.fail(file, Failure::clone(failure)),
                (_, Err(NoKey::StillChanging)) => self.leave_waiting(file),
                (_, Err(NoKey::NotYet)) => self.settle(file, Outcome::Waiting, Vec::new()),
                (Ok(listed_as), Ok(identity)) => {
                    let fingerprint = listed.file.fetched().unwrap_or(listed_as);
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

    /// Whether its download has shown a file to be younger than `min_age`, which its listing could not tell.
    pub fn proves_too_young(&self, file: usize) -> bool {
        self.files[file].file.fetched().is_some_and(|fetched| fetched.is_younger_than(self.load.min_age))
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

    /// Takes note of the positions of the fixes that a file gets.
    pub fn note_fixes(&mut self, file: usize, matched: &[usize]) {
        self.fixed[file] = self.refixing.record(self.key(file), matched);
    }

    /// The source details that a file's rows get.
    pub fn source_details(&self, file: usize, digest: Digest, is_complete: Option<bool>) -> Source {
        let candidate = self.candidate(file);
        let refixed = self.refixing.stale.get(self.key(file)).filter(|stale| stale.source.digest == digest);
        Source {
            path: candidate.path.into(),
            fingerprint: candidate.fingerprint.clone(),
            digest,
            rank: candidate.rank,
            corrected: refixed.map_or(self.load.policy == Policy::Correct, |stale| stale.source.corrected),
            options: self.read_options.clone(),
            root: Some(self.context.sources.roots.name.clone()),
            is_complete,
            fixed: self.fixed[file].clone(),
        }
    }

    /// Says what to do with a file, given what the ledger has under its key.
    pub fn judge(&self, file: usize, ledger: &Ledger) -> Verdict {
        let (key, candidate) = (self.key(file), self.candidate(file));
        let hold = ledger.hold_on(key);
        if let Some(verdict) = hold.and_then(|hold| holds::judge(hold, &candidate)) {
            return verdict;
        }
        let own_file = |stored: &Source| self.state_of_own_file(key, stored);
        match (policy::judge(self.load.policy, &candidate, ledger.entries.get(key), own_file), ledger.source_of(key)) {
            (Verdict::Unchanged, Some(stored)) if hold.is_none() && self.brings_fixes(file, stored) => {
                Verdict::Refix(None)
            }
            (verdict, _) => verdict,
        }
    }

    /// Whether a file that has a stale dataset's content is to be read for it. A copy is, if its own file is gone.
    fn brings_fixes(&self, file: usize, stored: &Source) -> bool {
        let (key, candidate) = (self.key(file), self.candidate(file));
        let is_gone = || self.context.sources.whereabouts(key, stored, |_| true) != Whereabouts::ThereOrUnwatched;
        self.refixing.stale(key, stored).is_some_and(|stale| !stale.due.is_only_reworded)
            && (*stored.path == *candidate.path || stored.rank == candidate.rank && is_gone())
    }

    /// As `judge`, for a file whose fixes are known. Another run may have stored it meanwhile, with other fixes.
    pub fn judge_with_fixes(&self, file: usize, ledger: &Ledger) -> Verdict {
        let key = self.key(file);
        let verdict = self.judge(file, ledger);
        let Some(stored) = ledger.source_of(key) else { return verdict };
        let ours = self.fixed[file].as_ref().map_or(&[][..], |fixed| &fixed.applied);
        let is_own_file = *stored.path == *self.files[file].path() && ledger.hold_on(key).is_none();
        match (verdict, describe_change(stored.applied_fixes(), ours)) {
            (Verdict::Refix(_), _) if stored.fixed == self.fixed[file] => Verdict::Unchanged,
            (Verdict::Refix(_), reason) => Verdict::Refix(reason),
            (Verdict::Unchanged, reason @ Some(_)) if is_own_file => Verdict::Refix(reason),
            (verdict, _) => verdict,
        }
    }

    /// Finds out what has become of the file that a key's row was read from.
    pub fn state_of_own_file(&self, key: &str, stored: &Source) -> OwnFile {
        let Context { recipe, sources, .. } = self.context;
        let is_mirrored = |path: &str| {
            recipe.loading_steps().any(|(step, load)| {
                // A step that finds no file at all is more likely looking at a missing mount.
                let has_files = !sources.inventory.of(step).files.is_empty();
                has_files && load.mirrors(path, &sources.archive)
            })
        };
        if sources.whereabouts(key, stored, is_mirrored) == Whereabouts::Gone {
            OwnFile::GoneFromMirror
        } else if self.load.policy == Policy::Sync && sources.whereabouts(key, stored, |_| true) == Whereabouts::Gone {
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
        self.record(file, FileReport { warnings, ..self.line(file, outcome) });
    }

    /// Gives a file whose rows have been written the outcome of its verdict.
    pub fn settle_written(&mut self, file: usize, verdict: Verdict, mut warnings: Vec<Warning>) {
        match verdict {
            Verdict::Add => self.settle(file, Outcome::Added, warnings),
            Verdict::Replace(warning) => {
                warnings.extend(warning);
                self.settle(file, Outcome::Replaced, warnings);
            }
            // Its rows only note that it does not meet a new condition.
            Verdict::Refix(None) => self.settle(file, Outcome::Unchanged, Vec::new()),
            Verdict::Refix(reason) => {
                self.record(file, FileReport { reason, warnings, ..self.line(file, Outcome::Replaced) })
            }
            other => self.settle_by_verdict(file, other),
        }
    }

    /// Gives a file the outcome of a verdict that leaves the table as it is.
    pub fn settle_by_verdict(&mut self, file: usize, verdict: Verdict) {
        match verdict {
            Verdict::Unchanged => self.settle(file, Outcome::Unchanged, Vec::new()),
            Verdict::Superseded(warning) => self.settle(file, Outcome::Superseded, Vec::from_iter(warning)),
            Verdict::Held => self.settle(file, Outcome::Held, Vec::new()),
            Verdict::Fail(failure) => self.fail(file, failure),
            Verdict::Add | Verdict::Replace(_) | Verdict::Refix(_) | Verdict::NeedsDigest => {
                unreachable!("these need more work")
            }
        }
    }

    /// Gives a file the outcome `failed`.
    pub fn fail(&mut self, file: usize, failure: Failure) {
        self.first_failure = Some(self.first_failure.map_or(file, |first| first.min(file)));
        self.record(file, FileReport { error: Some(Box::new(failure.into())), ..self.line(file, Outcome::Failed) });
    }

    /// Leaves a file that changed while it was read to the next run.
    pub fn leave_waiting(&mut self, file: usize) {
        let warning = Warning::new(WarningKind::StillChanging, "it changed while it was read; the next run takes it");
        self.settle(file, Outcome::Waiting, vec![warning]);
    }

    fn line(&self, file: usize, outcome: Outcome) -> FileReport {
        let listed = &self.files[file];
        FileReport::new(listed.path().into(), listed.key().map(Box::from), outcome)
    }

    fn record(&mut self, file: usize, line: FileReport) {
        let earlier = self.outcomes[file].replace(line.outcome);
        assert!(earlier.is_none(), "a file has one outcome");
        self.report.record(line);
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
    pub fn finish(&mut self, session: &mut Session) -> StepReport {
        self.report.warnings.extend(self.splits.warnings(session.table.current.as_ref()));
        self.report.warnings.extend(self.grids.warnings());
        session.digests.set(self.step, std::mem::take(&mut self.digests));
        std::mem::replace(&mut self.report, StepReport::new(&self.step.name, self.step.kind()))
    }
}
