//! The steps that read no files: `compact`, `cleanup`, `check` and `tag`.

use ndkeep_decode::failure::Warning;
use rustc_hash::FxHashSet;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::recipe::{Check, Step};
use crate::report::StepReport;
use crate::run::Session;
use crate::table::{Address, CleanupOptions, CompactOptions, Entry, Query, Scan, Snapshot};

const NAMED_DATASETS: usize = 20;

impl StepReport {
    fn set_result(&mut self, result: impl Serialize) -> Result<()> {
        self.result = serde_json::from_value(serde_json::to_value(result)?)?;
        Ok(())
    }
}

impl Session<'_> {
    pub(in crate::run) fn compact(
        &mut self,
        step: &Step,
        options: CompactOptions,
        report: &mut StepReport,
    ) -> Result<()> {
        let table = &mut self.target.table;
        report.set_result(match self.target.rehearsal {
            Some(_) => table.plan_compaction(options)?,
            None => table.compact(options, &self.context.note(step))?,
        })
    }

    pub(in crate::run) fn cleanup(&mut self, options: CleanupOptions, report: &mut StepReport) -> Result<()> {
        let cleaned = self.target.table.cleanup(options, self.target.rehearsal.is_some())?;
        report.set_result(&cleaned)?;
        report.warnings.extend(cleaned.warnings);
        cleaned.failure.map_or(Ok(()), Err)
    }

    pub(in crate::run) fn tag(&mut self, tag: &str, may_move: bool, report: &mut StepReport) -> Result<()> {
        // The table is not refreshed: the tag goes on the version that the steps before have made and checked.
        let table = &self.target.table;
        report.result.insert("tag".into(), tag.into());
        let holder = match table.version() {
            None if self.target.rehearsal.is_some() => return Ok(()),
            None => {
                report.warnings.push(Warning::new("tag", "there is no table to tag"));
                return Ok(());
            }
            Some(_) if self.target.rehearsal.is_some() => {
                report.result.extend(
                    table
                        .store
                        .tags()?
                        .get(tag)
                        .filter(|_| !may_move)
                        .map(|holder| ("version".into(), (*holder).into())),
                );
                return Ok(());
            }
            Some(version) => table.store.tag(tag, version, may_move)?,
        };
        report.result.insert("version".into(), holder.or(table.version()).into());
        report.warnings.extend(holder.map(|holder| {
            Warning::new("tag", format!("the tag {tag} stays at version {holder}; `move: true` moves it"))
        }));
        Ok(())
    }

    pub(in crate::run) fn check(&mut self, check: &Check, report: &mut StepReport) -> Result<()> {
        self.target.catch_up()?;
        let ledger = &self.target.ledger;
        // In a plan, the datasets still to be read have no rows.
        let unread = ledger.entries.values().filter(|entry| entry.rows.is_empty()).count();
        let rows = || ledger.entries.values().flat_map(|entry| &entry.rows).copied().chain(ledger.keyless());
        // A split file counts once.
        let count = |entry: &Entry| if entry.source.is_some() { 1 } else { entry.rows.len() };
        let datasets = (ledger.entries.values().map(count).sum::<usize>() + ledger.keyless().count()) as u64;
        report.result.insert("datasets".into(), datasets.into());
        if let Some(least) = check.min_datasets.filter(|&least| datasets < least) {
            return Err(Error::stopped(format!("the table has {datasets} dataset(s), and `min_datasets` is {least}"))
                .hint("see whether files failed or are missing"));
        }
        let Some(filter) = &check.every else { return Ok(()) };
        if unread > 0 {
            report.warnings.push(Warning::new(
                "not_checked",
                format!("a plan cannot apply `every` to the {unread} dataset(s) still to come"),
            ));
        }
        let Some(current) = &self.target.table.current else { return Ok(()) };
        match Scan::new(current, &Query { filter: Some(filter.clone()), ..Query::default() }) {
            // The files to come may bring what the filter names.
            Err(_) if unread > 0 => Ok(()),
            Err(error) => Err(error),
            Ok(scan) => {
                report.warnings.extend(scan.warnings.iter().cloned());
                let matching: FxHashSet<Address> = scan.addresses()?.into_iter().collect();
                refuse(current, filter, rows().filter(|row| !matching.contains(row)).collect())
            }
        }
    }
}

fn refuse(current: &Snapshot, filter: &str, mut offenders: Vec<Address>) -> Result<()> {
    if offenders.is_empty() {
        return Ok(());
    }
    offenders.sort_unstable();
    let names = current.labels(&offenders[..offenders.len().min(NAMED_DATASETS)])?.join(", ");
    let more = if offenders.len() > NAMED_DATASETS { ", ..." } else { "" };
    Err(Error::stopped(format!("{} dataset(s) do not match `{filter}`: {names}{more}", offenders.len()))
        .hint("correct or delete them; `ndkeep scan --filter \"(...) IS NOT TRUE\"` lists them all"))
}
