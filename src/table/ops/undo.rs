//! Takes back what one run did to the table's datasets, and puts their keys on hold.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::claims::Claim;
use crate::error::{Error, Result};
use crate::sources::Digest;
use crate::table::layout::holds::{Hold, Holds};
use crate::table::layout::note::Note;
use crate::table::layout::options::TableOptions;
use crate::table::layout::source::Source;
use crate::table::read::history::{History, HistoryEntry};
use crate::table::read::ledger::{Entry, Ledger};
use crate::table::read::snapshot::{Address, Snapshot};
use crate::table::store::Store;
use crate::table::write::handle::Table;
use crate::table::write::writer::Writer;

/// The shards of one run have ids that end in the same this many characters.
const SHARED_ID_CHARACTERS: usize = 16;
const ID_CHARACTERS: usize = 32;

/// What one run did to each key. No cleanup frees the versions before it while this lives.
pub struct PastRun {
    pub id: String,
    /// How many rows without a key it removed, as only a rebuild can.
    pub keyless_removed: usize,
    changes: BTreeMap<Box<str>, Change>,
    claims: Vec<Claim>,
}

struct Change {
    /// What the key had before the run first changed it, and in which version.
    before: Option<(Snapshot, Entry)>,
    /// The file that the run left under it.
    after: Option<Source>,
    /// The digest and size of each file that the run stored under it.
    contents: Vec<(Digest, u64)>,
}

/// What an undo does with the keys of a run.
#[derive(Default)]
pub struct Undoing {
    /// Those that get their earlier rows back.
    pub put_back: Vec<Box<str>>,
    /// Those that had none.
    pub taken_out: Vec<Box<str>>,
    /// Those that stay as they are, because something else has changed them since.
    pub changed_since: Vec<Box<str>>,
    /// The files whose content leaves the table, by key.
    pub leaving: Vec<(Box<str>, Source)>,
}

fn is_same_run(one: &str, other: &str) -> bool {
    let shared = |id: &str| id.get(ID_CHARACTERS - SHARED_ID_CHARACTERS..).map(String::from);
    one == other || one.len() == ID_CHARACTERS && shared(one) == shared(other)
}

/// The one among `known` ids that starts with what a user has typed, or is of another shard of that run.
fn find_run<'a>(known: impl Iterator<Item = &'a str>, typed: &str) -> Result<Option<&'a str>> {
    let typed = typed.trim().to_lowercase();
    if typed.is_empty() {
        return Err(Error::usage("the run's id is empty").hint("`ndkeep history` shows the ids of runs"));
    }
    let found: BTreeSet<&str> = known.filter(|id| id.starts_with(&typed) || is_same_run(&typed, id)).collect();
    let first = found.first().copied();
    if found.iter().any(|id| !is_same_run(id, first.unwrap_or_default())) {
        let message = format!("the ids of {} runs start with `{typed}`", found.len());
        return Err(Error::usage(message).hint("give more of the id"));
    }
    Ok(first)
}

impl PastRun {
    /// Compares the versions that a run made with those before them.
    ///
    /// `began_at` is the version that its report has as the one before it, if the report is still there.
    pub fn find(store: &Arc<Store>, typed_id: &str, began_at: Option<u64>) -> Result<Self> {
        let history = History::of(store)?.entries;
        let id = find_run(history.iter().filter_map(|entry| entry.note.run_id.as_deref()), typed_id)?;
        let id = id.ok_or_else(|| {
            let message = format!("no version is from the run {typed_id}: it changed nothing, or has been cleaned up");
            Error::usage(message).hint("`ndkeep history` shows the ids of the runs that are left")
        })?;
        let stretches = stretches_of(id, &history);
        let mut run = Self { id: id.into(), keyless_removed: 0, changes: BTreeMap::new(), claims: Vec::new() };
        let (Some(first), Some(last)) = (stretches.first(), stretches.last()) else { return Ok(run) };

        for stretch in stretches.iter().filter(|stretch| *stretch.start() > 1) {
            run.claims.push(Claim::hold(store, stretch.start() - 1)?);
        }
        let left: BTreeSet<u64> = store.manifests()?.into_iter().map(|(version, _)| version).collect();
        let earliest = began_at.unwrap_or(u64::MAX).min(first.start() - 1).max(1);
        if let Some(freed) = (earliest..=*last.end()).find(|version| !left.contains(version)) {
            let message = format!("the run {id} cannot be undone, because version {freed} has been cleaned up");
            return Err(Error::usage(message).hint("`ndkeep restore` brings back a whole version that is left"));
        }

        let (mut before, mut after) = (Ledger::default(), Ledger::default());
        for stretch in stretches {
            let earlier = (*stretch.start() > 1).then(|| Snapshot::at(store, stretch.start() - 1)).transpose()?;
            earlier.iter().try_for_each(|earlier| before.catch_up(earlier))?;
            after.catch_up(&Snapshot::at(store, *stretch.end())?)?;
            run.add_changes(earlier.as_ref(), &before, &after);
        }
        Ok(run)
    }

