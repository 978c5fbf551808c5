//! Reads the files that a round has chosen, and commits them in batches.
//!
//! Each file is judged again at its commit, against the version that the commit will follow. That is what keeps
//! two runs from doubling a key.

use std::sync::Arc;

use ndkeep_decode::failure::{Failure, Warning};

use super::Loading;
use super::digests::DigestCache;
use super::policy::Verdict;
use crate::error::Result;
use crate::recipe::Policy;
use crate::report::Outcome;
use crate::run::{Mode, Session, Target};
use crate::runtime::stage;
use crate::sources::Digest;
use crate::table::{Address, Entry, Ledger, Source, Table, Writer};
use crate::workers::{Ending, Event, Task};

/// A file whose rows are in the writer.
struct Pending {
    file: usize,
    warnings: Vec<Warning>,
    /// What the table had under its key when it was chosen.
    rival: Option<Digest>,
}

/// The file that is arriving, part by part.
#[derive(Default)]
struct Arrival {
    warnings: Vec<Warning>,
    failure: Option<Failure>,
}

impl Loading<'_> {
    fn source(&self, file: usize, digest: Digest, options: &Arc<str>, is_complete: Option<bool>) -> Source {
        let (candidate, corrected) = (self.candidate(file), self.load.policy == Policy::Correct);
        let (path, fingerprint) = (candidate.path.into(), candidate.fingerprint.clone());
        let root = Some(self.context.sources.roots.name.clone());
        Source {
            path,
            fingerprint,
            digest,
            rank: candidate.rank,
            corrected,
            options: options.clone(),
            root,
            is_complete,
        }
    }

    /// Adds the table's warnings about a file, unless `strict` makes them its failure.
    fn take_warnings(&self, fitted: Result<Vec<Warning>, Failure>, into: &mut Vec<Warning>) -> Result<(), Failure> {
        for warning in fitted? {
            if self.load.read.shaping.strict {
                return Err(Failure::strict(&warning));
            }
            if !into.contains(&warning) {
                into.push(warning);
            }
        }
        Ok(())
    }
}

fn stored_digest(ledger: &Ledger, key: &str) -> Option<Digest> {
    Some(ledger.entries.get(key)?.source.as_ref()?.digest)
}

impl Session<'_> {
    pub(in crate::run) fn store_files(
        &mut self,
        loading: &mut Loading,
        mut reads: &[usize],
        cache: &mut DigestCache,
    ) -> Result<()> {
        let limit = loading.first_failure.filter(|_| loading.load.stop_on_error);
        if let Some(failed) = limit {
            // Only the batches that are complete before the failed file count.
            let before = reads.partition_point(|&file| file < failed);
            reads = &reads[..before - before % loading.load.commit_every];
        }
        if reads.is_empty() {
            return Ok(());
        }
        if self.context.options.mode == Mode::Plan {
            // A later step that lists one of these keys will compare contents.
            let later = &self.context.sources.inventory.0[loading.position + 1..];
            let is_compared = |&file: &usize| {
                loading.digests[file].is_none()
                    && later.iter().any(|step| step.with_key(loading.key(file)).next().is_some())
            };
            let compared: Vec<usize> = reads.iter().copied().filter(is_compared).collect();
            self.find_digests(loading, compared.clone(), cache)?;
            let is_readable =
                |file: &&usize| compared.binary_search(file).is_err() || loading.digests[**file].is_some();
            let pending = reads
                .iter()
                .filter(is_readable)
                .map(|&file| Pending { file, warnings: Vec::new(), rival: None })
                .collect();
            pretend(loading, &mut self.target.ledger, pending);
            return Ok(());
        }
        self.progress.begin(&loading.report.name, "reading", reads.len());
        let outcome = self.read_and_commit(loading, reads);
        self.progress.end();
        outcome
    }

    fn read_and_commit(&mut self, loading: &mut Loading, reads: &[usize]) -> Result<()> {
        let (context, load, files) = (self.context, loading.load, loading.files);
        let Target { table, ledger, rehearsal, .. } = &mut self.target;
        let (is_rehearsal, options) = (rehearsal.is_some(), Arc::from(load.read.digest()));
        let mut writer = rehearsal.take().unwrap_or_else(|| Writer::new(table, context.recipe.table.options, false));
        let schema_before = writer.schema_mark();
        let rivals: Vec<Option<Digest>> = reads.iter().map(|&file| stored_digest(ledger, loading.key(file))).collect();
        let sources: Vec<_> = reads.iter().map(|&file| &files[file].file).collect();
        let task = |job: usize| {
            Ok(Task::Read { name: sources[job].name().into(), attributes: load.read.attributes(&sources[job].path)? })
        };
        let (mut pending, mut arrival) = (Vec::new(), Arrival::default());

        let outcome = self.pool.process(
            (&context.sources.archive, &sources),
            (&load.read.shaping, load.read.timeout),
            task,
            |job, event| {
                let file = reads[job];
                let ending = match event {
                    Event::Part { dataset, digest, part, is_complete } if arrival.failure.is_none() => {
                        loading.note_splits(&dataset);
                        let source = loading.source(file, digest, &options, Some(is_complete));
                        let fitted = writer.add(file, dataset, Some((loading.key(file), source, part)))?;
                        arrival.failure = loading.take_warnings(fitted, &mut arrival.warnings).err();
                        return Ok(());
                    }
                    Event::Part { .. } => return Ok(()),
                    Event::End(ending) => ending,
                };
                self.progress.advance();
                match (ending, std::mem::take(&mut arrival)) {
                    (Ending::Done { digest, mut warnings, .. }, Arrival { failure: None, warnings: more }) => {
                        warnings.extend(more);
                        loading.digests[file] = Some(digest);
                        pending.push(Pending { file, warnings, rival: rivals[job] });
                    }
                    (Ending::StillChanging, _) => {
                        writer.withdraw(file);
                        loading.wait_for_change(file);
                    }
                    (Ending::Failed(failure), _) | (_, Arrival { failure: Some(failure), .. }) => {
                        writer.withdraw(file);
                        loading.fail(file, failure);
                        loading.stop_if_asked()?;
                    }
                }
                if !pending.is_empty() && (pending.len() >= load.commit_every || job + 1 == reads.len()) {
                    if is_rehearsal {
                        pretend(loading, ledger, std::mem::take(&mut pending));
                    } else {
                        commit(loading, (table, ledger), &mut writer, std::mem::take(&mut pending))?;
                        writer = Writer::new(table, context.recipe.table.options, false);
                    }
                }
                Ok(())
            },
        );
        if is_rehearsal {
            loading.report.schema_changes.extend(writer.schema_changes(&schema_before));
            *rehearsal = Some(writer);
        }
        outcome
    }
}

