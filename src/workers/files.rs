//! Gives listed files to the pool, and fetches those that are objects ahead of it.

use ndkeep_decode::failure::Failure;

use super::pool::{Event, Pool};
use super::protocol::{Ending, Job, Task};
use crate::error::Result;
use crate::recipe::Read;
use crate::sources::{Archive, Downloads, SourceFile, Unavailable};

impl Pool {
    /// Reads and decodes files. `consume` gets each file's position in `files` and its events, in that order.
    pub fn read_files(
        &mut self,
        archive: &Archive,
        files: &[&SourceFile],
        read: &Read,
        consume: impl FnMut(usize, Event) -> Result<()>,
    ) -> Result<()> {
        let task =
            |file: &SourceFile| Ok(Task::Read { name: file.name().into(), attributes: read.attributes(&file.path)? });
        self.process(archive, files, read, task, consume)
    }

    /// Takes the digests of files without decoding them. `consume` gets each file's position in `files`, in order.
    pub fn digest_files(
        &mut self,
        archive: &Archive,
        files: &[&SourceFile],
        read: &Read,
        mut consume: impl FnMut(usize, Ending),
    ) -> Result<()> {
        let task = |_: &SourceFile| Ok(Task::Digest);
        self.process(archive, files, read, task, |position, event| {
            if let Event::End { ending, .. } = event {
                consume(position, ending);
            }
            Ok(())
        })
    }

    fn process(
        &mut self,
        archive: &Archive,
        files: &[&SourceFile],
        read: &Read,
        task: impl Fn(&SourceFile) -> Result<Task, Failure> + Sync,
        mut consume: impl FnMut(usize, Event) -> Result<()>,
    ) -> Result<()> {
        Downloads::during(archive, files, |downloads| {
            let make_job = |position: usize| {
                let file = files[position];
                let expected = file.fingerprint.clone().map_err(|failure| Ending::Failed(*failure))?;
                let location = downloads.locate(position).map_err(|unavailable| match unavailable {
                    Unavailable::Changed => Ending::StillChanging,
                    Unavailable::Failed(failure) => Ending::Failed(failure),
                })?;
                Ok(Job { location, expected, task: task(file).map_err(Ending::Failed)? })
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

fn log_ending(file: &SourceFile, ending: &Ending, time: std::time::Duration) {
    let path = &file.path;
    let seconds = time.as_secs_f64();
    match ending {
        Ending::Done { format, .. } if format.is_empty() => tracing::debug!("{path}: digest taken in {seconds:.3} s"),
        Ending::Done { format, .. } => tracing::debug!("{path}: read by {format} in {seconds:.3} s"),
        Ending::Failed(Failure { kind, message, .. }) => {
            tracing::debug!("{path}: failed after {seconds:.3} s as {kind}: {message}")
        }
        Ending::StillChanging => tracing::debug!("{path}: changed during the {seconds:.3} s of its reading"),
    }
}
