//! The `compact` step.

use super::StepPlan;
use crate::error::Result;
use crate::log::Phase;
use crate::recipe::Step;
use crate::report::{StepReport, StepResult};
use crate::run::session::Session;
use crate::table::{CompactOptions, CompactionPlan, Note, Trial};

/// The fragments to merge, and what `history` will say about that.
pub struct Plan {
    compaction: CompactionPlan,
    note: Note,
}

impl Plan {
    /// Chooses the fragments.
    pub fn new(session: &mut Session, step: &Step, options: CompactOptions) -> Result<Self> {
        let compaction = session.table.read_current(|table| table.plan_compaction(options))?;
        Ok(Self { compaction, note: session.context.note_for(step) })
    }
}

impl StepPlan for Plan {
    fn execute(self: Box<Self>, session: &mut Session, report: &mut StepReport) -> Result<()> {
        let _phase = Phase::start("merging fragments");
        report.result = StepResult::Compact(session.table.compact(self.compaction, &self.note)?);
        Ok(())
    }

    fn preview(self: Box<Self>, _: &mut Session, _: Option<&mut Trial>, report: &mut StepReport) -> Result<()> {
        report.result = StepResult::Compact(self.compaction.estimate());
        Ok(())
    }
}
