//! `ingest`, `correct` and `sync`: decides for each key which file to read, if any.
//!
//! It works in rounds. A round takes each key's highest rank that is still open, so that a lower one gets its
//! turn only after the higher ones have failed.

pub mod batch;
pub mod digests;
pub mod policy;
pub mod removal;
pub mod splits;

use digests::DigestCache;
use ndkeep_decode::failure::{Failure, FailureKind, Warning};
use policy::{Candidate, OwnFile, Verdict};

use crate::error::{Error, Result};
use crate::recipe::{Load, Policy};
use crate::report::{FileReport, Outcome, StepReport};
use crate::run::listing::inventory::{Listed, StepFiles};
use crate::run::listing::whereabouts::Whereabouts;
use crate::run::{Context, Mode, Session};
use crate::sources::Digest;
use crate::table::{Ledger, Source};
use crate::workers::{Ending, Event, Task};

const NAMED_RIVALS: usize = 10;

/// One step at work.
pub(in crate::run) struct Loading<'a> {
    pub context: &'a Context<'a>,
    pub position: usize,
    pub load: &'a Load,
    pub files: &'a [Listed],
    pub digests: Vec<Option<Digest>>,
    outcomes: Vec<Option<Outcome>>,
    pub report: &'a mut StepReport,
    /// The failed file with the least position.
    pub first_failure: Option<usize>,
    /// The dimensions of `read.split` that no file has had so far. `None` until a file has been read.
    pub unused_splits: Option<Vec<&'a str>>,
}

enum Decision {
    Settled,
    Read(usize),
    NeedsDigests(Vec<usize>),
}

