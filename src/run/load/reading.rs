//! Has the workers read the files of a round, and gathers those that are sound into batches.

use std::time::Duration;

use ndkeep_decode::dataset::Dataset;
use ndkeep_decode::failure::Failure;
use ndkeep_decode::warning::Warning;

use super::loading::Loading;
use super::rounds::{ChosenFile, Round};
use crate::error::Result;
use crate::recipe::Load;
use crate::report::Outcome;
use crate::run::progress::{Activity, Progress, with_progress};
use crate::table::{FitResult, Origin};
use crate::workers::{Ending, Event, Part, Pool, Subject};

/// A file that has been read whole, and waits for the end of its batch.
pub struct PendingFile {
    pub chosen: ChosenFile,
    pub warnings: Vec<Warning>,
}

/// Where the files of a round go: into the table, or into a trial.
pub trait Receiver {
    /// Takes one of a file's rows, unless it does not fit the table's types.
    fn add_row(&mut self, file: usize, dataset: Dataset, origin: Origin) -> Result<FitResult>;
    /// Takes back the rows of a file that has failed or changed.
    fn withdraw(&mut self, file: usize);
    /// Gives each file of a batch its outcome.
    fn finish_batch(&mut self, batch: Vec<PendingFile>, loading: &mut Loading) -> Result<()>;
}

/// Reads the files of a round, and hands `receiver` a batch after every `commit_every` sound ones, and at the end.
pub fn read_round(
    round: &Round,
    loading: &mut Loading,
    pool: &mut Pool,
    progress: &mut dyn Progress,
    receiver: &mut dyn Receiver,
) -> Result<()> {
    let sources: Vec<Subject> = round.iter().map(|chosen| loading.files[chosen.file].subject()).collect();
    let archive = &loading.context.sources.archive;
    let read = loading.load.read.with_tiling(loading.tiling);
    with_progress(progress, &loading.step.name, Activity::Reading, round.len(), |progress| {
        let mut reading = Reading { loading, receiver, batch: Vec::new(), warnings: Vec::new(), misfit: None };
        pool.read_files(archive, &sources, &read, |job, event| match event {
            Event::Part(part) => reading.take_part(round[job].file, part),
            Event::End { ending, time } => {
                progress.advance();
                reading.end_file(round[job], ending, time)
            }
        })?;
        reading.finish_batch()
    })
}

/// Follows the workers' events. They come file by file: first a file's parts, and then its end.
struct Reading<'a, 'b> {
    loading: &'b mut Loading<'a>,
    receiver: &'b mut dyn Receiver,
    batch: Vec<PendingFile>,
    /// What the table has said so far about the file that is arriving.
    warnings: Vec<Warning>,
    /// Why that file does not fit the table.
    misfit: Option<Failure>,
}

impl Reading<'_, '_> {
    fn take_part(&mut self, file: usize, part: Part) -> Result<()> {
        if self.misfit.is_some() {
            return Ok(());
        }
        if part.number == 0 {
            self.loading.note_fixes(file, &part.fixes);
            self.loading.units.note(&part.dataset);
        }
        self.loading.splits.note(&part.dataset);
        self.loading.grids.note(&part.dataset);
        let source = self.loading.source_details(file, part.digest, Some(part.is_complete));
        let origin = Origin { key: self.loading.key(file).into(), source, part: part.number };
        let fit = self.receiver.add_row(file, part.dataset, origin)?;
        self.misfit = accept_fit(fit, self.loading.load, &mut self.warnings).err();
        Ok(())
    }

    fn end_file(&mut self, chosen: ChosenFile, ending: Ending, time: Duration) -> Result<()> {
        let file = chosen.file;
        self.loading.report.record_time(self.loading.files[file].path(), time);
        let table_warnings = std::mem::take(&mut self.warnings);
        let ending = match ending {
            Ending::Done { digest, .. } if !self.loading.files[file].confirm_download(digest) => Ending::StillChanging,
            other => other,
        };
        match (ending, self.misfit.take()) {
            _ if self.loading.proves_too_young(file) => {
                self.receiver.withdraw(file);
                self.loading.settle(file, Outcome::Waiting, Vec::new());
            }
            (Ending::Done { digest, mut warnings, .. }, None) => {
                warnings.extend(table_warnings);
                self.loading.digests[file] = Some(digest);
                self.loading.units.accept(self.loading.files[file].path());
                self.batch.push(PendingFile { chosen, warnings });
            }
            (Ending::StillChanging, _) => {
                self.receiver.withdraw(file);
                self.loading.leave_waiting(file);
            }
            (Ending::Failed(failure), _) | (Ending::Done { .. }, Some(failure)) => {
                self.receiver.withdraw(file);
                self.loading.fail(file, failure);
                self.loading.stop_if_asked()?;
            }
        }
        if self.batch.len() >= self.loading.load.commit_every {
            self.finish_batch()?;
        }
        Ok(())
    }

    fn finish_batch(&mut self) -> Result<()> {
        if self.batch.is_empty() {
            return Ok(());
        }
        self.receiver.finish_batch(std::mem::take(&mut self.batch), self.loading)
    }
}

/// Adds the warnings of a fit to those of its file. Under `strict`, a warning fails the file instead.
pub fn accept_fit(fit: FitResult, load: &Load, warnings: &mut Vec<Warning>) -> Result<(), Failure> {
    let new = fit?;
    load.read.shaping.refuse_if_strict(&new)?;
    for warning in new {
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
    Ok(())
}
