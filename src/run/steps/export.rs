//! The `export` step.

use ndkeep_decode::warning::{Warning, WarningKind};

use super::StepPlan;
use crate::error::Result;
use crate::export::{Datasets, Permission, Product};
use crate::recipe::{Export, Exported};
use crate::report::StepReport;
use crate::run::session::{Context, Session};
use crate::table::Trial;

/// The step's options. What is due can only be settled once no other export is writing to the folder.
pub struct Plan<'a>(pub &'a Export);

fn is_listed(context: &Context, location: &str) -> bool {
    // A step with an index takes only what that names.
    let mut by_pattern = context.recipe.loading_steps().filter(|(_, load)| load.index.is_none());
    by_pattern.any(|(_, load)| load.covers(location, &context.sources.archive))
}

impl StepPlan for Plan<'_> {
    fn execute(self: Box<Self>, session: &mut Session, report: &mut StepReport) -> Result<()> {
        let Export { what, target, allowed_failures } = self.0;
        let Some(snapshot) = &session.table.current else { return Ok(()) };
        let context = session.context;
        let permission =
            Permission { force: context.options.force, is_listed: &|location| is_listed(context, location) };
        let outcome = match what {
            Exported::Answer { statement, format } => {
                Product { snapshot, statement, format: *format, target }.write(permission, report)
            }
            Exported::Datasets { query, format } => {
                Datasets::choose(snapshot, query, *format, target.clone())?.write(permission, session.progress, report)
            }
        };
        report.allowed_failures = allowed_failures.of(report.matched);
        outcome
    }

    fn preview(self: Box<Self>, session: &mut Session, _: Option<&mut Trial>, report: &mut StepReport) -> Result<()> {
        let Export { what, target, allowed_failures } = self.0;
        let to_come = session.ledger.entries.values().filter(|entry| entry.rows.is_empty()).count();
        if to_come > 0 {
            let message = format!("a plan exports the table as it is, without the {to_come} dataset(s) still to come");
            report.warnings.push(Warning::new(WarningKind::NotChecked, message));
        }
        let Some(snapshot) = &session.table.current else { return Ok(()) };
        let context = session.context;
        let permission =
            Permission { force: context.options.force, is_listed: &|location| is_listed(context, location) };
        match what {
            Exported::Answer { statement, format } => {
                Product { snapshot, statement, format: *format, target }.preview(permission, report)?;
            }
            Exported::Datasets { query, format } => match Datasets::choose(snapshot, query, *format, target.clone()) {
                // The files to come may bring what the query names.
                Err(_) if to_come > 0 => {}
                datasets => datasets?.preview(permission, report)?,
            },
        }
        report.allowed_failures = allowed_failures.of(report.matched);
        Ok(())
    }
}