impl Session<'_> {
    pub(in crate::run) fn load(&mut self, position: usize, load: &Load, report: &mut StepReport) -> Result<()> {
        let context = self.context;
        let listed = &context.sources.inventory.0[position];
        self.target.catch_up()?;
        if context.recipe.steps.iter().any(|step| step.load().is_some_and(|load| load.policy == Policy::Sync)) {
            context.sources.learn_moves(&self.target.ledger, &self.digests);
        }
        let covered = if load.policy == Policy::Sync { self.count_covered(load) } else { 0 };
        let before = self.target.table.current.clone();
        let (digests, outcomes) = (vec![None; listed.files.len()], vec![None; listed.files.len()]);
        let mut loading = Loading {
            context,
            position,
            load,
            files: &listed.files,
            digests,
            outcomes,
            report,
            first_failure: None,
            unused_splits: None,
        };
        let open = loading.admit(listed, &self.target.ledger);
        let step = &context.recipe.steps[position];
        let mut cache = DigestCache::new(&format!(
            "{}\0{}\0{position}\0{:?}",
            context.recipe.name, step.name, context.options.shard
        ));
        let outcome = self.rounds(&mut loading, open, &mut cache);
        if context.options.mode == Mode::Run && self.target.table.current.is_some() {
            cache.save(&self.target.table.store);
        }
        loading.warn_of_unused_splits(self.target.table.current.as_ref());
        self.digests[position] = loading.digests;
        report.not_reached = report.matched - report.counts.named().map(|(_, count)| count).sum::<u64>();
        if let Some((before, after)) =
            before.zip(self.target.table.current.as_ref()).filter(|_| context.options.mode == Mode::Run)
        {
            report.schema_changes = after.schema_changes_since(&before);
        }
        let outcome = outcome.and_then(|()| {
            if load.policy == Policy::Sync { self.remove_gone(position, load, covered, report) } else { Ok(()) }
        });
        report.files.sort_by(|left, right| left.path.cmp(&right.path));
        outcome
    }

    fn rounds(&mut self, loading: &mut Loading, mut open: Vec<u32>, cache: &mut DigestCache) -> Result<()> {
        let files = loading.files;
        let same_key = |left: &u32, right: &u32| files[*left as usize].key() == files[*right as usize].key();
        while !open.is_empty() {
            let (mut reads, mut needed) = (Vec::new(), Vec::new());
            for group in open.chunk_by(same_key) {
                match loading.decide(group, &self.target.ledger) {
                    Decision::Settled => {}
                    Decision::Read(file) => reads.push(file),
                    Decision::NeedsDigests(files) => needed.extend(files),
                }
            }
            if needed.is_empty() {
                reads.sort_unstable();
                self.store_files(loading, &reads, cache)?;
                loading.stop_if_asked()?;
            } else {
                // The reads wait for the next round, so that all are written in the order of their paths.
                self.find_digests(loading, needed, cache)?;
            }
            let is_open = |group: &&[u32]| group.iter().any(|&file| loading.outcomes[file as usize].is_none());
            open = open.chunk_by(same_key).filter(is_open).flatten().copied().collect();
        }
        loading.stop_if_asked()
    }

    /// Each of these files gets a digest or an outcome.
    pub(in crate::run) fn find_digests(
        &mut self,
        loading: &mut Loading,
        mut needed: Vec<usize>,
        cache: &mut DigestCache,
    ) -> Result<()> {
        let (context, files) = (self.context, loading.files);
        needed.sort_unstable();
        needed.retain(|&file| {
            loading.digests[file] =
                cache.get(&self.target.table.store, &files[file].file.path, loading.candidate(file).fingerprint);
            loading.digests[file].is_none()
        });
        let sources: Vec<_> = needed.iter().map(|&file| &files[file].file).collect();
        self.progress.begin(&loading.report.name, "comparing", needed.len());
        let settings = (&loading.load.read.shaping, loading.load.read.timeout);
        let outcome = self.pool.process(
            (&context.sources.archive, &sources),
            settings,
            |_| Ok(Task::Digest),
            |job, event| {
                let file = needed[job];
                match event {
                    Event::End(Ending::Done { digest, .. }) => {
                        cache.insert(&sources[job].path, loading.candidate(file).fingerprint, digest);
                        loading.digests[file] = Some(digest);
                    }
                    Event::End(Ending::Failed(failure)) => loading.fail(file, failure),
                    Event::End(Ending::StillChanging) => loading.wait_for_change(file),
                    Event::Part { .. } => {}
                }
                self.progress.advance();
                Ok(())
            },
        );
        self.progress.end();
        outcome
    }
}

impl<'a> Loading<'a> {
    /// Settles the files that need no comparing. Returns this run's files that have a key, by key and rank.
    fn admit(&mut self, listed: &StepFiles, ledger: &Ledger) -> Vec<u32> {
        let options = self.context.options;
        let (read_options, mut outdated, mut is_ours) = (self.load.read.digest(), 0, vec![false; self.files.len()]);
        self.report.warnings.clone_from(&listed.warnings);
        for (position, file) in
            self.files.iter().enumerate().filter(|(_, file)| options.owns(file.key().unwrap_or(&file.file.path)))
        {
            *(if file.is_excluded { &mut self.report.excluded } else { &mut self.report.matched }) += 1;
            is_ours[position] = !file.is_excluded;
            match (&file.identity, &file.file.fingerprint) {
                _ if file.is_excluded => {}
                (_, Err(failure)) | (Err(failure), _) => self.fail(position, (**failure).clone()),
                (Ok((key, _)), Ok(fingerprint)) => {
                    let stored = ledger
                        .entries
                        .get(key)
                        .and_then(|entry| entry.source.as_ref())
                        .filter(|stored| stored.path == file.file.path);
                    outdated += usize::from(stored.is_some_and(|stored| *stored.options != *read_options));
                    self.digests[position] = stored
                        .filter(|stored| policy::vouches(stored, &file.file.path, fingerprint))
                        .map(|stored| stored.digest);
                    if fingerprint.is_younger_than(self.load.min_age) && self.digests[position].is_none() {
                        self.finish(position, Outcome::Waiting, Vec::new());
                    }
                }
            }
        }
        self.report.allowed_failures = self.load.allowed_failures.of(self.report.matched);
        if self.report.matched > 0 && self.report.counts.waiting == self.report.matched {
            let message =
                "all its files are younger than `min_age`; a fresh copy or checkout has new modification times";
            self.report.warnings.push(Warning::new("all_waiting", message));
        }
        if outdated > 0 {
            let message = format!(
                "{outdated} dataset(s) were read with other `read` options than the recipe has now; --rebuild reads them again"
            );
            self.report.warnings.push(Warning::new("options_changed", message));
        }
        listed.by_key.iter().copied().filter(|&position| is_ours[position as usize]).collect()
    }

