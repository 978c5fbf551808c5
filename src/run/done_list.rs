//! The files that may be deleted, because that loses nothing: the table holds all of each, and will go on doing so.

use std::collections::BTreeMap;
use std::ffi::OsString;

use ndkeep_decode::warning::{Warning, WarningKind};
use rustc_hash::FxHashMap;

use super::listing::inventory::{KnownDigests, ListedFile};
use super::listing::whereabouts::TakenFile;
use super::session::{Context, Session};
use super::verify::compare::{Likeness, Pair, compare_pairs};
use crate::error::Result;
use crate::log::Phase;
use crate::recipe::StepKind;
use crate::sources::Archive;
use crate::storage::Medium;
use crate::table::{Entry, Ledger, Source};

/// Why a file whose content was stored must stay.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reason {
    OnTheWeb,
    Mirrored,
    HasRival,
    Incomplete,
    Fixed,
    Damaged,
}

impl Reason {
    fn text(self) -> &'static str {
        match self {
            Self::OnTheWeb => "they are on a web server",
            Self::Mirrored => "a `sync` step would remove their rows",
            Self::HasRival => "another listed file would take their place",
            Self::Incomplete => "their rows lack something that they hold",
            Self::Fixed => "only they have the values from before their fixes",
            Self::Damaged => "their rows are damaged or differ from them, which `ndkeep verify --repair` mends",
        }
    }
}

/// The listed files whose content the table has, divided by whether they may go.
#[derive(Default)]
struct Sorted<'a> {
    deletable: Vec<&'a ListedFile>,
    withheld: BTreeMap<Reason, Vec<&'a str>>,
}

/// The absolute paths of the files that may be deleted, with a warning for each reason that holds others back.
///
/// It asks the table and the file system again: a later step may have replaced a row, or a sender a file.
pub fn done_list(session: &mut Session, warnings: &mut Vec<Warning>) -> Result<Vec<OsString>> {
    let _phase = Phase::start("making the done list");
    session.table.refresh()?;
    session.update_ledger()?;
    let sources = &session.context.sources;
    let Some(snapshot) = &session.table.current else { return Ok(Vec::new()) };

    let mut intact_fragments = FxHashMap::default();
    let mut is_intact = |entry: &Entry| {
        let mut fragments = entry.rows.iter().map(|row| row.fragment);
        fragments.all(|id| *intact_fragments.entry(id).or_insert_with(|| snapshot.is_intact(id)))
    };
    let mut sorted = Sorted::default();
    let mut to_compare = Vec::new();
    for pair in stored_files(session.context, &session.ledger, &session.digests) {
        let stored = pair.entry.source.as_ref().expect("its digest has matched");
        match reason_to_keep(&pair, stored, session.context, &session.digests) {
            Some(reason) => sorted.withhold(&pair, reason),
            None if !is_intact(pair.entry) => sorted.withhold(&pair, Reason::Damaged),
            // Rows of the first release do not say whether they are complete.
            None if stored.is_complete.is_none() => to_compare.push(pair),
            None => sorted.deletable.push(pair.taken.file),
        }
    }
    compare_pairs(&to_compare, snapshot, &sources.archive, session.pool, session.progress, |pair, likeness| {
        match likeness {
            Likeness::Same { is_complete: true } => sorted.deletable.push(pair.taken.file),
            Likeness::Same { is_complete: false } => sorted.withhold(pair, Reason::Incomplete),
            _ => sorted.withhold(pair, Reason::Damaged),
        }
    })?;

    for (reason, mut paths) in sorted.withheld {
        paths.sort_unstable();
        paths.dedup();
        let message =
            format!("{} file(s), such as {}, are not in the done list: {}", paths.len(), paths[0], reason.text());
        warnings.push(Warning::new(WarningKind::NotDone, message));
    }
    Ok(paths_to_delete(sorted.deletable, &sources.archive))
}

impl<'a> Sorted<'a> {
    fn withhold(&mut self, pair: &Pair<'a>, reason: Reason) {
        self.withheld.entry(reason).or_default().push(pair.taken.file.path());
    }
}

/// The listed files whose digest the table has under their key.
fn stored_files<'a>(context: &'a Context, ledger: &'a Ledger, digests: &KnownDigests) -> Vec<Pair<'a>> {
    let mut pairs = Vec::new();
    for (step, load) in context.recipe.loading_steps() {
        for (position, file) in context.sources.inventory.of(step).files.iter().enumerate() {
            if let Some(key) = file.key()
                && let Some(entry) = ledger.entries.get(key)
                && let Some(stored) = &entry.source
                && digests.get(step.position, position) == Some(stored.digest)
            {
                pairs.push(Pair { key, entry, taken: TakenFile { step, load, file } });
            }
        }
    }
    pairs
}

fn reason_to_keep(pair: &Pair, stored: &Source, context: &Context, digests: &KnownDigests) -> Option<Reason> {
    let sources = &context.sources;
    let path = pair.taken.file.path();
    let is_mirrored = |path: &str| context.recipe.loading_steps().any(|(_, load)| load.mirrors(path, &sources.archive));
    // A copy keeps the row of a mirrored file that has gone.
    let stands_in = || !sources.inventory.has_path(&stored.path);
    // This asks the file system, so it comes last.
    let is_linked = || sources.archive.is_same_file(&stored.path, path);
    if sources.archive.root.medium_of(path) == Medium::Web {
        Some(Reason::OnTheWeb)
    } else if is_mirrored(path) || is_mirrored(&stored.path) && (stands_in() || is_linked()) {
        Some(Reason::Mirrored)
    } else if stored.is_complete == Some(false) {
        Some(Reason::Incomplete)
    } else if !stored.applied_fixes().is_empty() {
        Some(Reason::Fixed)
    } else if has_rival(pair.key, stored, context, digests) {
        Some(Reason::HasRival)
    } else {
        None
    }
}

/// Whether a `correct` step lists other content that would replace the row, once no later step lists its key.
fn has_rival(key: &str, stored: &Source, context: &Context, digests: &KnownDigests) -> bool {
    let mut corrections = context.recipe.steps.iter().filter(|step| step.kind() == StepKind::Correct);
    corrections.any(|step| {
        let listed = context.sources.inventory.of(step);
        listed.positions_with_key(key).any(|position| {
            let file = &listed.files[position];
            let is_same = *file.path() == *stored.path || digests.get(step.position, position) == Some(stored.digest);
            !file.is_excluded && file.rank() == stored.rank && !is_same
        })
    })
}

fn paths_to_delete(mut files: Vec<&ListedFile>, archive: &Archive) -> Vec<OsString> {
    files.retain(|listed| archive.is_as_listed(&listed.file));
    let mut paths: Vec<OsString> = files.iter().map(|listed| archive.address(&listed.file)).collect();
    // A line break in a name would make it two paths, of which one might exist.
    paths.retain(|path| !path.as_encoded_bytes().iter().any(|byte| matches!(byte, b'\n' | b'\r')));
    paths.sort_unstable();
    paths.dedup();
    paths
}
