//! Counts the datasets that have each of a recipe's fixes, at the end of a run.

use indexmap::IndexMap;
use ndkeep_decode::warning::{Warning, WarningKind};

use super::session::Session;
use crate::error::Result;
use crate::recipe::Step;
use crate::report::{FixCount, Report};

/// Reports the counts. If `is_final`, no other shard or unread file can add to them, so a fix without any is a typo.
pub fn count_fixes(session: &mut Session, steps: &[&Step], is_final: bool, report: &mut Report) -> Result<()> {
    let fixes = steps.iter().filter_map(|step| step.load()).flat_map(|load| load.read.curation.fixes.iter());
    let mut counts: IndexMap<&str, u64> = fixes.map(|fix| (fix.terms.name.as_str(), 0)).collect();
    if counts.is_empty() {
        return Ok(());
    }
    session.update_ledger()?;
    for applied in session.ledger.sources().flat_map(|source| source.applied_fixes()) {
        counts.get_mut(applied.name.as_str()).into_iter().for_each(|count| *count += 1);
    }
    for (name, datasets) in counts {
        if datasets == 0 && is_final {
            let message = format!("no dataset has the fix {name}; try its `when` in `ndkeep sql`, on `datasets`");
            report.warnings.push(Warning::new(WarningKind::FixUnused, message));
        }
        report.fixes.push(FixCount { name: name.into(), datasets });
    }
    Ok(())
}
