//! Runs jobs on several workers, and delivers what they read in the order of the jobs.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use ndkeep_decode::dataset::Dataset;
use ndkeep_decode::dataset::flat::Decoder;
use ndkeep_decode::formats::PluginInfo;

use super::ordered::Ordered;
use super::process::Process;
use super::protocol::{self, Ending, Job, PART_PREFIX_BYTES, Request};
use super::shards::Spool;
use crate::error::Result;
use crate::recipe::Read;
use crate::sources::{Digest, SourceFile};

const QUEUED_BYTES: usize = 64 << 20;

/// What a worker says about a file: its parts, and then its end.
pub enum Event {
    Part(Part),
    /// Comes once for each file. Unless it is `Done`, the parts before it are void.
    End {
        ending: Ending,
        /// How long the worker took, without any wait for the run.
        time: Duration,
    },
}

/// One row of a file. Only a split file has several.
pub struct Part {
    pub dataset: Dataset,
    /// Of the whole file.
    pub digest: Digest,
    /// From 0.
    pub number: u32,
    /// Whether the parts so far hold all that the file has for them.
    pub is_complete: bool,
    /// The positions of the fixes that the file has got.
    pub fixes: Vec<usize>,
}

/// The worker processes of one command.
pub struct Pool {
    plugin_folders: Vec<PathBuf>,
    /// Started when first needed, and kept for the whole run.
    processes: Vec<Option<Process>>,
    abandoned: Arc<AtomicBool>,
}

impl Pool {
    /// A pool of up to `size` workers, of which none is started yet.
    pub fn new(size: usize, plugin_folders: Vec<PathBuf>) -> Self {
        Self { plugin_folders, processes: (0..size.max(1)).map(|_| None).collect(), abandoned: Arc::default() }
    }

    /// Asks a worker which plugins it has loaded.
    pub fn plugins(&mut self) -> Result<Vec<PluginInfo>> {
        let process = self.processes[0].take();
        let process = process.map_or_else(|| Process::start(&self.plugin_folders, self.abandoned.clone()), Ok)?;
        Ok(self.processes[0].insert(process).plugins.clone())
    }

    /// Does a job for each file. An error from `consume` ends the workers at once.
    pub(super) fn run(
        &mut self,
        files: &[&SourceFile],
        read: &Read,
        make_job: impl Fn(usize) -> Result<Job, Ending> + Sync,
        mut consume: impl FnMut(usize, Event) -> Result<()>,
    ) -> Result<()> {
        let abandoned = &self.abandoned;
        let queue = Ordered::new(files.len(), QUEUED_BYTES, abandoned);
        let decoder = Decoder::default();
        let step = tracing::Span::current();
        let result = std::thread::scope(|scope| {
            for process in self.processes.iter_mut().take(files.len()) {
                let mut lane = Lane {
                    process,
                    queue: &queue,
                    plugin_folders: &self.plugin_folders,
                    abandoned,
                    read,
                    decoder: &decoder,
                    has_sent_shaping: false,
                    waited: Duration::ZERO,
                };
                let step = &step;
                let make_job = &make_job;
                scope.spawn(move || {
                    while let Some(index) = lane.queue.next_job() {
                        let _span = tracing::debug_span!(parent: step, "file", path = %files[index].path).entered();
                        let end = match make_job(index) {
                            Ok(job) => lane.run(index, job),
                            Err(ending) => Ok(Event::End { ending, time: Duration::ZERO }),
                        };
                        lane.queue.push(index, end, 0, true);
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
    plugin_folders: &'a [PathBuf],
    abandoned: &'a Arc<AtomicBool>,
    read: &'a Read,
    /// All lanes have the same, so that like rows share their headers whichever worker has read them.
    decoder: &'a Decoder,
    has_sent_shaping: bool,
    /// For how long the current job has waited for room in the queue.
    waited: Duration,
}

impl Lane<'_> {
    /// Passes on the job's parts, and returns its end.
    fn run(&mut self, index: usize, job: Job) -> Result<Event> {
        // A worker that died between two files is not the fault of either.
        let mut process = match self.process.take().and_then(|mut process| process.is_alive().then_some(process)) {
            Some(process) => process,
            None => {
                self.has_sent_shaping = false;
                Process::start(self.plugin_folders, self.abandoned.clone())?
            }
        };
        let started = Instant::now();
        self.waited = Duration::ZERO;
        let answer = self.converse(&mut process, index, job);
        let time = started.elapsed().saturating_sub(self.waited);
        let ending = match answer {
            Ok(ending) => {
                // A later crash must not quote what this file has caused.
                process.take_last_lines();
                *self.process = Some(process);
                ending
            }
            Err(error) => Ending::Failed(process.into_failure(&error, self.read.timeout)),
        };
        Ok(Event::End { ending, time })
    }

    fn converse(&mut self, process: &mut Process, index: usize, job: Job) -> io::Result<Ending> {
        if !std::mem::replace(&mut self.has_sent_shaping, true) {
            process.send(&Request::Shape(Box::new(self.read.shaping.clone()), self.read.curation.clone()))?;
        }
        process.send(&Request::Do(job.into()))?;
        let mut fixes = Vec::new();
        for number in 0.. {
            let mut spool = Spool::default();
            process.allow(self.read.timeout);
            let (tag, length) = loop {
                match protocol::read_head(&mut process.answers)? {
                    (protocol::STILL_DIGESTING, _) => process.allow(self.read.timeout),
                    (protocol::FIXES, length) => {
                        fixes = serde_json::from_slice(&protocol::read_payload(&mut process.answers, length)?)?;
                    }
                    (protocol::SHARDS, length) => {
                        if let Err(failure) = spool.add(&protocol::read_payload(&mut process.answers, length)?) {
                            // It is in the middle of the file, so the next one needs another worker.
                            process.end();
                            return Ok(Ending::Failed(failure));
                        }
                    }
                    head => break head,
                }
            };
            if tag != protocol::PART {
                return Ok(serde_json::from_slice(&protocol::read_payload(&mut process.answers, length)?)?);
            }
            let waiting_since = Instant::now();
            let bytes = length + spool.bytes;
            self.queue.reserve(index, bytes);
            self.waited += waiting_since.elapsed();
            // Time spent waiting for room is not the file's.
            process.allow(self.read.timeout);
            let event = protocol::read_payload(&mut process.answers, length).and_then(|payload| {
                let dataset =
                    self.decoder.decode_beside_shards(&payload.slice(PART_PREFIX_BYTES), Some(&spool.finish()))?;
                let digest = Digest(payload[..32].try_into().expect("32 bytes"));
                let is_complete = payload[32..PART_PREFIX_BYTES] == [0; 8];
                Ok(Event::Part(Part { dataset, digest, number, is_complete, fixes: fixes.clone() }))
            });
            self.queue.push(index, Ok(event.inspect_err(|_| self.queue.release(bytes))?), bytes, false);
        }
        unreachable!("a file has fewer parts than that")
    }
}