    fn add_changes(&mut self, earlier: Option<&Snapshot>, before: &Ledger, after: &Ledger) {
        self.keyless_removed += before.keyless().count().saturating_sub(after.keyless().count());
        let added = after.entries.keys().filter(|key| !before.entries.contains_key(*key));
        for key in before.entries.keys().chain(added) {
            let (old, new) = (before.entries.get(key), after.entries.get(key));
            if are_alike(old, new) {
                continue;
            }
            let first_change =
                || Change { before: earlier.cloned().zip(old.cloned()), after: None, contents: Vec::new() };
            let change = self.changes.entry(key.clone()).or_insert_with(first_change);
            change.after = after.source_of(key).cloned();
            change.contents.extend(change.after.iter().map(|source| (source.digest, source.fingerprint.bytes())));
        }
    }

    /// What is left to undo in a version that has this ledger.
    fn plan(&self, ledger: &Ledger) -> Undoing {
        let mut undoing = Undoing::default();
        for (key, change) in &self.changes {
            let (now, earlier) = (ledger.source_of(key), change.earlier_source());
            let is_as_left = match (now, &change.after) {
                // Other fixes since do not make the content good.
                (Some(now), Some(after)) if earlier.is_none_or(|earlier| earlier.digest != after.digest) => {
                    now.digest == after.digest
                }
                (Some(now), Some(after)) => now.gives_same_rows_as(after),
                (_, after) => after.is_none() && !ledger.entries.contains_key(key),
            };
            let is_undone = are_alike(ledger.entries.get(key), change.before.as_ref().map(|(_, entry)| entry));
            match (is_undone, is_as_left, &change.before) {
                (true, ..) => continue,
                (_, false, _) => undoing.changed_since.push(key.clone()),
                (_, true, Some(_)) => undoing.put_back.push(key.clone()),
                (_, true, None) => undoing.taken_out.push(key.clone()),
            }
            let leaving = now.filter(|now| is_as_left && earlier.is_none_or(|earlier| earlier.digest != now.digest));
            undoing.leaving.extend(leaving.map(|source| (key.clone(), source.clone())));
        }
        undoing
    }

    /// The hold for a key that is being undone. It takes over from one that a later run's undo has left.
    fn hold_for(&self, key: &str, ledger: &Ledger) -> Hold {
        let change = &self.changes[key];
        let path = change.after.as_ref().or(change.earlier_source()).map_or(key, |source| &source.path);
        let mut hold = Hold {
            run: self.id.as_str().into(),
            later_runs: Vec::new(),
            path: path.into(),
            contents: change.contents.clone(),
            kept: change.earlier_source().map(|source| source.digest),
        };
        if let Some(later) = ledger.hold_on(key) {
            hold.later_runs = later.later_runs.iter().chain([&later.run]).cloned().collect();
            hold.path.clone_from(&later.path);
            hold.contents.extend(&later.contents);
        }
        hold
    }

    /// Writes the earlier rows of these keys again.
    fn copy_earlier_rows(&self, keys: &[Box<str>], writer: &mut Writer) -> Result<()> {
        let mut by_version = BTreeMap::new();
        for (ticket, key) in keys.iter().enumerate() {
            let (snapshot, entry) = self.changes[key].before.as_ref().expect("only such keys are put back");
            by_version.entry(snapshot.version()).or_insert((snapshot, Vec::new())).1.push((ticket, &**key, entry));
        }
        by_version.values().try_for_each(|(snapshot, datasets)| writer.copy_unchanged(snapshot, datasets))
    }
}

