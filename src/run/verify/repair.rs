//! `verify --repair`: reads again the datasets that are damaged or differ from their files, in one commit.

use std::sync::Arc;

use ndkeep_decode::failure::Failure;

use super::compare::{Audit, Likeness, Pair, files_without_row, has_no_row, load_of};
use crate::error::{Error, Result};
use crate::recipe::{Policy, Recipe};
use crate::run::Progress;
use crate::run::listing::inventory::Listed;
use crate::run::listing::whereabouts::{Sources, Whereabouts};
use crate::runtime::stage;
use crate::sources::Digest;
use crate::table::{
    Address, Entry, Findings, Ledger, Mended, Note, Problem, Salvage, Snapshot, Source, Store, Table, Writer,
};
use crate::workers::{Ending, Event, Pool, Task};

#[derive(Default)]
pub struct Repaired {
    pub mended: Vec<Mended>,
    /// The keys of the datasets that were read again.
    pub read_again: Vec<String>,
    /// The damaged datasets that could not be, and are no longer in the table.
    pub removed: Vec<Problem>,
    /// Those that stay as they are, and the files that have no row.
    pub left: Vec<Problem>,
    /// How many sound datasets were compared with their files.
    pub compared: usize,
}

/// Whether a damaged dataset may yet be read again, by a later repair.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Hope {
    None,
    InItsFile,
}

/// A file to read in the place of a dataset.
struct Reread<'a> {
    key: &'a str,
    /// `None` when the table does not tell which dataset it had.
    entry: Option<&'a Entry>,
    step: usize,
    file: &'a Listed,
    /// Whether the file may take the place with other content than was stored.
    may_differ: bool,
}

struct Repair<'a> {
    recipe: &'a Recipe,
    sources: &'a Sources,
    findings: &'a Findings,
    force: bool,
    rereads: Vec<Reread<'a>>,
    /// The rows that the commit takes out.
    outgoing: Vec<Address>,
    result: Repaired,
}

/// Without `force`, nothing is removed of which any bytes are left, unless its file has given it back.
pub fn repair(
    recipe: &Recipe,
    store: Arc<Store>,
    force: bool,
    (pool, progress): (&mut Pool, &mut dyn Progress),
) -> Result<Repaired> {
    let sources = Sources::of_every_step(recipe, &store)?;
    let (mut table, mended) = Table::open_mended(store, force)?;
    let has_lost_version = mended.iter().any(|mended| matches!(mended, Mended::SetAside(_)));
    let snapshot = if has_lost_version { table.current.clone() } else { Some(table.snapshot()?) };
    let findings = snapshot.as_ref().map(Snapshot::verify).transpose()?.unwrap_or_default();
    let salvage = snapshot.as_ref().map(Salvage::of).transpose()?.unwrap_or_default();
    if let Some(row) = salvage.unnamed.iter().find(|row| !findings.is_damaged(row)) {
        return Err(Error::stopped(format!("{row} could be read only some of the time")).hint("run the repair again"));
    }
    let result = Repaired { mended, ..Repaired::default() };
    let mut repair = Repair {
        recipe,
        sources: &sources,
        findings: &findings,
        force,
        rereads: Vec::new(),
        outgoing: Vec::new(),
        result,
    };

    sources.learn_moves(&salvage.ledger, &vec![Vec::new(); recipe.steps.len()]);
    let sound = repair.plan_damaged(&salvage.ledger);
    repair.plan_unnamed(&salvage, has_lost_version);
    if let Some(snapshot) = &snapshot {
        let mut audit = Audit { recipe, sources: &sources, pool, progress };
        audit.compare(snapshot, &sound, |pair, likeness| repair.plan_sound(pair, likeness))?;
        repair.result.compared = sound.len();
    }
    let mut writer = Writer::new(&table, recipe.table.options, false);
    repair.read_files(&mut writer, pool, progress)?;
    repair.commit(&mut writer, &mut table)?;

    let mut result = repair.result;
    result.read_again.sort_unstable();
    result.removed.sort_by(|left, right| left.dataset.cmp(&right.dataset));
    result.left.sort_by(|left, right| left.dataset.cmp(&right.dataset));
    Ok(result)
}

