//! The `cleanup` step. The table makes its plan.

use super::StepPlan;
use crate::error::Result;
use crate::log::Phase;
use crate::report::{StepReport, StepResult};
use crate::run::session::Session;
use crate::table::{Cleaned, CleanupPlan, Trial};

impl StepPlan for CleanupPlan {
    fn execute(self: Box<Self>, _: &mut Session, report: &mut StepReport) -> Result<()> {
        let _phase = Phase::start("freeing versions and files");
        record(self.carry_out()?, report)
    }

    fn preview(self: Box<Self>, _: &mut Session, _: Option<&mut Trial>, report: &mut StepReport) -> Result<()> {
        record(self.estimate()?, report)
    }
}

/// A file that could not be removed stops the run, but only after the report says what was freed.
fn record(cleaned: Cleaned, report: &mut StepReport) -> Result<()> {
    report.result = StepResult::Cleanup(cleaned.freed);
    report.warnings.extend(cleaned.warning);
    cleaned.failure.map_or(Ok(()), Err)
}
