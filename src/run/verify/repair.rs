//! `verify --repair`: reads again the datasets that are damaged or differ from their files, in one commit.

use std::sync::Arc;

use ndkeep_decode::failure::Failure;

use super::RepairSummary;
use super::compare::{Likeness, Pair, compare_pairs, files_without_row, no_row_problem};
use crate::error::{Error, Result};
use crate::recipe::{Policy, Recipe};
use crate::run::listing::Sources;
use crate::run::listing::inventory::{KnownDigests, ListedFile};
use crate::run::listing::whereabouts::{TakenFile, Whereabouts};
use crate::run::progress::{Activity, Progress, with_progress};
use crate::runtime::stage;
use crate::table::{
    Address, Attempt, Entry, Findings, Ledger, Mended, Note, Origin, Problem, Salvage, Snapshot, Source, Store, Table,
    Writer,
};
use crate::workers::{Ending, Event, Part, Pool, Subject};

const NO_FILE: &str = "it was not loaded from a file";

/// What a repair has done, and what it has left.
pub struct Repaired {
    pub summary: RepairSummary,
    /// The datasets that stay as they are, and the files that have no row.
    pub left: Vec<Problem>,
    /// How many sound datasets were compared with their files.
    pub compared: usize,
}

/// Whether a later repair could still get a damaged dataset back.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Prospect {
    NoFileLeft,
    FileMayReturn,
}

/// A file to read in the place of a dataset.
struct Reread<'a> {
    key: &'a str,
    /// `None` when the table does not tell which dataset it had.
    entry: Option<&'a Entry>,
    taken: TakenFile<'a>,
    /// Whether the file may take the place with other content than was stored.
    may_differ: bool,
}

/// A repair as it is planned and carried out.
struct Repair<'a> {
    recipe: &'a Recipe,
    sources: &'a Sources,
    findings: &'a Findings,
    force: bool,
    rereads: Vec<Reread<'a>>,
    /// The rows that the commit takes out.
    outgoing: Vec<Address>,
    repaired: Vec<String>,
    removed: Vec<Problem>,
    left: Vec<Problem>,
}

/// Mends what needs no source file, plans what to read again or give up, reads, and commits.
pub fn repair_newest(
    store: &Arc<Store>,
    recipe: &Recipe,
    force: bool,
    pool: &mut Pool,
    progress: &mut dyn Progress,
) -> Result<Repaired> {
    let sources = Sources::of_every_step(recipe, store, pool, progress)?;
    let (mut table, mended) = Table::open_mended(store.clone(), force)?;
    let has_lost_version = mended.iter().any(|mended| matches!(mended, Mended::SetAside(_)));
    // If the only version was set aside, there is no table left, and the repair makes it again.
    let snapshot = if has_lost_version { table.current.clone() } else { Some(table.snapshot()?) };
    let findings = snapshot.as_ref().map(Snapshot::verify).transpose()?.unwrap_or_default();
    let salvage = Salvage::of(snapshot.as_ref())?;
    if let Some(row) = salvage.unnamed.iter().find(|row| !findings.is_damaged(row)) {
        return Err(Error::stopped(format!("{row} could be read only some of the time")).hint("run the repair again"));
    }
    sources.learn_moves(&salvage.ledger, &KnownDigests::default());

    let mut repair = Repair::new(recipe, &sources, &findings, force);
    let sound = repair.plan_damaged(&salvage.ledger);
    repair.plan_unnamed(&salvage, has_lost_version);
    if let Some(snapshot) = &snapshot {
        let plan_sound = |pair: &_, likeness| repair.plan_sound(pair, likeness);
        compare_pairs(&sound, snapshot, &sources.archive, pool, progress, plan_sound)?;
    }

    let mut writer = Writer::new(&table, &recipe.table.options);
    repair.read_files(&mut writer, pool, progress)?;
    repair.commit(&mut writer, &mut table)?;
    Ok(repair.into_result(&mended, sound.len()))
}

