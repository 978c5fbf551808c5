//! Reads the source files again, and compares them with their rows.

use std::collections::{BTreeMap, HashMap, HashSet};

use ndkeep_decode::dataset::compare::fingerprint;
use ndkeep_decode::failure::Failure;

use crate::error::Result;
use crate::recipe::{Load, Recipe};
use crate::run::Progress;
use crate::run::listing::inventory::Listed;
use crate::run::listing::whereabouts::Sources;
use crate::table::{Detail, Entry, Ledger, Problem, Query, Scan, Snapshot};
use crate::workers::{Ending, Event, Pool, Task};

/// A dataset, and the listed file to hold it against.
pub struct Pair<'a> {
    pub key: &'a str,
    pub entry: &'a Entry,
    /// The position of the step that takes the file.
    pub step: usize,
    pub file: &'a Listed,
}

pub enum Likeness {
    /// With whether the rows hold all that the file does.
    Same {
        is_complete: bool,
    },
    /// The file is the one that was stored, and gives other rows.
    RowsDiffer,
    FileChanged,
    FileChanging,
    FileFails(Failure),
}

pub struct Comparison {
    pub compared: usize,
    /// The datasets whose own file the recipe does not list.
    pub without_file: usize,
    pub problems: Vec<Problem>,
}

/// What comparing needs.
pub struct Audit<'a> {
    pub recipe: &'a Recipe,
    pub sources: &'a Sources,
    pub pool: &'a mut Pool,
    pub progress: &'a mut dyn Progress,
}

pub fn compare_with_sources(
    recipe: &Recipe,
    snapshot: &Snapshot,
    (pool, progress): (&mut Pool, &mut dyn Progress),
) -> Result<Comparison> {
    let sources = Sources::of_every_step(recipe, snapshot.store())?;
    let ledger = Ledger::of(snapshot)?;
    let pairs: Vec<Pair> =
        ledger.entries.iter().filter_map(|(key, entry)| Pair::of(recipe, &sources, key, entry)).collect();
    let mut problems = Vec::new();
    let mut audit = Audit { recipe, sources: &sources, pool, progress };
    audit.compare(snapshot, &pairs, |pair, likeness| problems.extend(likeness.as_problem(pair)))?;
    problems.extend(files_without_row(&sources, &ledger).into_iter().map(|(key, (_, file))| has_no_row(key, file)));
    let without_file = ledger.entries.len() - pairs.len() + ledger.keyless().count();
    Ok(Comparison { compared: pairs.len(), without_file, problems })
}

/// For each key that the table lacks, the file that would get it, and the position of its step.
pub fn files_without_row<'a>(sources: &'a Sources, ledger: &Ledger) -> BTreeMap<&'a str, (usize, &'a Listed)> {
    let mut best: BTreeMap<&str, (usize, &Listed)> = BTreeMap::new();
    for (step, files) in sources.inventory.0.iter().enumerate() {
        for file in files.files.iter().filter(|file| !file.is_excluded) {
            let Some(key) = file.key().filter(|key| !ledger.entries.contains_key(*key)) else { continue };
            // At equal rank the later step wins, as a correction does.
            if best.get(key).is_none_or(|(_, rival)| rival.rank() <= file.rank()) {
                best.insert(key, (step, file));
            }
        }
    }
    best
}

pub fn has_no_row(key: &str, file: &Listed) -> Problem {
    Problem::new(key, format!("{} has no row", file.file.path))
}

impl<'a> Pair<'a> {
    /// With the dataset's own file, if the recipe lists that under the same key.
    pub fn of(recipe: &Recipe, sources: &'a Sources, key: &'a str, entry: &'a Entry) -> Option<Self> {
        let source = entry.source.as_ref()?;
        let mut takers = sources.own_file(source);
        takers.retain(|(_, file)| file.key() == Some(key));
        // Two steps may take one file with different options.
        let has_same_options = |(step, _): &&(usize, &Listed)| load_of(recipe, *step).read.digest() == *source.options;
        let &(step, file) =
            if takers.len() > 1 { takers.iter().find(has_same_options) } else { None }.or(takers.first())?;
        Some(Self { key, entry, step, file })
    }
}

