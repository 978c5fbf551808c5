//! Notices when a step gives a variable units that the table has not had for it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use ndkeep_decode::dataset::{Attribute, Dataset, Header, find};
use ndkeep_decode::warning::{Warning, WarningKind};
use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::table::Snapshot;

const NAMED_SPELLINGS: usize = 6;
/// Times in a model calendar may have other units in every file.
const MOST_SPELLINGS: usize = 100;
const REMEMBERED_HEADERS: usize = 4096;

/// Each of a variable's units, with a file that has them.
type Spellings = BTreeMap<String, String>;

/// Follows the rows that a step reads.
#[derive(Default)]
pub struct UnitsWatch {
    /// By variable.
    seen: BTreeMap<String, Spellings>,
    /// The headers of the file that is arriving, which count only if it turns out to be sound.
    arriving: Vec<Arc<Header>>,
    /// Most files share their headers, and those need no second look. Keeping one keeps its address taken.
    known: FxHashMap<usize, Arc<Header>>,
}

fn address(header: &Arc<Header>) -> usize {
    Arc::as_ptr(header).addr()
}

impl UnitsWatch {
    /// Takes note of the first row of a file.
    pub fn note(&mut self, row: &Dataset) {
        let headers = row.variables.iter().map(|variable| &variable.header);
        self.arriving = headers.filter(|header| !self.known.contains_key(&address(header))).cloned().collect();
    }

    /// Counts the file whose row was noted last.
    pub fn accept(&mut self, path: &str) {
        if self.known.len() > REMEMBERED_HEADERS {
            self.known.clear();
        }
        for header in self.arriving.drain(..) {
            if let Some(units) = find(&header.attributes, "units").and_then(Attribute::as_text) {
                let spellings = self.seen.entry(header.name.clone()).or_default();
                if spellings.len() < MOST_SPELLINGS {
                    spellings.entry(units.into()).or_insert_with(|| path.into());
                }
            }
            self.known.insert(address(&header), header);
        }
    }

    /// A warning for each variable that has got new units, and has others too in the table as it is `now`.
    pub fn warnings(&self, before: Option<&Snapshot>, now: Option<&Snapshot>) -> Result<Vec<Warning>> {
        let mut new = self.seen.clone();
        if let Some(before) = before {
            before.for_each_spelling(&Vec::from_iter(self.seen.keys().map(String::as_str)), |old| {
                if new.get_mut(old.variable).is_some_and(|units| units.remove(old.units).is_some() && units.is_empty())
                {
                    new.remove(old.variable);
                }
                Ok(if new.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            })?;
        }

        let mut all: BTreeMap<&str, Spellings> = new.keys().map(|name| (&**name, self.seen[name].clone())).collect();
        // A variable that the table did not have is in no row but this step's.
        let had: BTreeSet<&str> = before.iter().flat_map(|before| before.variables()).collect();
        let in_older_rows: Vec<&str> = all.keys().copied().filter(|name| had.contains(name)).collect();
        if let Some(now) = now {
            now.for_each_spelling(&in_older_rows, |found| {
                let spellings = all.get_mut(found.variable).expect("asked for");
                if !spellings.contains_key(found.units) && spellings.len() < 2 * MOST_SPELLINGS {
                    spellings.insert(found.units.into(), found.key()?);
                }
                Ok(ControlFlow::Continue(()))
            })?;
        }
        let differing = all.iter().filter(|(_, spellings)| spellings.len() > 1);
        Ok(differing.map(|(variable, spellings)| warning(variable, spellings, &new[*variable])).collect())
    }
}

fn warning(variable: &str, all: &Spellings, new: &Spellings) -> Warning {
    let old = all.iter().filter(|(units, _)| !new.contains_key(*units)).take(NAMED_SPELLINGS / 2);
    let named = old.chain(new).take(NAMED_SPELLINGS).map(|(units, file)| format!("\"{units}\" in {file}"));
    let named: Vec<String> = named.collect();
    let more = if all.len() > named.len() { ", and more" } else { "" };
    let message = format!(
        "{variable} has the units {}{more}; `ndkeep info` counts them, and `read.fixes` can make them one",
        named.join(", ")
    );
    Warning::new(WarningKind::UnitsDiffer, message)
}
