//! The worker's side: one job at a time, until the run closes the socket.

use std::io::{self, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::extract::Extraction;
use super::protocol::{self, Ending, Job, Request, Task};
use super::shaping::{Selector, Shaping};
use crate::dataset::flat;
use crate::failure::{Failure, FailureKind};
use crate::formats::{FolderStore, Input, Plugins};
use crate::sources::{Digest, Fingerprint, Location, RemoteFolder};
use crate::storage::StorageOptions;

const KEPT_BUFFER_BYTES: usize = 64 << 20;

pub fn serve(socket: UnixStream, plugin_folders: &[PathBuf]) -> io::Result<()> {
    end_with_parent();
    let plugins = Plugins::load(plugin_folders);
    let mut out = Vec::new();
    protocol::put_message(&plugins.as_ref().map(Plugins::list), &mut out);
    let Ok(plugins) = plugins else { return (&socket).write_all(&out) };
    let mut requests = BufReader::new(&socket);
    let mut worker = Worker { plugins, selector: Selector::new(Shaping::default()), socket: &socket, out };
    loop {
        send(&socket, &mut worker.out)?;
        match protocol::read_message(&mut requests)? {
            Request::Shape(shaping) => worker.selector = Selector::new(*shaping),
            Request::Do(job) => {
                let ending = worker.run(&job);
                protocol::put_message(&ending, &mut worker.out);
            }
        }
    }
}

fn send(mut socket: &UnixStream, out: &mut Vec<u8>) -> io::Result<()> {
    socket.write_all(out)?;
    out.clear();
    out.shrink_to(KEPT_BUFFER_BYTES);
    Ok(())
}

/// A worker that hangs in a library never sees the socket close.
fn end_with_parent() {
    let parent = std::os::unix::process::parent_id();
    // SAFETY: ignoring a signal installs no code. The run decides when a worker ends, so that a signal sent to
    // the whole service is not blamed on the file being read.
    unsafe {
        libc::signal(libc::SIGINT, libc::SIG_IGN);
        libc::signal(libc::SIGTERM, libc::SIG_IGN);
    }
    std::thread::spawn(move || {
        while std::os::unix::process::parent_id() == parent {
            std::thread::sleep(Duration::from_millis(200));
        }
        // SAFETY: takes no pointer. It skips the libraries' exit handlers, which could hang too.
        unsafe { libc::_exit(1) }
    });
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
    selector: Selector,
    socket: &'a UnixStream,
    out: Vec<u8>,
}

impl Worker<'_> {
    fn run(&mut self, job: &Job) -> Ending {
        match &job.location {
            Location::Local(path) => self.run_local(Path::new(path), job),
            Location::Downloaded(path) => {
                let path = Path::new(path);
                self.perform(&job.task, || Input::local(path, false), || Digest::of(path, false))
                    .unwrap_or_else(Ending::Failed)
            }
            Location::Remote { uri, options } => self.run_remote(uri, options, job).unwrap_or_else(Ending::Failed),
        }
    }

    fn run_remote(&mut self, uri: &str, options: &StorageOptions, job: &Job) -> Result<Ending, Failure> {
        let folder = RemoteFolder::open(uri, options)?;
        let store: &dyn FolderStore = &folder;
        let ending = self.perform(&job.task, || Input::remote(uri, &store), || folder.digest());
        if !RemoteFolder::open(uri, options)?.fingerprint().vouches_for(&job.expected) {
            self.out.clear();
            return Ok(Ending::StillChanging);
        }
        folder.into_fault().map_or(ending, Err)
    }

    fn run_local(&mut self, path: &Path, job: &Job) -> Ending {
        let is_folder = path.is_dir();
        let input = || Input::local(path, is_folder);
        let ending = self.perform(&job.task, input, || Digest::of(path, is_folder)).unwrap_or_else(Ending::Failed);
        crate::runtime::stage("file-read");
        match Fingerprint::of(path) {
            Ok((found, _)) if found.vouches_for(&job.expected) => ending,
            Err(error) if error.kind() != io::ErrorKind::NotFound => Ending::Failed(error.into()),
            _ => {
                self.out.clear();
                Ending::StillChanging
            }
        }
    }

    /// Sends all parts but the last, which stays in `out` to go with the ending.
    fn perform<'a>(
        &mut self,
        task: &Task,
        input: impl FnOnce() -> io::Result<Input<'a>>,
        digest: impl FnOnce() -> io::Result<Digest>,
    ) -> Result<Ending, Failure> {
        let Task::Read { name, attributes } = task else {
            return Ok(Ending::Done { digest: digest()?, format: String::new(), warnings: Vec::new() });
        };
        let (input, shaping) = (input()?, &self.selector.shaping);
        let (format, file) = self.plugins.open(&input, shaping.format.as_deref())?;
        let mut extraction = Extraction::plan(file, &self.selector, name, attributes)?;
        let digest = digest()?;
        for part in 0..extraction.parts() {
            send(self.socket, &mut self.out)?;
            let dataset = extraction.read(part)?;
            if let Some(warning) = extraction.warnings.first().filter(|_| shaping.strict) {
                return Err(Failure::strict(warning));
            }
            let encoded = protocol::put_frame(protocol::PART, &mut self.out, |out| {
                out.extend(digest.0);
                flat::encode(&dataset, out)
            });
            encoded.inspect_err(|_| self.out.clear()).map_err(|error| Failure::new(FailureKind::Unsupported, error))?;
        }
        Ok(Ending::Done { digest, format: format.into(), warnings: extraction.warnings })
    }
}