    /// `group` is the files of one key, from the highest rank down.
    fn decide(&mut self, group: &[u32], ledger: &Ledger) -> Decision {
        let (files, group) = (self.files, group.iter().map(|&file| file as usize));
        let Some(top) = group.clone().find(|&file| self.outcomes[file].is_none()) else { return Decision::Settled };
        let (key, rank) = (files[top].key().expect("grouped by key"), files[top].rank());
        let entry = ledger.entries.get(key);
        let is_decided = group.clone().any(|file| match self.outcomes[file] {
            Some(Outcome::Failed | Outcome::Waiting) => entry.is_some() && files[file].rank() > rank,
            outcome => outcome.is_some(),
        });
        let open: Vec<usize> = group.filter(|&file| self.outcomes[file].is_none()).collect();
        if is_decided || self.is_claimed_later(key, rank) {
            open.iter().for_each(|&file| self.finish(file, Outcome::Superseded, Vec::new()));
            return Decision::Settled;
        }
        let tied = &open[..open.partition_point(|&file| files[file].rank() == rank)];
        let stored = entry.and_then(|entry| entry.source.as_ref());
        let is_outranked =
            stored.is_some_and(|stored| stored.rank > rank && self.own_file(stored) != OwnFile::Withdrawn);
        if tied.len() > 1
            && !is_outranked
            && let Some(decision) = self.break_tie(tied)
        {
            return decision;
        }
        let taken = tied
            .iter()
            .copied()
            .find(|&file| stored.is_some_and(|stored| stored.path == files[file].file.path))
            .unwrap_or(top);
        match self.judge(taken, ledger) {
            Verdict::Add | Verdict::Replace(_) => Decision::Read(taken),
            Verdict::NeedsDigest => Decision::NeedsDigests(vec![taken]),
            verdict => {
                self.settle(taken, verdict);
                Decision::Settled
            }
        }
    }

    /// `None` when the files have the same content.
    fn break_tie(&mut self, tied: &[usize]) -> Option<Decision> {
        if tied.iter().all(|&file| self.candidate(file).fingerprint.size == self.candidate(tied[0]).fingerprint.size) {
            let unknown: Vec<usize> = tied.iter().copied().filter(|&file| self.digests[file].is_none()).collect();
            if !unknown.is_empty() {
                return Some(Decision::NeedsDigests(unknown));
            }
            if tied.iter().all(|&file| self.digests[file] == self.digests[tied[0]]) {
                return None;
            }
        }
        for &file in tied {
            let rivals: Vec<&str> = tied
                .iter()
                .filter(|&&other| other != file)
                .take(NAMED_RIVALS)
                .map(|&other| &*self.files[other].file.path)
                .collect();
            let more = if tied.len() - 1 > rivals.len() {
                format!(" and {} more", tied.len() - 1 - rivals.len())
            } else {
                String::new()
            };
            let message =
                format!("it has the same key and rank as {}{more}, and their content differs", rivals.join(", "));
            self.fail(file, Failure::new(FailureKind::DuplicateKey, message));
        }
        Some(Decision::Settled)
    }

