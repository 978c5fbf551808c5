//! The `check` step. It changes nothing, so its preview is its execution.

use ndkeep_decode::warning::{Warning, WarningKind};
use rustc_hash::FxHashSet;

use super::{StepPlan, series};
use crate::curation::Severity;
use crate::error::{Error, Result};
use crate::query::output::as_json;
use crate::query::{DEFAULT_MEMORY_BYTES, Labels, Statement};
use crate::recipe::Check;
use crate::report::{FailedCheck, StepReport, StepResult};
use crate::run::session::Session;
use crate::table::{Address, Query, Scan, Snapshot, Trial};

const SHOWN_ROWS: usize = 20;

/// The conditions, and what the ledger has to hold them against.
pub struct Plan<'a> {
    check: &'a Check,
    datasets: u64,
    /// The datasets that earlier steps have only previewed. They count, but have no rows to look at.
    datasets_to_come: usize,
    failures: Vec<FailedCheck>,
    warnings: Vec<Warning>,
}

impl<'a> Plan<'a> {
    /// Counts the datasets.
    pub fn new(session: &mut Session, check: &'a Check) -> Result<Self> {
        session.update_ledger()?;
        let ledger = &session.ledger;
        let datasets_to_come = ledger.entries.values().filter(|entry| entry.rows.is_empty()).count();
        let datasets = ledger.count_datasets() as u64;
        Ok(Self { check, datasets, datasets_to_come, failures: Vec::new(), warnings: Vec::new() })
    }

    fn failure(&self, condition: &str, message: String, hint: &str) -> FailedCheck {
        let (condition, hint, severity) = (condition.into(), hint.into(), self.check.severity);
        FailedCheck { condition, severity, message, hint, count: 0, columns: Vec::new(), rows: Vec::new() }
    }

    fn check_all(&mut self, session: &Session) -> Result<()> {
        if let Some(least) = self.check.min_datasets.filter(|&least| self.datasets < least) {
            let message = format!("the table has {} dataset(s), and `min_datasets` is {least}", self.datasets);
            self.failures.push(self.failure("min_datasets", message, "see whether files failed or are missing"));
        }
        if let Some(filter) = &self.check.every {
            self.check_every(filter, session)?;
        }
        if self.check.sql.is_some() || self.check.fresh.is_some() || self.check.gaps.is_some() {
            self.check_queries(session)?;
        }
        Ok(())
    }

    fn check_every(&mut self, filter: &str, session: &Session) -> Result<()> {
        let to_come = self.datasets_to_come;
        if to_come > 0 {
            let message = format!("a plan cannot apply `every` to the {to_come} dataset(s) still to come");
            self.warnings.push(Warning::new(WarningKind::NotChecked, message));
        }
        let Some(snapshot) = &session.table.current else { return Ok(()) };
        let query = Query { filter: Some(filter.into()), ..Query::default() };
        let scan = match Scan::new(snapshot, &query) {
            // The files to come may bring what the filter names.
            Err(_) if to_come > 0 => return Ok(()),
            scan => scan?,
        };
        self.warnings.extend(scan.warnings.iter().cloned());
        let matching: FxHashSet<Address> = scan.addresses()?.into_iter().collect();
        let mut offenders: Vec<Address> = session.ledger.rows().filter(|row| !matching.contains(row)).collect();
        let count = offenders.len();
        if count == 0 {
            return Ok(());
        }
        offenders.sort_unstable();
        offenders.truncate(SHOWN_ROWS);
        let keys = snapshot.labels(&offenders)?;
        let more = if count > SHOWN_ROWS { ", ..." } else { "" };
        let message = format!("{count} dataset(s) do not match `{filter}`: {}{more}", keys.join(", "));
        let hint = "correct or delete them; `ndkeep scan --filter \"(...) IS NOT TRUE\"` lists them all";
        let rows = keys.into_iter().map(|key| vec![key.into()]).collect();
        let failure = self.failure("every", message, hint);
        self.failures.push(FailedCheck { count: count as u64, columns: vec!["key".into()], rows, ..failure });
        Ok(())
    }