impl Change {
    fn earlier_source(&self) -> Option<&Source> {
        self.before.as_ref()?.1.source.as_ref()
    }
}

/// No run changes rows from Python, other than by replacing or removing them.
fn are_alike(one: Option<&Entry>, other: Option<&Entry>) -> bool {
    match (one.map(|entry| &entry.source), other.map(|entry| &entry.source)) {
        (Some(Some(one)), Some(Some(other))) => one.gives_same_rows_as(other),
        (None, None) | (Some(None), Some(None)) => true,
        _ => false,
    }
}

/// The versions in which a run may have changed datasets. Neighbours from one step are taken together.
fn stretches_of(id: &str, history: &[HistoryEntry]) -> Vec<RangeInclusive<u64>> {
    let is_own = |entry: &&HistoryEntry| {
        entry.note.action != "compact" && entry.note.run_id.as_deref().is_some_and(|other| is_same_run(id, other))
    };
    let own: Vec<&HistoryEntry> = history.iter().filter(is_own).collect();
    let stretches = own.chunk_by(|one, next| one.version + 1 == next.version && one.note.step == next.note.step);
    stretches.map(|stretch| stretch[0].version..=stretch[stretch.len() - 1].version).collect()
}

impl Table {
    /// Undoes a run in one commit, unless `allow` refuses what that would do.
    pub fn undo(&mut self, run: &PastRun, mut allow: impl FnMut(&Undoing) -> Result<()>) -> Result<Undoing> {
        let mut ledger = Ledger::default();
        self.retrying(|table| {
            table.update_ledger(&mut ledger)?;
            let undoing = run.plan(&ledger);
            allow(&undoing)?;
            let mut holds = ledger.holds_in_force();
            let mut outgoing: Vec<Address> = Vec::new();
            for key in undoing.put_back.iter().chain(&undoing.taken_out) {
                holds.insert(key.clone(), run.hold_for(key, &ledger));
                outgoing.extend(ledger.entries.get(key).into_iter().flat_map(|entry| &entry.rows));
            }

            let mut writer = Writer::new(table, &TableOptions::default().for_stored_rows());
            run.copy_earlier_rows(&undoing.put_back, &mut writer)?;
            if let Some(failure) = writer.adapt_to(table)?.into_iter().find_map(|refit| refit.fit.err()) {
                return Err(Error::stopped(format!("nothing was undone: {}", failure.message)).hint(failure.hint));
            }
            let counts = [("put_back", undoing.put_back.len()), ("removed", undoing.taken_out.len())];
            let note = Note::of("undo").with_counts(counts);
            Ok(writer.commit_with_holds(table, &outgoing, Some(&holds), &note)?.with_result(undoing))
        })
    }

    /// Lifts the holds that undoing a run has left. Returns the run's whole id, and their keys.
    pub fn release(&mut self, typed_id: &str) -> Result<(String, Vec<Box<str>>)> {
        self.retrying(|table| {
            let holds = table.snapshot()?.holds()?;
            let runs_of = |hold: &'_ Hold| [&hold.run].into_iter().chain(&hold.later_runs).cloned().collect::<Vec<_>>();
            let runs: BTreeSet<Box<str>> = holds.values().flat_map(runs_of).collect();
            let id = find_run(runs.iter().map(|id| &**id), typed_id)?.ok_or_else(|| {
                Error::usage(format!("nothing is on hold for the run {typed_id}")).hint("`ndkeep info` lists the holds")
            })?;
            let (lifted, kept): (Holds, Holds) =
                holds.into_iter().partition(|(_, hold)| runs_of(hold).iter().any(|run| is_same_run(id, run)));
            let attempt = table.set_holds(&kept, &Note::of("release").with_counts([("released", lifted.len())]))?;
            Ok(attempt.with_result((id.into(), lifted.into_keys().collect())))
        })
    }
}
