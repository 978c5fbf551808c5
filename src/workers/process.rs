//! One worker process, seen from the run.

use std::io::{self, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use ndkeep_decode::failure::{Failure, FailureKind};
use ndkeep_decode::formats::PluginInfo;
use tempfile::TempDir;

use super::output::Output;
use super::protocol::{self, Request};
use super::watchdog::{SCRATCH_VARIABLE, TOO_MUCH_TEXT};
use crate::error::{Error, Result};

/// How often a waiting thread looks whether it should give up.
pub const POLL: Duration = Duration::from_millis(50);
/// A worker stands still while its pipe is full.
const POLL_WHILE_PRINTING: Duration = Duration::from_millis(1);
const START_TIMEOUT: Duration = Duration::from_secs(120);

/// A socket whose reads end at a deadline, or when the pool is abandoned.
pub struct Answers {
    socket: UnixStream,
    deadline: Option<Instant>,
    abandoned: Arc<AtomicBool>,
    /// Emptied while we wait, or a worker that prints much would wait for us.
    output: Output,
}

impl Read for Answers {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        loop {
            if self.abandoned.load(Ordering::Relaxed) || self.deadline.is_some_and(|deadline| Instant::now() > deadline)
            {
                return Err(io::ErrorKind::TimedOut.into());
            }
            match self.socket.read(into) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    let has_printed = self.output.drain();
                    self.socket.set_read_timeout(Some(if has_printed { POLL_WHILE_PRINTING } else { POLL }))?;
                }
                result => return result,
            }
        }
    }
}

/// A running worker. Dropping this ends it.
pub struct Process {
    child: Child,
    pub answers: BufReader<Answers>,
    pub plugins: Vec<PluginInfo>,
    /// Its temporary files, which go with it however it ends.
    _scratch: Option<TempDir>,
}

impl Process {
    /// Starts a worker, and waits until it has loaded its plugins.
    pub fn start(plugin_folders: &[PathBuf], abandoned: Arc<AtomicBool>) -> Result<Self> {
        let unstartable = |error: io::Error| Error::stopped(format!("a worker process cannot be started: {error}"));
        let (ours, theirs) = UnixStream::pair().map_err(unstartable)?;
        ours.set_read_timeout(Some(POLL)).map_err(unstartable)?;
        // On Linux this is the running executable even after an upgrade has replaced its file.
        let executable = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
        // Most files need no temporary folder, so the lack of one is left for those that do to report.
        let scratch = TempDir::with_prefix("ndkeep-").ok();
        let settings = scratch.iter().flat_map(|folder| [("TMPDIR", folder.path()), (SCRATCH_VARIABLE, folder.path())]);
        let (output, printed) = Output::new().map_err(unstartable)?;
        let child = Command::new(executable)
            .arg0("ndkeep")
            .args(["__worker", "--"])
            .args(plugin_folders)
            .env("HDF5_USE_FILE_LOCKING", "FALSE")
            .env("NCRCENV_IGNORE", "1")
            .env_remove(SCRATCH_VARIABLE)
            .envs(settings)
            .stdin(OwnedFd::from(theirs))
            .stdout(printed.try_clone().map_err(unstartable)?)
            .stderr(printed)
            .process_group(0)
            .spawn()
            .map_err(unstartable)?;
        let answers = BufReader::with_capacity(1 << 16, Answers { socket: ours, deadline: None, abandoned, output });
        let mut process = Self { child, answers, plugins: Vec::new(), _scratch: scratch };
        process.allow(START_TIMEOUT);
        let greeting: io::Result<Result<Vec<PluginInfo>>> = protocol::read_message(&mut process.answers);
        let last_lines = process.take_last_lines();
        process.plugins = greeting.map_err(|error| {
            Error::stopped(quoting(&unstartable(error).message, &last_lines))
                .hint("if plugins are loaded, one may crash or hang while it starts")
        })??;
        Ok(process)
    }

    /// Logs what the worker has printed, and gives its last lines since the previous call.
    pub fn take_last_lines(&mut self) -> Vec<String> {
        self.answers.get_mut().output.take_last_lines()
    }

    /// Whether the worker has not ended by itself.
    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Sets how long the reads from now on may take together.
    pub fn allow(&mut self, time: Duration) {
        self.answers.get_mut().deadline = Instant::now().checked_add(time);
    }

    /// Hands the worker a request.
    pub fn send(&mut self, request: &Request) -> io::Result<()> {
        let mut frame = Vec::with_capacity(512);
        protocol::put_message(request, &mut frame);
        self.answers.get_mut().socket.write_all(&frame)
    }

    /// Ends a worker that has stopped answering, and gives the failure of the file that it was reading.
    pub fn into_failure(mut self, error: &io::Error, timeout: Duration) -> Failure {
        if error.kind() == io::ErrorKind::TimedOut {
            // They may tell the reader of the log where it hung.
            self.take_last_lines();
            let timeout = humantime::format_duration(timeout);
            return Failure::new(FailureKind::TimedOut, format!("reading it took longer than {timeout}"));
        }
        let status = self.end();
        let last_lines = self.take_last_lines();
        let crashed = |message: &str| Failure::new(FailureKind::Crashed, quoting(message, &last_lines));
        match status {
            Some(status) if status.signal() == Some(libc::SIGKILL) => crashed("the process that read it was killed")
                .hint("if memory ran out, lower --jobs or use `read.split`; the next run tries the file again"),
            Some(status) if status.code() == Some(TOO_MUCH_TEXT) => {
                Failure::new(FailureKind::TooLarge, "its text takes far more memory than a row may")
                    .hint("use `read.split` or `read.drop`, or raise `read.max_dataset_size`")
            }
            Some(status) => crashed(&format!("the process that read it died ({status})")),
            None => crashed(&format!("the process that read it died ({error})")),
        }
    }

    /// A process stuck in the kernel, as on a dead mount, outlives its kill, so the wait is bounded.
    pub fn end(&mut self) -> Option<std::process::ExitStatus> {
        let _ = self.child.kill();
        (0..5000).find_map(|_| {
            self.child.try_wait().ok().flatten().or_else(|| {
                std::thread::sleep(Duration::from_millis(1));
                None
            })
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
    }
}

fn quoting(message: &str, last_lines: &[String]) -> String {
    if last_lines.is_empty() {
        message.into()
    } else {
        format!("{message}; it last printed: {}", last_lines.join(" | "))
    }
}
