//! The `tag` step.

use ndkeep_decode::warning::{Warning, WarningKind};

use super::StepPlan;
use crate::error::Result;
use crate::recipe::Tag;
use crate::report::{StepReport, StepResult};
use crate::run::session::Session;
use crate::table::{Tagged, Trial};

/// Which version gets which name.
pub struct Plan<'a> {
    tag: &'a Tag,
    /// `None` when there is no table.
    version: Option<u64>,
}

impl<'a> Plan<'a> {
    /// Chooses the version that the steps before have left the table at.
    pub fn new(session: &Session, tag: &'a Tag) -> Self {
        Self { tag, version: session.table.version() }
    }

    fn result(&self, version: Option<u64>) -> StepResult {
        StepResult::Tag { tag: self.tag.name.clone(), version }
    }
}

impl StepPlan for Plan<'_> {
    fn execute(self: Box<Self>, session: &mut Session, report: &mut StepReport) -> Result<()> {
        let Tag { name, may_move } = self.tag;
        report.result = self.result(None);
        let Some(version) = self.version else {
            report.warnings.push(Warning::new(WarningKind::Tag, "there is no table to tag"));
            return Ok(());
        };
        match session.table.store.set_tag(name, version, *may_move)? {
            Tagged::Set => report.result = self.result(Some(version)),
            Tagged::StaysAt(holder) => {
                report.result = self.result(Some(holder));
                let message = format!("the tag {name} stays at version {holder}; `move: true` moves it");
                report.warnings.push(Warning::new(WarningKind::Tag, message));
            }
        }
        Ok(())
    }

    /// The version is known only if the tag exists and will not move. Otherwise it depends on the steps before, and so
    /// does whether there will be a warning.
    fn preview(self: Box<Self>, session: &mut Session, _: Option<&mut Trial>, report: &mut StepReport) -> Result<()> {
        report.result = self.result(None);
        if self.version.is_some() {
            let holder = session.table.store.tags()?.remove(&self.tag.name);
            report.result = self.result(holder.filter(|_| !self.tag.may_move));
        }
        Ok(())
    }
}
