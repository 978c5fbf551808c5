//! Reads source files again, and compares them with their rows.

use std::collections::{BTreeMap, HashMap, HashSet};

use ndkeep_decode::dataset::compare::fingerprint;
use ndkeep_decode::failure::Failure;
use ndkeep_decode::tiles::Tiling;

use crate::error::Result;
use crate::recipe::Recipe;
use crate::run::listing::Sources;
use crate::run::listing::inventory::ListedFile;
use crate::run::listing::whereabouts::TakenFile;
use crate::run::progress::{Activity, Progress, with_progress};
use crate::sources::Archive;
use crate::table::{Detail, Entry, Ledger, Problem, Query, Scan, Snapshot, TableFormat};
use crate::workers::{Ending, Event, Pool, Subject};

/// A stored dataset, and the listed file to hold it against.
pub struct Pair<'a> {
    pub key: &'a str,
    pub entry: &'a Entry,
    pub taken: TakenFile<'a>,
}

/// How a dataset compares with its file.
pub enum Likeness {
    /// The file gives the very rows that are stored.
    Same {
        /// Whether they hold all that the file does.
        is_complete: bool,
    },
    /// The file is the one that was stored, and gives other rows.
    RowsDiffer,
    FileChanged,
    FileChanging,
    FileFails(Failure),
}

impl<'a> Pair<'a> {
    /// Pairs a dataset with the file that it was read from, if the recipe lists that under the same key.
    pub fn with_own_file(recipe: &'a Recipe, sources: &'a Sources, key: &'a str, entry: &'a Entry) -> Option<Self> {
        let source = entry.source.as_ref()?;
        let mut takers = sources.takers_of_own_file(recipe, source);
        takers.retain(|taken| taken.file.key() == Some(key));
        let taken = match &takers[..] {
            [] => return None,
            [only] => only,
            // Two steps may take one file with different options.
            [first, ..] => takers.iter().find(|taken| taken.load.read.digest() == *source.options).unwrap_or(first),
        };
        Some(Self { key, entry, taken: *taken })
    }
}

impl Likeness {
    /// What `verify` says about the pair, unless all is well.
    pub fn as_problem(&self, pair: &Pair) -> Option<Problem> {
        let path = pair.taken.file.path();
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

/// For each listed key that the table lacks and that is not on hold, the file that would get it.
pub fn files_without_row<'a>(
    recipe: &'a Recipe,
    sources: &'a Sources,
    ledger: &Ledger,
) -> BTreeMap<&'a str, TakenFile<'a>> {
    let mut best: BTreeMap<&str, TakenFile> = BTreeMap::new();
    for (step, load) in recipe.loading_steps() {
        for file in sources.inventory.of(step).files.iter().filter(|file| !file.is_excluded) {
            let is_missing = |key: &&str| !ledger.entries.contains_key(*key) && ledger.hold_on(key).is_none();
            let Some(key) = file.key().filter(is_missing) else { continue };
            // At equal rank the later step wins, as a correction does.
            if best.get(key).is_none_or(|rival| rival.file.rank() <= file.rank()) {
                best.insert(key, TakenFile { step, load, file });
            }
        }
    }
    best
}

/// What `verify` says about a listed file whose key the table lacks.
pub fn no_row_problem(key: &str, file: &ListedFile) -> Problem {
    Problem::new(key, format!("{} has no row", file.path()))
}

/// Compares each pair, step by step and within a step in the order of the paths.
pub fn compare_pairs<'a>(
    pairs: &[Pair<'a>],
    snapshot: &Snapshot,
    archive: &Archive,
    pool: &mut Pool,
    progress: &mut dyn Progress,
    mut each: impl FnMut(&Pair<'a>, Likeness),
) -> Result<()> {
    let mut pairs: Vec<&Pair> = pairs.iter().collect();
    pairs.sort_unstable_by_key(|pair| (pair.taken.step.position, pair.taken.file.path()));
    for of_step in pairs.chunk_by(|left, right| left.taken.step.position == right.taken.step.position) {
        with_progress(progress, &of_step[0].taken.step.name, Activity::Comparing, of_step.len(), |progress| {
            compare_within_step(of_step, snapshot, archive, pool, |pair, likeness| {
                each(pair, likeness);
                progress.advance();
            })
        })?;
    }
    Ok(())
}

fn compare_within_step<'a>(
    pairs: &[&Pair<'a>],
    snapshot: &Snapshot,
    archive: &Archive,
    pool: &mut Pool,
    mut each: impl FnMut(&Pair<'a>, Likeness),
) -> Result<()> {
    // The shape of the tiles makes no difference here, but only tiles let the largest files be read.
    let tiling = (snapshot.format() == TableFormat::Tiles).then(Tiling::default);
    let read = &pairs[0].taken.load.read.with_tiling(tiling.as_ref());
    // Attributes that the recipe adds may hold the date of the run, so they are left out on both sides.
    let ignored = read.attribute_names();
    let mut scan = Scan::new(snapshot, &Query::default())?;
    scan.restrict_to(pairs.iter().flat_map(|pair| pair.entry.rows.iter().copied()));
    let mut addresses = scan.addresses()?.into_iter();
    let mut stored_rows = HashMap::new();
    scan.for_each_dataset(Detail::Everything, |dataset| {
        let address = addresses.next().expect("the same rows in the same order");
        stored_rows.insert(address, fingerprint(&dataset, &ignored)?);
        Ok(())
    })?;

    let files: Vec<Subject> = pairs.iter().map(|pair| pair.taken.file.subject()).collect();
    let mut parts = Vec::new();
    let mut is_complete = true;
    pool.read_files(archive, &files, read, |job, event| {
        let ending = match event {
            Event::Part(part) => {
                parts.push(fingerprint(&part.dataset, &ignored)?);
                is_complete = part.is_complete;
                return Ok(());
            }
            Event::End { ending, .. } => ending,
        };
        let entry = pairs[job].entry;
        // A set, because compaction may change the order of a split file's rows.
        let rows: HashSet<_> = entry.rows.iter().map(|row| &stored_rows[row]).collect();
        let has_same_rows = entry.rows.len() == parts.len() && parts.iter().all(|part| rows.contains(part));
        let likeness = match ending {
            Ending::Failed(failure) => Likeness::FileFails(failure),
            Ending::StillChanging => Likeness::FileChanging,
            Ending::Done { digest, .. } if entry.source.as_ref().is_some_and(|source| source.digest != digest) => {
                Likeness::FileChanged
            }
            Ending::Done { .. } if has_same_rows => Likeness::Same { is_complete },
            Ending::Done { .. } => Likeness::RowsDiffer,
        };
        each(pairs[job], likeness);
        parts.clear();
        Ok(())
    })
}
