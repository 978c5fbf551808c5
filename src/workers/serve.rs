//! The worker's side: one job at a time, until the run closes the socket.

use std::io::{self, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ndkeep_decode::dataset::{find, flat, json};
use ndkeep_decode::extract::glance::Glance;
use ndkeep_decode::extract::shaping::Shaping;
use ndkeep_decode::failure::{Failure, FailureKind};
use ndkeep_decode::formats::{FolderStore, Input, Plugins};
use serde_json::Value;

use super::protocol::{self, Ending, Job, Reading, Request, Task};
use super::{shards, watchdog};
use crate::curation::{Curation, Curator, SourceFacts};
use crate::error::Error;
use crate::recipe::Question;
use crate::sources::{Digest, Fingerprint, Location, RemoteFolder, Tick};
use crate::storage::StorageOptions;

const KEPT_BUFFER_BYTES: usize = 64 << 20;
const TICK: Duration = Duration::from_millis(20);

/// Is a worker: answers the requests on this socket until the run closes it.
pub fn serve(socket: UnixStream, plugin_folders: &[PathBuf]) -> io::Result<()> {
    watchdog::start();
    let ended = answer_requests(socket, plugin_folders);
    watchdog::remove_scratch();
    ended
}

fn answer_requests(socket: UnixStream, plugin_folders: &[PathBuf]) -> io::Result<()> {
    let plugins = Plugins::load(plugin_folders).map_err(Error::from);
    let mut out = Vec::new();
    protocol::put_message(&plugins.as_ref().map(Plugins::list), &mut out);
    let Ok(plugins) = plugins else { return (&socket).write_all(&out) };
    let mut requests = BufReader::new(&socket);
    let curator = Curator::new(Shaping::default(), &Curation::default()).map_err(io::Error::other)?;
    let mut worker = Worker { plugins, curator, socket: &socket, out };
    loop {
        flush_printed_text();
        send(&socket, &mut worker.out)?;
        match protocol::read_message(&mut requests)? {
            Request::Shape(shaping, curation) => {
                worker.curator = Curator::new(*shaping, &curation).map_err(io::Error::other)?;
            }
            Request::Do(job) => {
                let ending = worker.run(&job);
                protocol::put_message(&ending, &mut worker.out);
            }
        }
    }
}

/// C buffers what a plugin prints to standard output. The run must have it before it hears that we are done.
fn flush_printed_text() {
    // SAFETY: a null pointer means all open streams.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

fn send(mut socket: &UnixStream, out: &mut Vec<u8>) -> io::Result<()> {
    socket.write_all(out)?;
    out.clear();
    out.shrink_to(KEPT_BUFFER_BYTES);
    Ok(())
}

/// Gives a function to call as a digest goes on, which tells the run so from time to time.
fn digest_ticker(mut socket: &UnixStream) -> impl FnMut() -> io::Result<()> {
    let mut last_tick = Instant::now();
    move || {
        if last_tick.elapsed() < TICK {
            return Ok(());
        }
        last_tick = Instant::now();
        let mut frame = Vec::new();
        protocol::put_frame(protocol::STILL_DIGESTING, &mut frame, |_| ());
        socket.write_all(&frame)
    }
}

impl FolderStore for RemoteFolder {
    fn keys(&self) -> Vec<(&str, u64)> {
        self.sizes().collect()
    }

    fn read(&self, key: &str, offset: u64, into: &mut [u8]) -> bool {
        self.fetch(key, offset..offset + into.len() as u64).map(|bytes| into.copy_from_slice(&bytes)).is_ok()
    }
}

struct Worker<'a> {
    plugins: Plugins,
    curator: Curator,
    socket: &'a UnixStream,
    out: Vec<u8>,
}

impl Worker<'_> {
    fn run(&mut self, job: &Job) -> Ending {
        match &job.location {
            Location::Local(path) => self.run_local(Path::new(path), job),
            Location::Downloaded(path) => {
                let path = Path::new(path);
                self.perform(job, || Input::local(path, false), |tick| Digest::of(path, false, tick))
                    .unwrap_or_else(Ending::Failed)
            }
            Location::Remote { uri, options } => self.run_remote(uri, options, job).unwrap_or_else(Ending::Failed),
        }
    }

    fn run_remote(&mut self, uri: &str, options: &StorageOptions, job: &Job) -> Result<Ending, Failure> {
        let folder = Arc::new(RemoteFolder::open(uri, options)?);
        let ending = self.perform(job, || Input::remote(uri, folder.clone()), |tick| folder.digest(tick));
        if !folder.fingerprint_now()?.matches(&job.expected) {
            self.out.clear();
            return Ok(Ending::StillChanging);
        }
        folder.fault().map_or(ending, Err)
    }

    fn run_local(&mut self, path: &Path, job: &Job) -> Ending {
        let is_folder = path.is_dir();
        let input = || Input::local(path, is_folder);
        let ending = self.perform(job, input, |tick| Digest::of(path, is_folder, tick)).unwrap_or_else(Ending::Failed);
        crate::runtime::stage("file-read");
        match Fingerprint::of(path) {
            Ok((found, _)) if found.matches(&job.expected) => ending,
            Err(error) if error.kind() != io::ErrorKind::NotFound => Ending::Failed(error.into()),
            _ => {
                self.out.clear();
                Ending::StillChanging
            }
        }
    }

    fn perform(
        &mut self,
        job: &Job,
        input: impl FnOnce() -> io::Result<Input>,
        digest: impl Fn(&mut Tick) -> io::Result<Digest>,
    ) -> Result<Ending, Failure> {
        let socket = self.socket;
        let digest = move || digest(&mut digest_ticker(socket));
        match &job.task {
            Task::Digest => {
                Ok(Ending::Done { digest: digest()?, format: String::new(), warnings: Vec::new(), content: Vec::new() })
            }
            Task::Look(question) => self.look(&input()?, question, digest),
            Task::Read(reading) => self.read(&input()?, reading, &job.expected, digest),
        }
    }

    fn look(
        &mut self,
        input: &Input,
        question: &Question,
        digest: impl Fn() -> io::Result<Digest>,
    ) -> Result<Ending, Failure> {
        let Curator { selector, descriptions, .. } = &mut self.curator;
        let (format, mut file) = self.plugins.open(input, selector.shaping.format.as_deref())?;
        let description = file.describe(descriptions)?;
        let values = Glance { file: &mut file, description: &description, selector }.first_values(&question.values)?;
        let attributes =
            question.attributes.iter().map(|name| find(&description.attributes, name).map(json::attribute));
        let values = values.into_iter().map(|value| value.map(|value| json::value(&value, 0)));
        // Files pad their text with blanks, which are no part of an identity.
        let trimmed = |value: Option<Value>| match value {
            Some(Value::String(text)) => text.trim().into(),
            other => other.unwrap_or_default(),
        };
        let content = attributes.chain(values).map(trimmed).collect();
        Ok(Ending::Done { digest: digest()?, format: format.into(), warnings: Vec::new(), content })
    }

    /// Sends all parts but the last, which stays in `out` to go with the ending.
    fn read(
        &mut self,
        input: &Input,
        Reading { path, key, rank, attributes }: &Reading,
        fingerprint: &Fingerprint,
        digest: impl Fn() -> io::Result<Digest>,
    ) -> Result<Ending, Failure> {
        let (format, file) = self.plugins.open(input, self.curator.selector.shaping.format.as_deref())?;
        let source = || digest().map(|digest| SourceFacts { key, path, rank: *rank, fingerprint, digest });
        // Without a fix to ask for it, the digest waits until the metadata has been accepted.
        let early = self.curator.has_fixes().then(source).transpose()?;
        let name = path.rsplit('/').next().unwrap_or(path);
        let mut file = self.curator.open(file, name, attributes, early)?;
        let source = early.map_or_else(source, Ok)?;
        for part in 0..file.extraction.parts() {
            send(self.socket, &mut self.out)?;
            let mut shards = shards::Sender::new(self.socket);
            let dataset = file.read(part, &mut shards)?;
            shards.flush()?;
            if part == 0 && !file.matched.is_empty() {
                protocol::put_fixes(&file.matched, &mut self.out);
            }
            let encoded = protocol::put_frame(protocol::PART, &mut self.out, |out| {
                out.extend(source.digest.0);
                out.extend(u64::from(!file.extraction.is_complete()).to_ne_bytes());
                flat::encode_beside_shards(&dataset, out)
            });
            encoded.inspect_err(|_| self.out.clear()).map_err(|error| Failure::new(FailureKind::Unsupported, error))?;
        }
        let warnings = file.finish(source).inspect_err(|_| self.out.clear())?;
        Ok(Ending::Done { digest: source.digest, format: format.into(), warnings, content: Vec::new() })
    }
}
