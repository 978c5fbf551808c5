//! The `check` step. It changes nothing, so its preview is its execution.

use ndkeep_decode::warning::{Warning, WarningKind};
use rustc_hash::FxHashSet;

use super::StepPlan;
use crate::error::{Error, Result};
use crate::recipe::Check;
use crate::report::{StepReport, StepResult};
use crate::run::session::Session;
use crate::table::{Address, Query, Scan, Snapshot, Trial};

const NAMED_DATASETS: usize = 20;

/// The conditions, and what the ledger has to hold them against.
pub struct Plan<'a> {
    check: &'a Check,
    datasets: u64,
    /// The datasets that earlier steps have only previewed. They count, but have no rows to look at.
    datasets_to_come: usize,
}

impl<'a> Plan<'a> {
    /// Counts the datasets.
    pub fn new(session: &mut Session, check: &'a Check) -> Result<Self> {
        session.update_ledger()?;
        let ledger = &session.ledger;
        let datasets_to_come = ledger.entries.values().filter(|entry| entry.rows.is_empty()).count();
        Ok(Self { check, datasets: ledger.count_datasets() as u64, datasets_to_come })
    }

    fn check_count(&self) -> Result<()> {
        match self.check.min_datasets {
            Some(least) if self.datasets < least => {
                let message = format!("the table has {} dataset(s), and `min_datasets` is {least}", self.datasets);
                Err(Error::stopped(message).hint("see whether files failed or are missing"))
            }
            _ => Ok(()),
        }
    }

    fn check_every(&self, filter: &str, session: &Session, warnings: &mut Vec<Warning>) -> Result<()> {
        let to_come = self.datasets_to_come;
        if to_come > 0 {
            let message = format!("a plan cannot apply `every` to the {to_come} dataset(s) still to come");
            warnings.push(Warning::new(WarningKind::NotChecked, message));
        }
        let Some(snapshot) = &session.table.current else { return Ok(()) };
        let query = Query { filter: Some(filter.into()), ..Query::default() };
        let scan = match Scan::new(snapshot, &query) {
            // The files to come may bring what the filter names.
            Err(_) if to_come > 0 => return Ok(()),
            scan => scan?,
        };
        warnings.extend(scan.warnings.iter().cloned());
        let matching: FxHashSet<Address> = scan.addresses()?.into_iter().collect();
        let offenders = session.ledger.rows().filter(|row| !matching.contains(row)).collect();
        refuse_offenders(snapshot, filter, offenders)
    }
}

impl StepPlan for Plan<'_> {
    fn execute(self: Box<Self>, session: &mut Session, report: &mut StepReport) -> Result<()> {
        report.result = StepResult::Check { datasets: self.datasets };
        self.check_count()?;
        match &self.check.every {
            Some(filter) => self.check_every(filter, session, &mut report.warnings),
            None => Ok(()),
        }
    }

    fn preview(self: Box<Self>, session: &mut Session, _: Option<&mut Trial>, report: &mut StepReport) -> Result<()> {
        self.execute(session, report)
    }
}

fn refuse_offenders(snapshot: &Snapshot, filter: &str, mut offenders: Vec<Address>) -> Result<()> {
    let count = offenders.len();
    if count == 0 {
        return Ok(());
    }
    offenders.sort_unstable();
    offenders.truncate(NAMED_DATASETS);
    let names = snapshot.labels(&offenders)?.join(", ");
    let more = if count > NAMED_DATASETS { ", ..." } else { "" };
    Err(Error::stopped(format!("{count} dataset(s) do not match `{filter}`: {names}{more}"))
        .hint("correct or delete them; `ndkeep scan --filter \"(...) IS NOT TRUE\"` lists them all"))
}