/// The step at a position that has listed a file.
pub fn load_of(recipe: &Recipe, step: usize) -> &Load {
    recipe.steps[step].load().expect("only such a step lists files")
}

impl Likeness {
    pub fn as_problem(&self, pair: &Pair) -> Option<Problem> {
        let path = &pair.file.file.path;
        let message = match self {
            Self::Same { .. } => return None,
            Self::RowsDiffer => format!("its rows differ from what {path} gives with this recipe"),
            Self::FileChanged => format!("{path} has changed since it was stored"),
            Self::FileChanging => format!("{path} is changing"),
            Self::FileFails(failure) => format!("{path} fails now: {}", failure.message),
        };
        Some(Problem::new(pair.key, message))
    }
}

impl Audit<'_> {
    /// Goes step by step, and within a step in the order of the paths.
    pub fn compare<'p, 'a>(
        &mut self,
        snapshot: &Snapshot,
        pairs: &'p [Pair<'a>],
        mut each: impl FnMut(&'p Pair<'a>, Likeness),
    ) -> Result<()> {
        let mut pairs: Vec<&Pair> = pairs.iter().collect();
        pairs.sort_unstable_by_key(|pair| (pair.step, &pair.file.file.path));
        for pairs in pairs.chunk_by(|left, right| left.step == right.step) {
            self.progress.begin(&self.recipe.steps[pairs[0].step].name, "comparing", pairs.len());
            let outcome = self.compare_within_step(snapshot, pairs, &mut each);
            self.progress.end();
            outcome?;
        }
        Ok(())
    }

    fn compare_within_step<'p, 'a>(
        &mut self,
        snapshot: &Snapshot,
        pairs: &[&'p Pair<'a>],
        each: &mut impl FnMut(&'p Pair<'a>, Likeness),
    ) -> Result<()> {
        let read = &load_of(self.recipe, pairs[0].step).read;
        // Attributes that the recipe adds may hold the date of the run, so they are left out on both sides.
        let ignored = read.attribute_names();
        let mut scan = Scan::new(snapshot, &Query::default())?;
        scan.restrict(pairs.iter().flat_map(|pair| pair.entry.rows.iter().copied()));
        let mut addresses = scan.addresses()?.into_iter();
        let mut stored = HashMap::new();
        scan.for_each_dataset(Detail::Everything, |dataset| {
            stored.extend(addresses.next().map(|address| (address, fingerprint(&dataset, &ignored))));
            Ok(())
        })?;

        let files: Vec<_> = pairs.iter().map(|pair| &pair.file.file).collect();
        let task = |job: usize| {
            Ok(Task::Read { name: files[job].name().into(), attributes: read.attributes(&files[job].path)? })
        };
        let mut parts = Vec::new();
        let mut is_complete = true;
        self.pool.process((&self.sources.archive, &files), (&read.shaping, read.timeout), task, |job, event| {
            let entry = pairs[job].entry;
            let likeness = match event {
                Event::Part { dataset, is_complete: so_far, .. } => {
                    parts.push(fingerprint(&dataset, &ignored));
                    is_complete = so_far;
                    return Ok(());
                }
                Event::End(Ending::Failed(failure)) => Likeness::FileFails(failure),
                Event::End(Ending::StillChanging) => Likeness::FileChanging,
                Event::End(Ending::Done { digest, .. }) => {
                    // Compaction may change the order of a split file's rows.
                    let rows: HashSet<_> = entry.rows.iter().map(|row| &stored[row]).collect();
                    if entry.source.as_ref().is_some_and(|source| source.digest != digest) {
                        Likeness::FileChanged
                    } else if entry.rows.len() == parts.len() && parts.iter().all(|part| rows.contains(part)) {
                        Likeness::Same { is_complete }
                    } else {
                        Likeness::RowsDiffer
                    }
                }
            };
            each(pairs[job], likeness);
            parts.clear();
            self.progress.advance();
            Ok(())
        })
    }
}
