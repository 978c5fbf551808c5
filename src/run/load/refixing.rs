//! Which stored datasets a step must give other fixes, and what the rows that it writes record of theirs.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::curation::{Curation, Due, find_due};
use crate::error::Result;
use crate::log::Phase;
use crate::recipe::{Load, Policy, Step};
use crate::run::session::{Context, Session};
use crate::table::{Fixed, Source};

/// A stored dataset whose fixes are not those of the step.
pub struct Stale {
    pub due: Due,
    /// Its source details when that was found.
    pub source: Source,
    /// Whether the recipe takes its file. If not, it may be another recipe's, with that one's fixes.
    pub is_of_this_recipe: bool,
}

/// The fixes of one loading step.
pub struct Refixing<'a> {
    curation: &'a Curation,
    /// By key.
    pub stale: FxHashMap<Box<str>, Stale>,
    /// Rows share their records. These are by the arguments of [`Curation::record`].
    records: FxHashMap<[Vec<usize>; 2], Option<Arc<Fixed>>>,
}

impl<'a> Refixing<'a> {
    /// Finds the stale datasets of this shard. Those on hold are left alone.
    pub fn new(session: &mut Session, load: &'a Load) -> Result<Self> {
        let _phase = Phase::start("finding the datasets that need other fixes");
        let Session { context, table, ledger, .. } = session;
        let curation = &load.read.curation;
        let stale = table.read_current(|table| {
            let Some(snapshot) = &table.current else { return Ok(FxHashMap::default()) };
            table.update_ledger(ledger)?;
            // An entry without rows is one that a plan has only previewed.
            let stored = ledger.entries.iter().filter(|(key, entry)| {
                !entry.rows.is_empty() && context.options.owns(key) && ledger.hold_on(key).is_none()
            });
            let sources = stored.filter_map(|(key, entry)| Some((&**key, entry.source.as_ref()?)));
            let as_stale = |(key, due): (&str, Due)| {
                let source = ledger.source_of(key)?.clone();
                let owner = owner_of(&source, context);
                let is_ours = owner.is_none_or(|owner| owner.read.curation.has_same_fixes(curation));
                is_ours.then(|| (key.into(), Stale { due, source, is_of_this_recipe: owner.is_some() }))
            };
            Ok(find_due(curation, snapshot, sources)?.into_iter().filter_map(as_stale).collect())
        })?;
        Ok(Self { curation, stale, records: FxHashMap::default() })
    }

    /// How the dataset under a key is stale, if it is still the one that was found so.
    pub fn stale(&self, key: &str, stored: &Source) -> Option<&Stale> {
        self.stale.get(key).filter(|stale| stale.source.digest == stored.digest && stale.source.fixed == stored.fixed)
    }

    /// The record for the new rows of a key, whose file gets the fixes at these positions.
    pub fn record(&mut self, key: &str, matched: &[usize]) -> Option<Arc<Fixed>> {
        let to_note = self.stale.get(key).map(|stale| stale.due.to_note.clone()).unwrap_or_default();
        let record = |[matched, to_note]: &[Vec<usize>; 2]| self.curation.record(matched, to_note);
        self.records.entry([matched.into(), to_note]).or_insert_with_key(record).clone()
    }
}

/// The step whose fixes a dataset is to have. Were it several, each run would fix it one way and then the other.
fn owner_of<'a>(source: &Source, context: &Context<'a>) -> Option<&'a Load> {
    let sources = &context.sources;
    let original = sources.roots.original_path(source);
    let takes = |(step, load): &(&Step, &Load)| {
        let is_listed = |path: &str| sources.inventory.of(step).at_path(path).is_some_and(|file| !file.is_excluded);
        let covers = |path: &str| is_listed(path) || load.covers(path, &sources.archive);
        covers(&original) || sources.is_of_this_archive(source) && covers(&source.path)
    };
    let takers: Vec<&Load> = context.recipe.loading_steps().filter(takes).map(|(_, load)| load).collect();
    if takers.len() < 2 {
        return takers.first().copied();
    }
    let unlikeness =
        |load: &&Load| ((load.policy == Policy::Correct) != source.corrected, load.read.digest() != *source.options);
    let first = takers.iter().copied().min_by_key(unlikeness)?;
    // Of the steps that replace, only the last of a kind gets a key.
    let last_of_kind = takers.iter().copied().rfind(|load| load.policy == first.policy);
    if first.policy == Policy::Ingest { Some(first) } else { last_of_kind }
}
