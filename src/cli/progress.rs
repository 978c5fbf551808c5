//! A progress bar on a terminal, and plain lines elsewhere.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use ndkeep::report::text::printable;
use ndkeep::run::{Activity, Progress};

use super::output::{FOR_PYTHON, message};

#[derive(Default)]
pub struct Display(Option<Work>);

struct Work {
    label: String,
    done: usize,
    total: usize,
    started: Instant,
    last_line: Instant,
    bar: Option<ProgressBar>,
}

impl Work {
    fn print_line(&mut self) {
        self.last_line = Instant::now();
        let Self { label, done, total, .. } = &*self;
        let seconds = self.started.elapsed().as_secs_f64();
        if *FOR_PYTHON {
            message(
                serde_json::json!({"progress": {"label": label, "done": done, "total": total, "seconds": seconds}}),
            );
        } else if *done == 0 {
            message(format_args!("{label} {total} file(s)"));
        } else {
            let rate = *done as f64 / seconds;
            let left = humantime::format_duration(Duration::from_secs(((total - done) as f64 / rate) as u64));
            message(format_args!("{label} {done}/{total}, {rate:.0} files/s, {left} left"));
        }
    }
}

impl Progress for Display {
    fn begin(&mut self, step: &str, activity: Activity, total: usize) {
        if total == 0 {
            return;
        }
        let label = format!("{}: {activity}", printable(step));
        let bar = (std::io::stderr().is_terminal() && !*FOR_PYTHON && !super::log::is_on()).then(|| {
            let style =
                ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}, {per_sec:0}, {eta} left").expect("valid");
            ProgressBar::new(total as u64).with_style(style).with_message(label.clone())
        });
        let work =
            self.0.insert(Work { label, done: 0, total, started: Instant::now(), last_line: Instant::now(), bar });
        match &work.bar {
            Some(bar) => bar.tick(),
            None => work.print_line(),
        }
    }

    fn advance(&mut self) {
        let Some(work) = &mut self.0 else { return };
        work.done += 1;
        let interval = if *FOR_PYTHON { Duration::from_millis(200) } else { Duration::from_secs(10) };
        match &work.bar {
            Some(bar) => bar.inc(1),
            None if work.last_line.elapsed() >= interval || *FOR_PYTHON && work.done == work.total => work.print_line(),
            None => {}
        }
    }

    fn end(&mut self) {
        self.0.take().and_then(|work| work.bar).iter().for_each(ProgressBar::finish_and_clear);
    }
}
