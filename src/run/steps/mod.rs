//! A step is a plan, and then either its execution or its preview.
//!
//! Making a plan only reads. `ndkeep run` executes it, and `ndkeep plan` previews the same plan. So no code that
//! changes a table asks which of the two commands it serves.
//!
//! Each step that reads no files has a file here. The three that do share [`crate::run::load`].

mod check;
mod cleanup;
mod compact;
mod export;
mod series;
mod tag;

use super::load::LoadPlan;
use super::session::Session;
use crate::error::Result;
use crate::log::Phase;
use crate::recipe::{Action, Step};
use crate::report::StepReport;
use crate::table::Trial;

/// What a step has found to do. Both methods fill the step's report as far as they get, also before an error.
pub trait StepPlan {
    /// Does it.
    fn execute(self: Box<Self>, session: &mut Session, report: &mut StepReport) -> Result<()>;

    /// Reports what `execute` would do, and writes nothing. There is a `trial` if files are to be read.
    fn preview(
        self: Box<Self>,
        session: &mut Session,
        trial: Option<&mut Trial>,
        report: &mut StepReport,
    ) -> Result<()>;
}

/// Makes the plan for a step, from the table as the session has it now.
pub fn plan_step<'a>(session: &mut Session<'a, '_>, step: &'a Step) -> Result<Box<dyn StepPlan + 'a>> {
    let _phase = Phase::start("planning");
    Ok(match &step.action {
        Action::Load(load) => Box::new(LoadPlan::new(session, step, load)?),
        Action::Compact(options) => Box::new(compact::Plan::new(session, step, *options)?),
        Action::Cleanup(options) => Box::new(session.table.plan_cleanup(*options)?),
        Action::Check(check) => Box::new(check::Plan::new(session, check)?),
        Action::Tag(tag) => Box::new(tag::Plan::new(session, tag)),
        Action::Export(export) => Box::new(export::Plan(export)),
    })
}
