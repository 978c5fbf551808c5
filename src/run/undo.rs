//! `undo`: takes back one run, unless that would remove the last copy of a dataset.

use std::collections::BTreeMap;

use ndkeep_decode::warning::{Warning, WarningKind};
use serde::Serialize;

use crate::error::{Error, Result};
use crate::recipe::Read;
use crate::report::Report;
use crate::sources::{Archive, Named, Root, Search, SourceFile};
use crate::storage::StorageOptions;
use crate::table::{PastRun, Source, Table, Undoing};
use crate::workers::{Ending, Pool};

const NAMED_KEYS: usize = 10;

/// What an undo has done. Each list has keys.
#[derive(Serialize)]
pub struct Undone {
    pub run: String,
    pub version: u64,
    pub put_back: Vec<Box<str>>,
    pub removed: Vec<Box<str>>,
    pub changed_since: Vec<Box<str>>,
    #[serde(skip)]
    pub warnings: Vec<Warning>,
}

/// Undoes the run whose id starts like this. Remote files are looked for with `source_options`.
pub fn undo(
    table: &mut Table,
    id: &str,
    force: bool,
    source_options: &StorageOptions,
    pool: &mut Pool,
) -> Result<Undone> {
    let began_at = Report::kept(&table.store, Some(id.trim())).ok().map(|report| report.version_before.unwrap_or(0));
    let run = PastRun::find(&table.store, id, began_at)?;
    let allow = |undoing: &Undoing| if force { Ok(()) } else { refuse_last_copies(undoing, source_options, pool) };
    let Undoing { put_back, taken_out, changed_since, .. } = table.undo(&run, allow)?;

    let mut warnings = Vec::new();
    if let Some(example) = changed_since.first() {
        let message = format!(
            "{} dataset(s), such as {example}, have been changed since and stay as they are; undo the later run first",
            changed_since.len()
        );
        warnings.push(Warning::new(WarningKind::NotUndone, message));
    }
    if run.keyless_removed > 0 {
        let message = format!("only `ndkeep restore` brings back its {} row(s) without a key", run.keyless_removed);
        warnings.push(Warning::new(WarningKind::NotUndone, message));
    }
    let version = table.snapshot()?.version();
    Ok(Undone { run: run.id.clone(), version, put_back, removed: taken_out, changed_since, warnings })
}

fn refuse_last_copies(undoing: &Undoing, options: &StorageOptions, pool: &mut Pool) -> Result<()> {
    let mut by_root: BTreeMap<&str, Vec<(&str, &Source)>> = BTreeMap::new();
    for (key, source) in &undoing.leaving {
        by_root.entry(source.root.as_deref().unwrap_or("/")).or_default().push((key, source));
    }
    let mut keys = Vec::new();
    for (root, datasets) in by_root {
        keys.extend(without_file(&Archive::new(Root::new(root), options.clone()), &datasets, undoing, pool)?);
    }
    if keys.is_empty() {
        return Ok(());
    }
    keys.sort_unstable();
    let message = format!(
        "nothing was undone: it would take out the last copy of {} dataset(s), whose files are gone, such as {}",
        keys.len(),
        keys[..keys.len().min(NAMED_KEYS)].join(", ")
    );
    Err(Error::stopped(message).hint("put the files back, `ndkeep export` the datasets, or run with --force"))
}

/// The keys of the datasets that no file would give again.
///
/// Where a key gets an earlier row back and its file has changed once more, the sender has given that content up.
fn without_file<'a>(
    archive: &Archive,
    datasets: &[(&'a str, &Source)],
    undoing: &Undoing,
    pool: &mut Pool,
) -> Result<Vec<&'a str>> {
    let named: Vec<Named> = datasets.iter().map(|(_, source)| Named::stored(&source.path, &archive.root)).collect();
    // Without credentials for their bucket, nothing shows that the files are there.
    let listed = archive.list(&Search { named: &named, ..Search::default() }).unwrap_or_default().files;
    let is_put_back = |key: &str| undoing.put_back.binary_search_by(|other| (**other).cmp(key)).is_ok();
    let mut keys = Vec::new();
    let mut touched: Vec<(&str, &Source, &SourceFile)> = Vec::new();
    for &(key, source) in datasets {
        let file = listed.binary_search_by(|file| file.path.cmp(&source.path)).ok().map(|at| &listed[at]);
        match file.and_then(|file| Some((file, file.fingerprint.as_ref().ok()?))) {
            None => keys.push(key),
            // Only a download shows that a file on the web is there.
            Some((_, now)) if is_put_back(key) && now.size.is_some() || now.matches(&source.fingerprint) => {}
            Some((file, _)) => touched.push((key, source, file)),
        }
    }
    let files: Vec<&SourceFile> = touched.iter().map(|(.., file)| *file).collect();
    pool.digest_files(archive, &files, &Read::default(), |job, ending| {
        let (key, source, _) = touched[job];
        if !matches!(ending, Ending::Done { digest, .. } if digest == source.digest || is_put_back(key)) {
            keys.push(key);
        }
    })?;
    Ok(keys)
}
