//! An export of a file for each dataset.

use std::time::{Duration, Instant};

use ndkeep_decode::failure::Failure;
use ndkeep_decode::warning::{Warning, WarningKind};
use ndkeep_encode::Extent;
use rustc_hash::FxHashSet;

use super::folder::{self, Finished, Folder, Replacing, foreign_file};
use super::guard::Guard;
use super::judging::{Judge, Verdict};
use super::manifest::{Entry, Manifest};
use super::writing::{Writing, Written};
use super::{Format, Permission, Target, paths};
use crate::error::{Error, Result};
use crate::report::{FileReport, Outcome, StepReport, StepResult};
use crate::run::{Activity, Progress, with_progress};
use crate::runtime::{check_interrupt, stage};
use crate::table::{Choice, Query, Snapshot, StoredFile};

/// Drafts are synced and moved together, when they are this many or this large.
const BATCH_FILES: usize = 256;
const BATCH_BYTES: usize = 256 << 20;
/// About the most work that a kill costs.
const CHECKPOINT: Duration = Duration::from_secs(10);

/// The datasets that a query has chosen, and where they go.
pub struct Datasets {
    choice: Choice,
    extent: Extent,
    format: Format,
    target: Target,
}

/// A dataset that is to be written.
struct Due<'a> {
    file: &'a StoredFile,
    path: String,
    owner: String,
    origin: String,
    replacing: Replacing,
    warnings: Vec<Warning>,
}

impl Due<'_> {
    /// Without a stamp, it is a claim.
    fn entry(&self, stamp: Option<String>) -> Entry {
        Entry { owner: self.owner.clone(), origin: stamp.as_ref().map(|_| self.origin.clone()), stamp }
    }

    fn report(&self, outcome: Result<Outcome, Failure>) -> FileReport {
        line(self.file, &self.path, outcome, self.warnings.clone())
    }
}

fn line(file: &StoredFile, path: &str, outcome: Result<Outcome, Failure>, warnings: Vec<Warning>) -> FileReport {
    let (outcome, error) =
        outcome.map_or_else(|failure| (Outcome::Failed, Some(Box::new(failure.into()))), |outcome| (outcome, None));
    FileReport { warnings, error, ..FileReport::new(path.into(), file.key.clone(), outcome) }
}

impl Datasets {
    /// Checks the query and chooses the datasets. It does not look at the target yet.
    pub fn choose(snapshot: &Snapshot, query: &Query, format: Format, target: Target) -> Result<Self> {
        let extent = if query.project.is_some() { Extent::Projected } else { Extent::Whole };
        Ok(Self { choice: Choice::new(snapshot, query)?, extent, format, target })
    }

    fn snapshot(&self) -> &Snapshot {
        self.choice.scan.snapshot()
    }

    /// Reports what [`Self::write`] would do, if no dataset turned out to be unfit.
    pub fn preview(&self, permission: Permission, report: &mut StepReport) -> Result<()> {
        let guard = Guard::new(self.snapshot(), &self.choice.files, permission);
        let folder = self.open(&guard, report)?;
        let judge = Judge { folder: &*folder, guard: &guard, force: permission.force };
        for due in self.judge(&judge, &mut Manifest::read(&*folder)?, report)? {
            report.record(due.report(match due.replacing {
                Replacing::Nothing => Ok(Outcome::Added),
                Replacing::OnlyItsEqual => Err(foreign_file()),
                Replacing::Anything => Ok(Outcome::Replaced),
            }));
        }
        Ok(())
    }

