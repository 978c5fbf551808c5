//! Holds a run at a named stage, so that a test decides what happens meanwhile.

use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use super::{Outcome, Site};

pub struct Paused {
    child: Option<Child>,
    marker: PathBuf,
}

/// The deadline only keeps a broken test from waiting for ever.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(300);
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn is_running(process: &str) -> bool {
    let state = Outcome::of(std::process::Command::new("ps").args(["-o", "state=", "-p", process])).stdout;
    !state.trim().is_empty() && !state.contains('Z')
}

impl Site {
    pub fn pause(&self, stage: &str, arguments: &[&str]) -> Paused {
        self.pause_if_reached(stage, arguments).unwrap_or_else(|outcome| panic!("it ended before {stage}: {outcome:?}"))
    }

    pub fn pause_if_reached(&self, stage: &str, arguments: &[&str]) -> Result<Paused, Outcome> {
        let marker = self.path(format!("paused-{}", uuid::Uuid::new_v4()));
        let mut command = self.command(arguments);
        command.env("NDKEEP_PAUSE", format!("{stage}:{}", marker.display()));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        wait_until(|| marker.exists() || child.try_wait().unwrap().is_some());
        if !marker.exists() {
            return Err(child.wait_with_output().unwrap().into());
        }
        Ok(Paused { child: Some(child), marker })
    }
}

impl Paused {
    pub fn signal(&self, signal: i32) {
        // SAFETY: takes no pointer, and the child has not been waited for.
        unsafe { libc::kill(self.child.as_ref().unwrap().id() as i32, signal) };
    }

    pub fn resume(self) -> Outcome {
        std::fs::remove_file(&self.marker).unwrap();
        self.wait()
    }

    pub fn wait(mut self) -> Outcome {
        self.child.take().unwrap().wait_with_output().unwrap().into()
    }

    pub fn kill(self) {
        self.signal(libc::SIGKILL);
        assert_eq!(self.wait().code, None);
    }

    pub fn workers(&self) -> Vec<String> {
        let parent = self.child.as_ref().unwrap().id().to_string();
        Outcome::of(std::process::Command::new("pgrep").args(["-P", &parent]))
            .stdout
            .lines()
            .map(String::from)
            .collect()
    }
}

impl Drop for Paused {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
