//! Reads the source files again, and compares them with their rows.

use std::collections::{HashMap, HashSet};

use super::Progress;
use super::inventory::StepFiles;
use crate::dataset::compare::fingerprint;
use crate::error::Result;
use crate::recipe::Recipe;
use crate::sources::Archive;
use crate::table::{Detail, Ledger, Query, Scan, Snapshot};
use crate::workers::{Ending, Event, Pool, Task};

/// Reports each difference with its key. Returns how many keys were compared, and how many have no listed file.
pub fn compare_with_sources(
    recipe: &Recipe,
    snapshot: &Snapshot,
    (pool, progress): (&mut Pool, &mut dyn Progress),
    mut problem: impl FnMut(&str, String),
) -> Result<(usize, usize)> {
    let (archive, mut ledger) =
        (Archive::new(recipe.root.clone(), recipe.source_options.clone()), Ledger::of(snapshot)?);
    let mut compared = 0;
    let mut absent = HashMap::new();
    let stored_keys: HashSet<Box<str>> = ledger.entries.keys().cloned().collect();
    for (step, load) in recipe.steps.iter().filter_map(|step| Some((step, step.load()?))) {
        let listed = StepFiles::list(load, &archive)?;
        let (mut files, mut entries) = (Vec::new(), Vec::new());
        for (file, key) in
            listed.files.iter().filter(|file| !file.is_excluded).filter_map(|file| Some((&file.file, file.key()?)))
        {
            if ledger
                .entries
                .get(key)
                .and_then(|entry| entry.source.as_ref())
                .is_some_and(|source| source.path == file.path)
            {
                files.push(file);
                entries.extend(ledger.entries.remove_entry(key));
            } else if !stored_keys.contains(key) {
                absent.insert(key.to_owned(), file.path.clone());
            }
        }
        // Attributes that the recipe adds may hold the date of the run, so they are left out on both sides.
        let ignored = load.read.attribute_names();
        let mut scan = Scan::new(snapshot, &Query::default())?;
        scan.restrict(entries.iter().flat_map(|(_, entry)| entry.rows.iter().copied()));
        let (mut addresses, mut stored) = (scan.addresses()?.into_iter(), HashMap::new());
        scan.for_each_dataset(Detail::Everything, |dataset| {
            stored.extend(addresses.next().map(|address| (address, fingerprint(&dataset, &ignored))));
            Ok(())
        })?;

        progress.begin(&step.name, "comparing", files.len());
        let task = |job: usize| Ok(Task::Read { name: files[job].name().into(), attributes: Vec::new() });
        let mut parts = Vec::new();
        pool.process((&archive, &files), (&load.read.shaping, load.read.timeout), task, |job, event| {
            let ((key, entry), path) = (&entries[job], &files[job].path);
            let fault = match event {
                Event::Part { dataset, .. } => {
                    parts.push(fingerprint(&dataset, &ignored));
                    return Ok(());
                }
                Event::End(Ending::Failed(failure)) => Some(format!("{path} fails now: {}", failure.message)),
                Event::End(Ending::StillChanging) => Some(format!("{path} is changing")),
                Event::End(Ending::Done { digest, .. })
                    if entry.source.as_ref().is_some_and(|source| source.digest != digest) =>
                {
                    Some(format!("{path} has changed since it was stored"))
                }
                Event::End(Ending::Done { .. }) => {
                    // Compaction may change the order of a split file's rows.
                    let rows: HashSet<_> = entry.rows.iter().map(|row| &stored[row]).collect();
                    let is_equal = entry.rows.len() == parts.len() && parts.iter().all(|part| rows.contains(part));
                    (!is_equal).then(|| format!("its rows differ from what {path} gives with this recipe"))
                }
            };
            fault.into_iter().for_each(|fault| problem(key, fault));
            parts.clear();
            progress.advance();
            Ok(())
        })?;
        progress.end();
        compared += files.len();
    }
    let mut absent: Vec<_> = absent.into_iter().collect();
    absent.sort_unstable();
    absent.iter().for_each(|(key, path)| problem(key, format!("{path} has no row")));
    Ok((compared, ledger.entries.len() + ledger.keyless.len()))
}
