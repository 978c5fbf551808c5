//! Runs jobs on several workers, and delivers what they read in the order of the jobs.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ndkeep_decode::dataset::Dataset;
use ndkeep_decode::extract::shaping::Shaping;
use ndkeep_decode::formats::PluginInfo;

use super::ordered::Ordered;
use super::process::Process;
use super::protocol::{self, Ending, Job, PART_PREFIX_BYTES, Request};
use crate::error::Result;
use crate::sources::Digest;

const QUEUED_BYTES: usize = 64 << 20;

pub enum Event {
    Part {
        dataset: Dataset,
        digest: Digest,
        part: u32,
        /// Whether the parts so far hold all that the file has for them.
        is_complete: bool,
    },
    /// Comes once for each job, after its parts. Unless it is `Done`, those parts are void.
    End(Ending),
}

pub struct Pool {
    plugin_folders: Vec<PathBuf>,
    /// Started when first needed, and kept for the whole run.
    processes: Vec<Option<Process>>,
    abandoned: Arc<AtomicBool>,
}

impl Pool {
    pub fn new(size: usize, plugin_folders: Vec<PathBuf>) -> Self {
        Self { plugin_folders, processes: (0..size.max(1)).map(|_| None).collect(), abandoned: Arc::default() }
    }

    pub fn plugins(&mut self) -> Result<Vec<PluginInfo>> {
        let process = self.processes[0].take();
        let process = process.map_or_else(|| Process::start(&self.plugin_folders, self.abandoned.clone()), Ok)?;
        Ok(self.processes[0].insert(process).plugins.clone())
    }

    /// Does the jobs `0..count`. An error from `consume` ends the workers at once.
    pub fn run(
        &mut self,
        count: usize,
        (shaping, timeout): (&Shaping, Duration),
        job: impl Fn(usize) -> Result<Job, Ending> + Sync,
        mut consume: impl FnMut(usize, Event) -> Result<()>,
    ) -> Result<()> {
        let (folders, abandoned) = (&self.plugin_folders, &self.abandoned);
        let queue = Ordered::new(count, QUEUED_BYTES, abandoned);
        let result = std::thread::scope(|scope| {
            for process in self.processes.iter_mut().take(count) {
                let mut lane = Lane { process, queue: &queue, folders, abandoned, shaping, timeout, shaped: false };
                let job = &job;
                scope.spawn(move || {
                    while let Some(index) = lane.queue.next_job() {
                        let ending = job(index).map_or_else(Ok, |job| lane.run(index, job));
                        lane.queue.push(index, ending.map(Event::End), 0, true);
                    }
                });
            }
            // The lanes must also stop when `consume` panics, or the scope would wait for ever.
            let _stop = Abandon(abandoned);
            while let Some((index, event)) = queue.take()? {
                consume(index, event?)?;
            }
            Ok(())
        });
        abandoned.store(false, Ordering::Relaxed);
        result
    }
}

struct Abandon<'a>(&'a AtomicBool);

impl Drop for Abandon<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// The thread that looks after one worker.
struct Lane<'a> {
    process: &'a mut Option<Process>,
    queue: &'a Ordered<'a, Result<Event>>,
    folders: &'a [PathBuf],
    abandoned: &'a Arc<AtomicBool>,
    shaping: &'a Shaping,
    timeout: Duration,
    shaped: bool,
}

impl Lane<'_> {
    fn run(&mut self, index: usize, job: Job) -> Result<Ending> {
        // A worker that died between two files is not the fault of either.
        let mut process = match self.process.take().and_then(|mut process| process.is_alive().then_some(process)) {
            Some(process) => process,
            None => {
                self.shaped = false;
                Process::start(self.folders, self.abandoned.clone())?
            }
        };
        Ok(match self.converse(&mut process, index, job) {
            Ok(ending) => {
                *self.process = Some(process);
                ending
            }
            Err(error) => Ending::Failed(process.bury(&error, self.timeout)),
        })
    }

    fn converse(&mut self, process: &mut Process, index: usize, job: Job) -> io::Result<Ending> {
        if !std::mem::replace(&mut self.shaped, true) {
            process.send(&Request::Shape(Box::new(self.shaping.clone())))?;
        }
        process.send(&Request::Do(job))?;
        for part in 0.. {
            let (tag, length) = loop {
                process.allow(self.timeout);
                let head = protocol::read_head(&mut process.answers)?;
                if head.0 != protocol::STILL_DIGESTING {
                    break head;
                }
            };
            if tag != protocol::PART {
                return Ok(serde_json::from_slice(&protocol::read_payload(&mut process.answers, length)?)?);
            }
            self.queue.reserve(index, length);
            // Time spent waiting for room is not the file's.
            process.allow(self.timeout);
            let event = protocol::read_payload(&mut process.answers, length).and_then(|payload| {
                let dataset = process.decoder.decode(&payload.slice(PART_PREFIX_BYTES)).map_err(io::Error::other)?;
                let digest = Digest(payload[..32].try_into().expect("32 bytes"));
                Ok(Event::Part { dataset, digest, part, is_complete: payload[32..PART_PREFIX_BYTES] == [0; 8] })
            });
            self.queue.push(index, Ok(event.inspect_err(|_| self.queue.release(length))?), length, false);
        }
        unreachable!("a file has fewer parts than that")
    }
}