    /// Writes the files that the folder lacks, or has from other rows. The report is filled as far as it gets.
    pub fn write(&self, permission: Permission, progress: &mut dyn Progress, report: &mut StepReport) -> Result<()> {
        let guard = Guard::new(self.snapshot(), &self.choice.files, permission);
        let mut folder = self.open(&guard, report)?;
        folder.begin_writing()?;
        let folder = &*folder;
        let before = Manifest::read(folder)?;
        let snapshot = self.snapshot();
        let mut manifest =
            Manifest { table: snapshot.store().uri.clone(), version: snapshot.version(), ..before.clone() };
        let mut due = self.judge(&Judge { folder, guard: &guard, force: permission.force }, &mut manifest, report)?;
        let mut outcome = Ok(());
        if !due.is_empty() {
            for claimed in due.iter().filter(|due| due.replacing != Replacing::OnlyItsEqual) {
                manifest.files.insert(claimed.path.clone(), claimed.entry(None));
            }
            manifest.complete = false;
            manifest.write(folder)?;
            stage("export-claimed");
            let name = report.name.clone();
            outcome = with_progress(progress, &name, Activity::Writing, due.len(), |progress| {
                self.write_due(&mut due, folder, &mut manifest, progress, report)
            });
        }
        // What has not been written is as it was before.
        let is_reached = |entry: &Entry| entry.stamp.is_some();
        for due in due.iter().filter(|due| due.replacing != Replacing::OnlyItsEqual) {
            if !manifest.files.get(&due.path).is_some_and(is_reached) {
                match before.files.get(&due.path) {
                    Some(old) if folder.stamp(&due.path).is_ok_and(|now| now.is_some()) => {
                        manifest.files.insert(due.path.clone(), old.clone())
                    }
                    _ => manifest.files.remove(&due.path),
                };
            }
        }
        manifest.complete = outcome.is_ok() && report.counts.failed == 0;
        let has_news = manifest != before && !(manifest.files.is_empty() && report.counts.failed > 0);
        let saved = if has_news || !due.is_empty() { manifest.write(folder) } else { Ok(()) };
        outcome.and(saved)
    }

    fn open(&self, guard: &Guard, report: &mut StepReport) -> Result<Box<dyn Folder>> {
        let to = self.target.location.clone();
        report.result = StepResult::Export { to, version: self.snapshot().version() };
        report.matched = self.choice.chosen.len() as u64;
        report.warnings.extend(self.choice.scan.warnings.iter().cloned());
        let folder = folder::open(&self.target, None)?;
        if folder.resolve("").is_ok_and(|location| guard.is_in_table(&location)) {
            return Err(
                Error::usage(format!("{} is inside the table", self.target.location)).hint("choose another folder")
            );
        }
        Ok(folder)
    }

    /// Reports the datasets that need no writing, and gives the others.
    fn judge(&self, judge: &Judge, manifest: &mut Manifest, report: &mut StepReport) -> Result<Vec<Due<'_>>> {
        let Choice { files, chosen, .. } = &self.choice;
        let paths = paths::of(files, chosen, self.format);
        let current: FxHashSet<&str> = paths.iter().map(|each| each.path.as_str()).collect();
        manifest.files.retain(|path, _| {
            current.contains(path.as_str()) || judge.folder.stamp(path).is_ok_and(|now| now.is_some())
        });
        let owner = judge.guard.owner();
        let is_left = |(path, entry): &(&String, &Entry)| entry.owner == owner && !current.contains(path.as_str());
        let mut others = manifest.files.iter().filter(is_left).map(|(path, _)| path);
        if let Some(first) = others.next() {
            let count = 1 + others.count();
            let message = format!("{count} file(s) of earlier exports are not chosen now, and stay, such as {first}");
            report.warnings.push(Warning::new(WarningKind::NotChosen, message));
        }