/// Changes the ledger as a commit would, so that a plan's later steps see these keys.
fn pretend(loading: &mut Loading, ledger: &mut Ledger, pending: Vec<Pending>) {
    let options = loading.load.read.digest().into();
    for Pending { file, mut warnings, .. } in pending {
        let source = loading.source(file, loading.digests[file].unwrap_or(Digest([0; 32])), &options, None);
        if let Verdict::Replace(warning) = loading.judge(file, ledger) {
            warnings.extend(warning);
        }
        let old = ledger.entries.insert(loading.key(file).into(), Entry { source: Some(source), rows: Vec::new() });
        loading.finish(file, if old.is_some() { Outcome::Replaced } else { Outcome::Added }, warnings);
    }
}

fn commit(
    loading: &mut Loading,
    (table, ledger): (&mut Table, &mut Ledger),
    writer: &mut Writer,
    mut pending: Vec<Pending>,
) -> Result<()> {
    writer.finish_files()?;
    stage("batch-read");
    let note = loading.context.note(&loading.context.recipe.steps[loading.position]);
    let mut attempted = Vec::new();
    table.retrying(|table| {
        if writer.is_in(table) {
            return Ok(Some(()));
        }
        table.current.iter().try_for_each(|current| ledger.catch_up(current))?;
        pending.retain(|waiting| {
            let verdict = judge_again(loading, waiting, ledger);
            let stays = matches!(verdict, Verdict::Add | Verdict::Replace(_));
            if !stays {
                writer.withdraw(waiting.file);
                loading.settle(waiting.file, verdict);
            }
            stays
        });
        while let refits @ [_, ..] = &writer.settle(table)?[..] {
            for (file, fitted) in refits {
                let Ok(position) = pending.binary_search_by_key(file, |waiting| waiting.file) else { continue };
                if let Err(failure) = loading.take_warnings(fitted.clone(), &mut pending[position].warnings) {
                    writer.withdraw(*file);
                    loading.fail(pending.remove(position).file, failure);
                    loading.stop_if_asked()?;
                }
            }
        }
        attempted = pending.iter().map(|waiting| loading.judge(waiting.file, ledger)).collect();
        let old_entries = pending.iter().filter_map(|waiting| ledger.entries.get(loading.key(waiting.file)));
        let replaced: Vec<Address> = old_entries.clone().flat_map(|entry| entry.rows.iter().copied()).collect();
        let note =
            note.counting([("added", pending.len() - old_entries.clone().count()), ("replaced", old_entries.count())]);
        Ok(writer.commit(table, &replaced, &note)?.then_some(()))
    })?;
    for (Pending { file, mut warnings, .. }, verdict) in pending.into_iter().zip(attempted) {
        let outcome = if matches!(verdict, Verdict::Add) { Outcome::Added } else { Outcome::Replaced };
        if let Verdict::Replace(warning) = verdict {
            warnings.extend(warning);
        }
        loading.finish(file, outcome, warnings);
    }
    Ok(())
}

fn judge_again(loading: &Loading, waiting: &Pending, ledger: &Ledger) -> Verdict {
    let ours = loading.candidate(waiting.file);
    match ledger.entries.get(loading.key(waiting.file)).and_then(|entry| entry.source.as_ref()) {
        // Another run has stored a later state of this very file.
        Some(stored)
            if Some(stored.digest) != waiting.rival
                && Some(stored.digest) != ours.digest
                && *stored.path == *ours.path
                && stored.fingerprint.modified > ours.fingerprint.modified =>
        {
            Verdict::Superseded(None)
        }
        _ => loading.judge(waiting.file, ledger),
    }
}
