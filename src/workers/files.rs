//! Gives listed files to the pool, and fetches those that are objects ahead of it.

use std::time::Duration;

use ndkeep_decode::extract::shaping::Shaping;
use ndkeep_decode::failure::Failure;

use super::{Ending, Event, Job, Pool, Task};
use crate::error::Result;
use crate::sources::{Archive, Downloads, SourceFile, Unavailable};

impl Pool {
    /// `task` and `consume` get a file's position in `files`.
    pub fn process(
        &mut self,
        (archive, files): (&Archive, &[&SourceFile]),
        settings: (&Shaping, Duration),
        task: impl Fn(usize) -> Result<Task, Failure> + Sync,
        mut consume: impl FnMut(usize, Event) -> Result<()>,
    ) -> Result<()> {
        Downloads::during(archive, files, |downloads| {
            let job = |position: usize| {
                let expected = files[position].fingerprint.clone().map_err(|failure| Ending::Failed(*failure))?;
                let location = downloads.locate(position).map_err(|unavailable| match unavailable {
                    Unavailable::Changed => Ending::StillChanging,
                    Unavailable::Failed(failure) => Ending::Failed(failure),
                })?;
                Ok(Job { location, expected, task: task(position).map_err(Ending::Failed)? })
            };
            self.run(files.len(), settings, job, |position, event| {
                if matches!(event, Event::End(_)) {
                    downloads.release(position);
                }
                consume(position, event).inspect_err(|_| downloads.cancel())
            })
        })
    }
}