    fn check_queries(&mut self, session: &Session) -> Result<()> {
        let Check { sql, fresh, gaps, now, .. } = self.check;
        let stored_rows = session.table.current.as_ref().map_or(Ok(0), Snapshot::count_rows)?;
        if self.datasets_to_come > 0 || session.ledger.rows().count() != stored_rows {
            let message = "a plan cannot ask `sql`, `fresh` or `gaps` of a table that is still to change";
            self.warnings.push(Warning::new(WarningKind::NotChecked, message));
            return Ok(());
        }
        let Some(snapshot) = session.table.current.as_ref().filter(|_| stored_rows > 0) else {
            let message = "the table has no dataset, so nothing in it is fresh".into();
            let failure = self.failure("fresh", message, "see whether files failed or are missing");
            self.failures.extend(fresh.is_some().then_some(failure));
            return Ok(());
        };
        if let Some(sql) = sql {
            let failure =
                self.failure("sql", "row(s) answer the query, which should give none".into(), "correct those data");
            self.ask(sql.clone(), snapshot, failure)?;
        }
        if let Some(fresh) = fresh {
            series::require_times(fresh, snapshot).map_err(|error| error.context("`fresh`"))?;
            let message = format!("series of {} have no time within {}", fresh.variable, duration(fresh.limit));
            let failure = self.failure("fresh", message, "see whether their files have stopped coming, or fail");
            self.ask(series::stale_groups(fresh, *now), snapshot, failure)?;
        }
        if let Some(gaps) = gaps {
            series::require_times(gaps, snapshot).map_err(|error| error.context("`gaps`"))?;
            let message = format!("gap(s) in {} are longer than {}", gaps.variable, duration(gaps.limit));
            let failure = self.failure("gaps", message, "see whether files failed or are missing");
            self.ask(series::gaps(gaps), snapshot, failure)?;
        }
        Ok(())
    }

    /// Keeps the failure if the query gives any row, with their count in front of its message.
    fn ask(&mut self, text: String, snapshot: &Snapshot, mut failure: FailedCheck) -> Result<()> {
        let statement = Statement { text, parameters: Default::default(), memory_bytes: DEFAULT_MEMORY_BYTES };
        let about = |error: Error| match failure.condition.as_str() {
            "sql" => error.context("`sql`"),
            // The line at fault is none that the user has written.
            condition => Error { excerpt: None, ..error.context(format_args!("`{condition}`")) },
        };
        let mut answer = statement.run(snapshot, Labels::Unwanted).map_err(about)?;
        while let Some(batch) = answer.next_batch().map_err(about)? {
            let row = |row| batch.columns().iter().map(|column| as_json(column, row)).collect();
            let room = SHOWN_ROWS - failure.rows.len();
            failure.rows.extend((0..batch.num_rows().min(room)).map(row));
            failure.count += batch.num_rows() as u64;
        }
        self.warnings.extend(answer.warnings()?);
        if failure.count > 0 {
            failure.columns = answer.schema.fields().iter().map(|field| field.name().clone()).collect();
            failure.message = format!("{} {}", failure.count, failure.message);
            self.failures.push(failure);
        }
        Ok(())
    }
}

fn duration(limit: std::time::Duration) -> String {
    humantime::format_duration(limit).to_string()
}

impl StepPlan for Plan<'_> {
    fn execute(mut self: Box<Self>, session: &mut Session, report: &mut StepReport) -> Result<()> {
        let checked = self.check_all(session);
        let Plan { check, datasets, failures, warnings, .. } = *self;
        report.warnings.extend(warnings);
        let error = failures.first().map(|first| Error::stopped(&first.message).hint(&first.hint));
        if check.severity == Severity::Warn {
            report.warnings.extend(failures.iter().map(|each| Warning::new(WarningKind::CheckFailed, &each.message)));
        }
        report.result = StepResult::Check { datasets, failures };
        error.filter(|_| check.severity == Severity::Error).map_or(checked, Err)
    }

    fn preview(self: Box<Self>, session: &mut Session, _: Option<&mut Trial>, report: &mut StepReport) -> Result<()> {
        self.execute(session, report)
    }
}
