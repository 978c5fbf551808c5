//! Repeats failed requests, waits when a server asks for that, and gives up on one that is down.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use url::Origin;

use super::address::{Target, shown};
use super::fault::{Fault, FaultKind};
use super::options::Options;

/// A job that runs unattended does better to come back than to wait longer.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(15 * 60);
/// After this many files in a row have used up their retries, each gets one attempt.
const FAILURES_BEFORE_NO_RETRY: usize = 16;
/// After this many, the server is left alone. Otherwise a large archive would take days to fail.
const FAILURES_BEFORE_NO_REQUEST: usize = 200;

/// What is known of each server's health.
#[derive(Default)]
pub struct Patience(Mutex<HashMap<Origin, Health>>);

#[derive(Clone, Default)]
struct Health {
    /// One `Retry-After` holds for all requests.
    quiet_until: Option<Instant>,
    failures_in_a_row: usize,
    /// Why it is not asked any more.
    given_up: Option<Fault>,
}

impl Patience {
    /// Makes attempts until one succeeds, or another would not help.
    pub async fn persist<T>(
        &self,
        options: &Options,
        target: &Target,
        mut attempt: impl AsyncFnMut() -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(100))
            .with_max_delay(Duration::from_secs(10))
            .with_max_times(options.max_retries as usize);
        let mut pauses = backoff.build();
        let mut failing_since = None;
        loop {
            self.wait_for_turn(target).await?;
            let fault = match attempt().await {
                Err(fault) if matches!(fault.kind, FaultKind::Passing(_) | FaultKind::Resumable) => fault,
                answer => {
                    self.change(target, |health| health.failures_in_a_row = 0);
                    return answer;
                }
            };
            match fault.kind {
                FaultKind::Resumable => (pauses, failing_since) = (backoff.build(), None),
                FaultKind::Passing(Some(pause)) => {
                    self.keep_quiet(target, pause, &fault);
                    failing_since = None;
                }
                _ => {}
            }
            let is_in_time = failing_since.get_or_insert_with(Instant::now).elapsed() < options.retry_timeout;
            let is_up = self.change(target, |health| health.failures_in_a_row < FAILURES_BEFORE_NO_RETRY);
            let Some(pause) = pauses.next().filter(|_| is_in_time && is_up) else {
                self.count_failure(target, &fault);
                return Err(fault);
            };
            tracing::info!("{}: {}, so the request is repeated", shown(&target.url), fault.message);
            tokio::time::sleep(pause).await;
        }
    }

    fn change<T>(&self, target: &Target, change: impl FnOnce(&mut Health) -> T) -> T {
        change(self.0.lock().expect("not poisoned").entry(target.home.clone()).or_default())
    }

    async fn wait_for_turn(&self, target: &Target) -> Result<(), Fault> {
        loop {
            match self.change(target, |health| health.clone()) {
                Health { given_up: Some(fault), .. } => return Err(fault),
                Health { quiet_until: Some(end), .. } if end > Instant::now() => {
                    tokio::time::sleep_until(end.into()).await;
                }
                _ => return Ok(()),
            }
        }
    }

    fn keep_quiet(&self, target: &Target, pause: Duration, fault: &Fault) {
        self.change(target, |health| {
            if pause <= LONGEST_RETRY_AFTER {
                health.quiet_until = health.quiet_until.max(Some(Instant::now() + pause));
            } else {
                let message = format!("{}, and wants a pause of {} s", fault.message, pause.as_secs());
                health.given_up = Some(Fault { message, ..fault.clone() });
            }
        });
    }

    fn count_failure(&self, target: &Target, fault: &Fault) {
        self.change(target, |health| {
            health.failures_in_a_row += 1;
            if health.failures_in_a_row == FAILURES_BEFORE_NO_REQUEST {
                let message = format!("{FAILURES_BEFORE_NO_REQUEST} requests in a row have failed: {}", fault.message);
                health.given_up = Some(Fault { message, ..fault.clone() });
            }
        });
    }
}
