//! Hands numbered jobs to threads, and their results to one consumer in order, within a budget of bytes.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

use super::process::POLL;
use crate::error::Result;

/// Waking the consumer costs a tenth of what a small file does. So it is woken only for this much, and else looks by
/// itself after a nap.
const WORTH_WAKING_BYTES: usize = 1 << 20;
const NAP: Duration = Duration::from_millis(2);
/// With more results than this waiting, they are small ones. Those take far more memory than their bytes, so they get less room.
const MANY_JOBS: usize = 256;

/// The queue between the threads that do jobs and the one that takes their results.
pub struct Ordered<'a, T> {
    state: Mutex<State<T>>,
    room: Condvar,
    ready: Condvar,
    jobs: usize,
    budget: usize,
    abandoned: &'a AtomicBool,
}

struct State<T> {
    /// The job that the consumer is at.
    head: usize,
    /// The results so far of each job from `head` on, with their bytes and whether each is the job's last.
    results: VecDeque<VecDeque<(T, usize, bool)>>,
    bytes: usize,
    /// How many threads wait for room.
    waiting: usize,
}

impl<'a, T> Ordered<'a, T> {
    /// A queue for the jobs `0..jobs`, whose waiting results may take `budget` bytes.
    pub fn new(jobs: usize, budget: usize, abandoned: &'a AtomicBool) -> Self {
        let state = Mutex::new(State { head: 0, results: VecDeque::new(), bytes: 0, waiting: 0 });
        Self { state, room: Condvar::new(), ready: Condvar::new(), jobs, budget, abandoned }
    }

    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().expect("not poisoned")
    }

    /// The number of a job that nobody has taken yet, unless the work has been abandoned.
    pub fn next_job(&self) -> Option<usize> {
        let mut state = self.lock();
        let job = state.head + state.results.len();
        (job < self.jobs && !self.abandoned.load(Ordering::Relaxed)).then(|| {
            state.results.push_back(VecDeque::new());
            job
        })
    }

    /// What the consumer is waiting for always has room.
    fn has_room(&self, state: &State<T>, job: usize, bytes: usize) -> bool {
        let budget = if state.results.len() > MANY_JOBS { self.budget / 4 } else { self.budget };
        state.bytes + bytes <= budget || job == state.head && state.results[0].is_empty()
    }

    /// Waits until there is room for a result.
    pub fn reserve(&self, job: usize, bytes: usize) {
        let mut state = self.lock();
        while !self.has_room(&state, job, bytes) && !self.abandoned.load(Ordering::Relaxed) {
            state.waiting += 1;
            state = self.room.wait_timeout(state, POLL).expect("not poisoned").0;
            state.waiting -= 1;
        }
        state.bytes += bytes;
    }

    /// Gives back room for a result that did not come.
    pub fn release(&self, bytes: usize) {
        self.lock().bytes -= bytes;
    }

    /// Adds a result, and gives back `reserved` bytes when it is taken.
    pub fn push(&self, job: usize, result: T, reserved: usize, last: bool) {
        let mut state = self.lock();
        let position = job - state.head;
        state.results[position].push_back((result, reserved, last));
        if position == 0 && state.bytes >= WORTH_WAKING_BYTES {
            self.ready.notify_one();
        }
    }

    /// The next result and its job; `None` after the last.
    pub fn take(&self) -> Result<Option<(usize, T)>> {
        let mut state = self.lock();
        while state.head < self.jobs {
            crate::runtime::check_interrupt()?;
            if let Some((result, bytes, last)) = state.results.front_mut().and_then(VecDeque::pop_front) {
                let job = state.head;
                state.bytes -= bytes;
                if last {
                    state.results.pop_front();
                    state.head += 1;
                }
                if state.waiting > 0 {
                    self.room.notify_all();
                }
                return Ok(Some((job, result)));
            }
            state = self.ready.wait_timeout(state, NAP).expect("not poisoned").0;
        }
        Ok(None)
    }
}