impl<'a> Repair<'a> {
    fn new(recipe: &'a Recipe, sources: &'a Sources, findings: &'a Findings, force: bool) -> Self {
        Self {
            recipe,
            sources,
            findings,
            force,
            rereads: Vec::new(),
            outgoing: Vec::new(),
            repaired: Vec::new(),
            removed: Vec::new(),
            left: Vec::new(),
        }
    }

    /// Finds each damaged dataset a file, or gives it up. Returns the sound ones that have a file to compare with.
    fn plan_damaged(&mut self, ledger: &'a Ledger) -> Vec<Pair<'a>> {
        let mut sound = Vec::new();
        for (key, entry) in &ledger.entries {
            let own = Pair::with_own_file(self.recipe, self.sources, key, entry);
            let is_held = ledger.hold_on(key).is_some();
            let damaged: Vec<Address> =
                entry.rows.iter().copied().filter(|row| self.findings.is_damaged(row)).collect();
            if damaged.is_empty() {
                sound.extend(own.filter(|_| !is_held));
                continue;
            }
            let Some(source) = &entry.source else {
                self.give_up(key, &damaged, NO_FILE, Prospect::NoFileLeft);
                continue;
            };
            if let Some(taken) = self.find_copy(key, source, own.as_ref()) {
                self.rereads.push(Reread { key, entry: Some(entry), taken, may_differ: false });
            } else if is_held {
                let reason = "it is on hold, so its file may not replace it before `ndkeep undo --release`";
                self.give_up(key, &entry.rows, reason, Prospect::FileMayReturn);
            } else if let Some(own) = own {
                self.reread_own_file(&own);
            } else {
                self.give_up_unlisted(key, entry, source);
            }
        }
        for row in ledger.keyless().filter(|row| self.findings.is_damaged(row)) {
            self.give_up(&row.to_string(), &[row], NO_FILE, Prospect::NoFileLeft);
        }
        sound
    }

    /// A file that may have the stored content where the dataset's own cannot, as after a move.
    fn find_copy(&self, key: &'a str, source: &Source, own: Option<&Pair>) -> Option<TakenFile<'a>> {
        let has_size =
            |file: &ListedFile| file.fingerprint().is_some_and(|now| now.may_have_size(source.fingerprint.size));
        if own.is_some_and(|own| has_size(own.taken.file)) {
            return None;
        }
        let mut copies = Vec::new();
        for (step, load) in self.recipe.loading_steps() {
            for file in self.sources.inventory.of(step).with_key(key) {
                if !file.is_excluded && file.rank() == source.rank && has_size(file) {
                    copies.push(TakenFile { step, load, file });
                }
            }
        }
        // One that also has the stored time is the likeliest.
        copies
            .into_iter()
            .max_by_key(|copy| copy.file.fingerprint().is_some_and(|now| now.matches(&source.fingerprint)))
    }

    /// Whether a dataset's own file may replace it with other content than was stored.
    ///
    /// `ingest` never replaces a dataset by a changed file, so there it takes `--force`, or a dataset that is lost.
    /// Nor does any step take a file that is younger than `min_age`.
    fn may_differ(&self, pair: &Pair) -> bool {
        let TakenFile { load, file, .. } = pair.taken;
        let is_arriving = file.fingerprint().is_some_and(|now| now.is_younger_than(load.min_age));
        let is_lost = self.are_lost(&pair.entry.rows);
        self.force || !is_arriving && (load.policy != Policy::Ingest || is_lost)
    }

    fn reread_own_file(&mut self, pair: &Pair<'a>) {
        let may_differ = self.may_differ(pair);
        self.rereads.push(Reread { key: pair.key, entry: Some(pair.entry), taken: pair.taken, may_differ });
    }

    fn plan_sound(&mut self, pair: &Pair<'a>, likeness: Likeness) {
        let Some(mut problem) = likeness.as_problem(pair) else { return };
        match likeness {
            Likeness::RowsDiffer => self.reread_own_file(pair),
            Likeness::FileChanged if self.may_differ(pair) => self.reread_own_file(pair),
            Likeness::FileChanged => {
                problem.message += "; --force replaces the dataset";
                self.left.push(problem);
            }
            _ => self.left.push(problem),
        }
    }

    /// Where nothing tells which datasets are damaged, they are among the listed files that have no row.
    fn plan_unnamed(&mut self, salvage: &'a Salvage, has_lost_version: bool) {
        let mut are_all_removed = true;
        for rows in salvage.unnamed.chunk_by(|left, right| left.fragment == right.fragment) {
            are_all_removed &= self.may_remove(rows, Prospect::NoFileLeft);
            let reason = format!("nothing tells which datasets its {} row(s) were", rows.len());
            self.give_up(&format!("fragment {}", rows[0].fragment), rows, &reason, Prospect::NoFileLeft);
        }
        // While an unnamed row stays, adding a file could double it.
        let may_add = are_all_removed && (has_lost_version || !salvage.unnamed.is_empty());
        for (key, taken) in files_without_row(self.recipe, self.sources, &salvage.ledger) {
            if may_add {
                self.rereads.push(Reread { key, entry: None, taken, may_differ: true });
            } else {
                self.left.push(no_row_problem(key, taken.file));
            }
        }
    }

    fn are_lost(&self, rows: &[Address]) -> bool {
        rows.iter().all(|row| self.findings.is_lost(row))
    }

    fn may_remove(&self, rows: &[Address], prospect: Prospect) -> bool {
        self.force || self.are_lost(rows) && prospect == Prospect::NoFileLeft
    }

    /// Removes damaged rows that no file gives back, or leaves them if that takes `--force`.
    fn give_up(&mut self, label: &str, rows: &[Address], reason: &str, prospect: Prospect) {
        let state = if self.are_lost(rows) { "lost" } else { "damaged" };
        let message = format!("it is {state}, and {reason}");
        if self.may_remove(rows, prospect) {
            self.outgoing.extend(rows);
            self.removed.push(Problem::new(label, message));
        } else {
            self.left.push(Problem::new(label, format!("{message}; --force removes it")));
        }
    }

    fn give_up_unlisted(&mut self, key: &str, entry: &Entry, source: &Source) {
        let path = &source.path;
        let whereabouts = self.sources.whereabouts(key, source, |_| true);
        let reason = match whereabouts {
            Whereabouts::Gone => format!("its file {path} is gone"),
            Whereabouts::Doubtful(_) => format!("its file {path} is gone, or out of reach"),
            Whereabouts::ThereOrUnwatched => format!("this recipe does not take its file {path}"),
        };
        let prospect = if whereabouts == Whereabouts::Gone { Prospect::NoFileLeft } else { Prospect::FileMayReturn };
        self.give_up(key, &entry.rows, &reason, prospect);
    }

    /// Reads the planned files into the writer, each with the options of its step.
    fn read_files(&mut self, writer: &mut Writer, pool: &mut Pool, progress: &mut dyn Progress) -> Result<()> {
        let mut rereads = std::mem::take(&mut self.rereads);
        rereads.sort_unstable_by_key(|reread| (reread.taken.step.position, reread.taken.file.path()));
        let mut first_ticket = 0;
        for of_step in rereads.chunk_by(|left, right| left.taken.step.position == right.taken.step.position) {
            with_progress(progress, &of_step[0].taken.step.name, Activity::Reading, of_step.len(), |progress| {
                self.read_within_step(of_step, first_ticket, writer, pool, progress)
            })?;
            first_ticket += of_step.len();
        }
        Ok(())
    }

    fn read_within_step(
        &mut self,
        rereads: &[Reread],
        first_ticket: usize,
        writer: &mut Writer,
        pool: &mut Pool,
        progress: &mut dyn Progress,
    ) -> Result<()> {
        let read = &rereads[0].taken.load.read.with_tiling(writer.tiling());
        let read_options: Arc<str> = read.digest().into();
        let files: Vec<Subject> = rereads.iter().map(|reread| reread.taken.file.subject()).collect();
        let mut misfit: Option<Failure> = None;
        pool.read_files(&self.sources.archive, &files, read, |job, event| {
            let reread = &rereads[job];
            let ticket = first_ticket + job;
            match event {
                Event::Part(part) if misfit.is_none() => {
                    let origin = self.origin_of(reread, &part, &read_options);
                    misfit = writer.add(ticket, part.dataset, Some(origin))?.err();
                }
                Event::Part(_) => {}
                Event::End { ending, .. } => {
                    progress.advance();
                    match reason_to_reject(reread, misfit.take().map_or(ending, Ending::Failed)) {
                        None => self.accept(reread),
                        Some(reason) => {
                            writer.withdraw(ticket);
                            self.reject(reread, &reason);
                        }
                    }
                }
            }
            Ok(())
        })
    }

    fn origin_of(&self, reread: &Reread, part: &Part, read_options: &Arc<str>) -> Origin {
        let TakenFile { load, file, .. } = reread.taken;
        let source = Source {
            path: file.path().into(),
            fingerprint: file.fingerprint().cloned().unwrap_or_default(),
            digest: part.digest,
            rank: file.rank(),
            corrected: reread.stored().map_or(load.policy == Policy::Correct, |stored| stored.corrected),
            options: read_options.clone(),
            root: Some(self.sources.roots.name.clone()),
            is_complete: Some(part.is_complete),
            fixed: load.read.curation.record(&part.fixes, &[]),
        };
        Origin { key: reread.key.into(), source, part: part.number }
    }

    fn accept(&mut self, reread: &Reread) {
        if let Some(entry) = reread.entry {
            self.outgoing.extend(&entry.rows);
        }
        self.repaired.push(reread.key.into());
    }

    fn reject(&mut self, reread: &Reread, reason: &str) {
        match reread.entry.filter(|entry| entry.rows.iter().any(|row| self.findings.is_damaged(row))) {
            Some(damaged) => self.give_up(reread.key, &damaged.rows, reason, Prospect::FileMayReturn),
            None => self.left.push(Problem::new(reread.key, reason)),
        }
    }

    /// The rows' addresses are those of the version that was checked, so a lost race is not tried again.
    fn commit(&self, writer: &mut Writer, table: &mut Table) -> Result<()> {
        if let Some(failure) = writer.adapt_to(table)?.into_iter().find_map(|refit| refit.fit.err()) {
            return Err(Error::stopped(format!("nothing was repaired: {}", failure.message)).hint(failure.hint));
        }
        let counts = [("replaced", self.repaired.len()), ("removed", self.removed.len())];
        let note = Note { recipe: Some(self.recipe.name.clone()), ..Note::of("repair").with_counts(counts) };
        stage("before-repair");
        match writer.commit(table, &self.outgoing, &note)? {
            Attempt::Done(()) => Ok(()),
            Attempt::LostRace => {
                Err(Error::stopped("another writer changed the table during the repair, so nothing was replaced")
                    .hint("run the repair again while no other job writes"))
            }
        }
    }

    fn into_result(mut self, mended: &[Mended], compared: usize) -> Repaired {
        self.repaired.sort_unstable();
        self.removed.sort_by(|left, right| left.dataset.cmp(&right.dataset));
        self.left.sort_by(|left, right| left.dataset.cmp(&right.dataset));
        let mended = mended.iter().map(Mended::to_string).collect();
        let summary = RepairSummary { mended, repaired: self.repaired, removed: self.removed };
        Repaired { summary, left: self.left, compared }
    }
}

impl Reread<'_> {
    fn stored(&self) -> Option<&Source> {
        self.entry?.source.as_ref()
    }
}

/// Why what was read may not take the dataset's place, if it may not.
fn reason_to_reject(reread: &Reread, ending: Ending) -> Option<String> {
    let path = reread.taken.file.path();
    match ending {
        Ending::Done { digest, .. } => {
            let is_as_stored = reread.stored().is_some_and(|stored| stored.digest == digest);
            (!is_as_stored && !reread.may_differ).then(|| format!("{path} has other content than was stored"))
        }
        Ending::StillChanging => Some(format!("{path} is changing")),
        Ending::Failed(failure) => Some(format!("{path} fails now: {} ({})", failure.message, failure.hint)),
    }
}