impl<'a> Repair<'a> {
    /// Finds each damaged dataset a file, or gives it up. Returns the sound ones that have a file to compare with.
    fn plan_damaged(&mut self, ledger: &'a Ledger) -> Vec<Pair<'a>> {
        const NO_FILE: &str = "it was not loaded from a file";
        let mut sound = Vec::new();
        for (key, entry) in &ledger.entries {
            let own = Pair::of(self.recipe, self.sources, key, entry);
            let damaged: Vec<Address> =
                entry.rows.iter().copied().filter(|row| self.findings.is_damaged(row)).collect();
            if damaged.is_empty() {
                sound.extend(own);
                continue;
            }
            let Some(source) = &entry.source else {
                self.give_up(key, &damaged, NO_FILE, Hope::None);
                continue;
            };
            match (self.copy_of(key, source, own.as_ref()), own) {
                (Some((step, file)), _) => {
                    self.rereads.push(Reread { key, entry: Some(entry), step, file, may_differ: false })
                }
                (None, Some(own)) => self.reread_own(&own),
                (None, None) => {
                    let path = &source.path;
                    let (reason, hope) = match self.sources.whereabouts(source, |_| true) {
                        Whereabouts::Gone => (format!("its file {path} is gone"), Hope::None),
                        Whereabouts::Doubtful(_) => {
                            (format!("its file {path} is gone, or out of reach"), Hope::InItsFile)
                        }
                        Whereabouts::NotGone => (format!("this recipe does not take its file {path}"), Hope::InItsFile),
                    };
                    self.give_up(key, &entry.rows, &reason, hope);
                }
            }
        }
        for row in ledger.keyless().filter(|row| self.findings.is_damaged(row)) {
            self.give_up(&row.to_string(), &[row], NO_FILE, Hope::None);
        }
        sound
    }

    /// A file that may have the stored content where the dataset's own cannot, as after a move.
    fn copy_of(&self, key: &'a str, source: &Source, own: Option<&Pair>) -> Option<(usize, &'a Listed)> {
        let has_size =
            |file: &Listed| file.file.fingerprint.as_ref().is_ok_and(|now| now.size == source.fingerprint.size);
        if own.is_some_and(|own| has_size(own.file)) {
            return None;
        }
        let steps = self.sources.inventory.0.iter().enumerate();
        let listed = steps.flat_map(|(step, files)| files.with_key(key).map(move |file| (step, file)));
        let copies = listed.filter(|(_, file)| !file.is_excluded && file.rank() == source.rank && has_size(file));
        copies.max_by_key(|(_, file)| {
            file.file.fingerprint.as_ref().is_ok_and(|now| now.vouches_for(&source.fingerprint))
        })
    }

    /// `ingest` never replaces a dataset by a changed file, so there it takes `--force`, or a dataset that is lost.
    /// Nor does any step take a file that is younger than `min_age`.
    fn may_differ(&self, pair: &Pair) -> bool {
        let load = load_of(self.recipe, pair.step);
        let is_arriving = pair.file.file.fingerprint.as_ref().is_ok_and(|now| now.is_younger_than(load.min_age));
        let is_lost = pair.entry.rows.iter().all(|row| self.findings.is_lost(row));
        self.force || !is_arriving && (load.policy != Policy::Ingest || is_lost)
    }

    fn reread_own(&mut self, pair: &Pair<'a>) {
        let &Pair { key, entry, step, file } = pair;
        self.rereads.push(Reread { key, entry: Some(entry), step, file, may_differ: self.may_differ(pair) });
    }

    fn plan_sound(&mut self, pair: &Pair<'a>, likeness: Likeness) {
        match likeness {
            Likeness::RowsDiffer => self.reread_own(pair),
            Likeness::FileChanged if self.may_differ(pair) => self.reread_own(pair),
            Likeness::FileChanged => self.result.left.extend(likeness.as_problem(pair).map(|problem| Problem {
                message: format!("{}; --force replaces the dataset", problem.message),
                ..problem
            })),
            _ => self.result.left.extend(likeness.as_problem(pair)),
        }
    }

    /// Where nothing tells which datasets are damaged, they are among the listed files that have no row.
    fn plan_unnamed(&mut self, salvage: &'a Salvage, has_lost_version: bool) {
        let mut are_all_removed = true;
        for rows in salvage.unnamed.chunk_by(|left, right| left.fragment == right.fragment) {
            let reason = format!("nothing tells which datasets its {} row(s) were", rows.len());
            are_all_removed &= self.give_up(&format!("fragment {}", rows[0].fragment), rows, &reason, Hope::None);
        }
        let may_add = are_all_removed && (has_lost_version || !salvage.unnamed.is_empty());
        for (key, (step, file)) in files_without_row(self.sources, &salvage.ledger) {
            if may_add {
                self.rereads.push(Reread { key, entry: None, step, file, may_differ: true });
            } else {
                self.result.left.push(has_no_row(key, file));
            }
        }
    }

    /// Returns whether the rows are removed.
    fn give_up(&mut self, label: &str, rows: &[Address], reason: &str, hope: Hope) -> bool {
        let is_lost = rows.iter().all(|row| self.findings.is_lost(row));
        let message = format!("it is {}, and {reason}", if is_lost { "lost" } else { "damaged" });
        let is_removed = self.force || is_lost && hope == Hope::None;
        if is_removed {
            self.outgoing.extend(rows);
            self.result.removed.push(Problem::new(label, message));
        } else {
            self.result.left.push(Problem::new(label, format!("{message}; --force removes it")));
        }
        is_removed
    }

    fn could_not_read(&mut self, reread: &Reread, cause: &str) {
        let reason = format!("{} {cause}", reread.file.file.path);
        match reread.entry.filter(|entry| entry.rows.iter().any(|row| self.findings.is_damaged(row))) {
            Some(entry) => drop(self.give_up(reread.key, &entry.rows, &reason, Hope::InItsFile)),
            None => self.result.left.push(Problem::new(reread.key, reason)),
        }
    }

    fn read_files(&mut self, writer: &mut Writer, pool: &mut Pool, progress: &mut dyn Progress) -> Result<()> {
        let mut rereads = std::mem::take(&mut self.rereads);
        rereads.sort_unstable_by_key(|reread| (reread.step, &reread.file.file.path));
        let mut first_ticket = 0;
        for rereads in rereads.chunk_by(|left, right| left.step == right.step) {
            let step = rereads[0].step;
            let read = &load_of(self.recipe, step).read;
            let options: Arc<str> = read.digest().into();
            let files: Vec<_> = rereads.iter().map(|reread| &reread.file.file).collect();
            let task = |job: usize| {
                Ok(Task::Read { name: files[job].name().into(), attributes: read.attributes(&files[job].path)? })
            };
            let mut misfit: Option<Failure> = None;
            progress.begin(&self.recipe.steps[step].name, "reading", files.len());
            let outcome =
                pool.process((&self.sources.archive, &files), (&read.shaping, read.timeout), task, |job, event| {
                    let (reread, ticket) = (&rereads[job], first_ticket + job);
                    let ending = match event {
                        Event::Part { dataset, digest, part, is_complete } if misfit.is_none() => {
                            let source = self.source_of(reread, digest, &options, is_complete);
                            misfit = writer.add(ticket, dataset, Some((reread.key, source, part)))?.err();
                            return Ok(());
                        }
                        Event::Part { .. } => return Ok(()),
                        Event::End(ending) => misfit.take().map_or(ending, Ending::Failed),
                    };
                    progress.advance();
                    if !self.accept(reread, ending) {
                        writer.withdraw(ticket);
                    }
                    Ok(())
                });
            progress.end();
            outcome?;
            first_ticket += rereads.len();
        }
        Ok(())
    }

    fn source_of(&self, reread: &Reread, digest: Digest, options: &Arc<str>, is_complete: bool) -> Source {
        let was_corrected = reread.entry.and_then(|entry| entry.source.as_ref()).map(|stored| stored.corrected);
        Source {
            path: reread.file.file.path.clone(),
            fingerprint: reread.file.file.fingerprint.clone().unwrap_or_default(),
            digest,
            rank: reread.file.rank(),
            corrected: was_corrected.unwrap_or(load_of(self.recipe, reread.step).policy == Policy::Correct),
            options: options.clone(),
            root: Some(self.sources.roots.name.clone()),
            is_complete: Some(is_complete),
        }
    }

    /// Returns whether what was read takes the dataset's place.
    fn accept(&mut self, reread: &Reread, ending: Ending) -> bool {
        let stored = reread.entry.and_then(|entry| entry.source.as_ref());
        let cause = match ending {
            Ending::Done { digest, .. }
                if reread.may_differ || stored.is_some_and(|stored| stored.digest == digest) =>
            {
                self.outgoing.extend(reread.entry.iter().flat_map(|entry| &entry.rows));
                self.result.read_again.push(reread.key.into());
                return true;
            }
            Ending::Done { .. } => "has other content than was stored".into(),
            Ending::StillChanging => "is changing".into(),
            Ending::Failed(failure) => format!("fails now: {} ({})", failure.message, failure.hint),
        };
        self.could_not_read(reread, &cause);
        false
    }

    /// The rows' addresses are those of the version that was checked, so only that one may be followed.
    fn commit(&self, writer: &mut Writer, table: &mut Table) -> Result<()> {
        if let Some(failure) = writer.settle(table)?.into_iter().find_map(|(_, fitted)| fitted.err()) {
            return Err(Error::stopped(format!("nothing was repaired: {}", failure.message)).hint(failure.hint));
        }
        let counts = [("replaced", self.result.read_again.len()), ("removed", self.result.removed.len())];
        let note = Note { recipe: Some(self.recipe.name.clone()), ..Note::of("repair").counting(counts) };
        stage("before-repair");
        if writer.commit(table, &self.outgoing, &note)? {
            return Ok(());
        }
        Err(Error::stopped("another writer changed the table during the repair, so nothing was replaced")
            .hint("run the repair again while no other job writes"))
    }
}