    /// Of the steps that replace at equal rank, only the last may, or each run would undo the one before.
    fn is_claimed_later(&self, key: &str, rank: i64) -> bool {
        let later = self.context.recipe.steps.iter().zip(&self.context.sources.inventory.0).skip(self.position + 1);
        let mut rivals = later.filter(|(step, _)| step.load().is_some_and(|load| load.policy == self.load.policy));
        self.load.policy != Policy::Ingest
            && rivals.any(|(_, files)| files.with_key(key).any(|file| !file.is_excluded && file.rank() == rank))
    }

    fn own_file(&self, stored: &Source) -> OwnFile {
        let Context { recipe, sources, .. } = self.context;
        let is_mirrored = |path: &str| {
            // A step that finds no file at all is more likely looking at a missing mount.
            let with_files =
                recipe.steps.iter().zip(&sources.inventory.0).filter(|(_, listed)| !listed.files.is_empty());
            let mut loads = with_files.filter_map(|(step, _)| step.load());
            loads.any(|load| load.mirrors(path, &sources.archive))
        };
        if sources.whereabouts(stored, is_mirrored) == Whereabouts::Gone {
            OwnFile::Withdrawn
        } else if self.load.policy == Policy::Sync && sources.whereabouts(stored, |_| true) == Whereabouts::Gone {
            OwnFile::Gone
        } else {
            OwnFile::Present
        }
    }

    pub fn candidate(&self, file: usize) -> Candidate<'a> {
        let listed = &self.files[file];
        let fingerprint = listed.file.fingerprint.as_ref().expect("others have failed by now");
        Candidate { path: &listed.file.path, fingerprint, rank: listed.rank(), digest: self.digests[file] }
    }

    pub fn key(&self, file: usize) -> &'a str {
        self.files[file].key().expect("others have failed by now")
    }

    pub fn judge(&self, file: usize, ledger: &Ledger) -> Verdict {
        policy::judge(self.load.policy, &self.candidate(file), ledger.entries.get(self.key(file)), |stored| {
            self.own_file(stored)
        })
    }

    /// Records a verdict that changes no row.
    pub fn settle(&mut self, file: usize, verdict: Verdict) {
        match verdict {
            Verdict::Unchanged => self.finish(file, Outcome::Unchanged, Vec::new()),
            Verdict::Superseded(warning) => self.finish(file, Outcome::Superseded, warning.into_iter().collect()),
            Verdict::Fail(failure) => self.fail(file, failure),
            Verdict::Add | Verdict::Replace(_) | Verdict::NeedsDigest => unreachable!("these need more work"),
        }
    }

    pub fn finish(&mut self, file: usize, outcome: Outcome, warnings: Vec<Warning>) {
        self.record(file, outcome, warnings, None);
    }

    pub fn fail(&mut self, file: usize, failure: Failure) {
        self.first_failure = Some(self.first_failure.map_or(file, |first| first.min(file)));
        self.record(file, Outcome::Failed, Vec::new(), Some(failure.into()));
    }

    pub fn wait_for_change(&mut self, file: usize) {
        self.finish(
            file,
            Outcome::Waiting,
            vec![Warning::new("still_changing", "it changed while it was read; the next run takes it")],
        );
    }

    fn record(&mut self, file: usize, outcome: Outcome, warnings: Vec<Warning>, error: Option<Box<Failure>>) {
        assert!(self.outcomes[file].replace(outcome).is_none(), "a file has one outcome");
        let listed = &self.files[file];
        self.report.record(FileReport {
            path: listed.file.path.clone(),
            key: listed.key().map(Box::from),
            outcome,
            warnings,
            error,
        });
    }

    pub fn stop_if_asked(&self) -> Result<()> {
        let Some(file) = self.first_failure.filter(|_| self.load.stop_on_error) else { return Ok(()) };
        Err(Error::stopped(format!("{} failed, and `on_error` is `stop`", self.files[file].file.path))
            .hint("mend or exclude the file, or set `on_error: skip`"))
    }
}
