//! How the library tells whoever waits for it how far it is.

use crate::log::Phase;

/// What is being done to a step's files.
#[derive(Clone, Copy, Debug, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Activity {
    /// Comparing them with each other or with the table.
    Comparing,
    /// Looking into them for their keys, ranks or attributes.
    Identifying,
    Reading,
    Writing,
}

/// Follows work that is counted in files.
pub trait Progress {
    /// A step starts to work on `total` files.
    fn begin(&mut self, step: &str, activity: Activity, total: usize);
    /// One more file is done.
    fn advance(&mut self);
    /// The work has ended, well or not.
    fn end(&mut self);
}

/// Does `work` between the `begin` and the `end` of an activity, and logs how long it took.
pub fn with_progress<T>(
    progress: &mut dyn Progress,
    step: &str,
    activity: Activity,
    total: usize,
    work: impl FnOnce(&mut dyn Progress) -> T,
) -> T {
    let _phase = (total > 0).then(|| Phase::start(format!("{activity} {total} file(s)")));
    progress.begin(step, activity, total);
    let result = work(progress);
    progress.end();
    result
}
