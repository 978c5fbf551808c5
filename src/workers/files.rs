//! Gives listed files to the pool, and fetches those that are remote ahead of it.

use ndkeep_decode::failure::{Failure, FailureKind};

use super::pool::{Event, Pool};
use super::protocol::{Ending, Job, Reading, Task};
use crate::error::Result;
use crate::recipe::Read;
use crate::sources::{Afterwards, Archive, Downloads, SourceFile, Unavailable};

/// A file to read, with what its name and a look into it have told.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub file: &'a SourceFile,
    pub key: &'a str,
    pub rank: i64,
    /// Its answer to the `question` of the `read` options.
    pub content: &'a [serde_json::Value],
}

impl<'a> Subject<'a> {
    /// For `read` options without templates.
    pub fn plain(file: &'a SourceFile) -> Self {
        Self { file, key: file.name(), rank: 0, content: &[] }
    }
}

impl Pool {
    /// Reads and decodes files. `consume` gets each one's position in `subjects` and its events, in that order.
    pub fn read_files(
        &mut self,
        archive: &Archive,
        subjects: &[Subject],
        read: &Read,
        consume: impl FnMut(usize, Event) -> Result<()>,
    ) -> Result<()> {
        let task = |position: usize| {
            let Subject { file, key, rank, content } = subjects[position];
            let attributes = read.attributes(&file.path, content)?;
            Ok(Task::Read(Reading { path: file.path.clone(), key: key.into(), rank, attributes }))
        };
        let files: Vec<&SourceFile> = subjects.iter().map(|subject| subject.file).collect();
        self.process(archive, &files, read, Afterwards::Remove, task, consume)
    }

    /// Takes the digests of files without decoding them. `consume` gets each file's position in `files`, in order.
    pub fn digest_files(
        &mut self,
        archive: &Archive,
        files: &[&SourceFile],
        read: &Read,
        consume: impl FnMut(usize, Ending),
    ) -> Result<()> {
        self.process(archive, files, read, Afterwards::KeepIfRoom, |_| Ok(Task::Digest), only_endings(consume))
    }

    /// The same, and it asks each file the `question` of the `read` options.
    pub fn look_into_files(
        &mut self,
        archive: &Archive,
        files: &[&SourceFile],
        read: &Read,
        consume: impl FnMut(usize, Ending),
    ) -> Result<()> {
        self.process(
            archive,
            files,
            read,
            Afterwards::KeepIfRoom,
            |_| Ok(Task::Look(read.question.clone())),
            only_endings(consume),
        )
    }

    fn process(
        &mut self,
        archive: &Archive,
        files: &[&SourceFile],
        read: &Read,
        afterwards: Afterwards,
        task: impl Fn(usize) -> Result<Task, Failure> + Sync,
        mut consume: impl FnMut(usize, Event) -> Result<()>,
    ) -> Result<()> {
        Downloads::during(archive, files, afterwards, |downloads| {
            let make_job = |position: usize| {
                let location = downloads.locate(position).map_err(ending_without_copy)?;
                let expected = files[position].best_fingerprint().expect("it has been located").clone();
                Ok(Job { location, expected, task: task(position).map_err(Ending::Failed)? })
            };
            self.run(files, read, make_job, |position, event| {
                if let Event::End { ending, time } = &event {
                    log_ending(files[position], ending, *time);
                    downloads.release(position);
                }
                consume(position, event).inspect_err(|_| downloads.cancel())
            })
        })
    }
}

fn ending_without_copy(unavailable: Unavailable) -> Ending {
    match unavailable {
        Unavailable::Changed => Ending::StillChanging,
        Unavailable::Missing(failure) | Unavailable::Failed(failure) => Ending::Failed(failure),
        Unavailable::TooLarge => Ending::Failed(
            Failure::new(FailureKind::TooLarge, "it is larger than 1 TiB").hint("leave it out with `exclude`"),
        ),
    }
}

fn only_endings(mut consume: impl FnMut(usize, Ending)) -> impl FnMut(usize, Event) -> Result<()> {
    move |position, event| {
        if let Event::End { ending, .. } = event {
            consume(position, ending);
        }
        Ok(())
    }
}

fn log_ending(file: &SourceFile, ending: &Ending, time: std::time::Duration) {
    let path = &file.path;
    let seconds = time.as_secs_f64();
    match ending {
        Ending::Done { format, .. } if format.is_empty() => tracing::debug!("{path}: digest taken in {seconds:.3} s"),
        Ending::Done { format, content, .. } if !content.is_empty() => {
            tracing::debug!("{path}: looked into by {format} in {seconds:.3} s")
        }
        Ending::Done { format, .. } => tracing::debug!("{path}: read by {format} in {seconds:.3} s"),
        Ending::Failed(Failure { kind, message, .. }) => {
            tracing::debug!("{path}: failed after {seconds:.3} s as {kind}: {message}")
        }
        Ending::StillChanging => tracing::debug!("{path}: changed during the {seconds:.3} s of its reading"),
    }
}