        let mut due = Vec::new();
        for (file, paths::Path { path, failure, warning }) in chosen.iter().map(|&at| &files[at]).zip(paths) {
            check_interrupt()?;
            let origin = self.origin_of(file);
            // A table that has moved knows its files by what they were made from.
            if let Some(same) = manifest.files.get_mut(&path).filter(|entry| entry.origin.as_ref() == Some(&origin)) {
                same.owner.clone_from(&owner);
            }
            let known = manifest.files.get(&path).filter(|entry| entry.owner == owner);
            match failure.map_or_else(|| judge.judge(&path, &origin, known), Err) {
                Ok(Verdict::Write(replacing)) => {
                    due.push(Due {
                        file,
                        path,
                        owner: owner.clone(),
                        origin,
                        replacing,
                        warnings: Vec::from_iter(warning),
                    });
                }
                settled => report.record(line(file, &path, settled.map(|_| Outcome::Unchanged), Vec::new())),
            }
        }
        Ok(due)
    }

    /// A digest of all that a dataset's file is made from. Compacting the table does not change it, unless the rows
    /// have no source details.
    fn origin_of(&self, file: &StoredFile) -> String {
        let content = match &file.source {
            Some(source) => {
                let fixes: String = source.applied_fixes().iter().map(|fix| format!(" {} {fix}", fix.action)).collect();
                format!("{} {} {:?}{fixes}", String::from(source.digest), source.options, file.structure)
            }
            None => file.rows.iter().map(|row| self.snapshot().place_of(row.address)).collect(),
        };
        let variables = (self.extent == Extent::Projected).then_some(&self.choice.scan.variables);
        blake3::hash(format!("{content} {} {variables:?}", file.rows.len()).as_bytes()).to_hex()[..32].into()
    }

    fn write_due(
        &self,
        due: &mut [Due],
        folder: &dyn Folder,
        manifest: &mut Manifest,
        progress: &mut dyn Progress,
        report: &mut StepReport,
    ) -> Result<()> {
        let writing =
            Writing { scan: &self.choice.scan, format: self.format, extent: self.extent, drafts: folder.drafts()? };
        let files: Vec<&StoredFile> = due.iter().map(|due| due.file).collect();
        let mut batch = Batch::default();
        let (mut last_batch, mut last_checkpoint) = (Instant::now(), Instant::now());
        let outcome = writing.write(&files, |position, Written { draft, bytes, time }| {
            report.record_time(&due[position].path, time);
            match draft {
                Ok((draft, warnings)) => {
                    due[position].warnings.extend(warnings);
                    batch.drafts.push((position, draft));
                    batch.bytes += bytes;
                }
                Err(failure) => report.record(due[position].report(Err(failure))),
            }
            progress.advance();
            if batch.drafts.len() >= BATCH_FILES || batch.bytes >= BATCH_BYTES || last_batch.elapsed() >= CHECKPOINT {
                std::mem::take(&mut batch).publish(due, folder, manifest, report)?;
                last_batch = Instant::now();
                if last_checkpoint.elapsed() >= CHECKPOINT {
                    manifest.write(folder)?;
                    last_checkpoint = Instant::now();
                }
            }
            Ok(())
        });
        // An interrupted export keeps the files that it has finished.
        outcome.and(batch.publish(due, folder, manifest, report))
    }
}

/// Finished drafts, each with the position of its dataset among those that are due.
#[derive(Default)]
struct Batch {
    drafts: Vec<(usize, std::path::PathBuf)>,
    bytes: usize,
}

impl Batch {
    fn publish(self, due: &[Due], folder: &dyn Folder, manifest: &mut Manifest, report: &mut StepReport) -> Result<()> {
        let (due, drafts): (Vec<&Due>, Vec<_>) = self.drafts.into_iter().map(|(at, draft)| (&due[at], draft)).unzip();
        let pairs = due.iter().zip(drafts);
        let finished: Vec<Finished> =
            pairs.map(|(due, draft)| Finished { draft, path: &due.path, replacing: due.replacing }).collect();
        for (due, published) in due.iter().zip(folder.publish(&finished)?) {
            if let Ok((_, stamp)) = &published {
                manifest.files.insert(due.path.clone(), due.entry(Some(stamp.clone())));
            }
            report.record(due.report(published.map(|(outcome, _)| outcome)));
        }
        Ok(())
    }
}
