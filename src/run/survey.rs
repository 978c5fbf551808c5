//! Tries a sample of a folder's files, to learn what a recipe for them needs.

use std::collections::{BTreeMap, HashSet};

use ndkeep_decode::failure::FailureKind;

use crate::error::{Error, Result};
use crate::recipe::Read;
use crate::sources::{Archive, Pattern, Search, SourceFile};
use crate::table::{Store, Table, TableOptions, Writer};
use crate::workers::{Ending, Event, Pool, Task};

/// For each extension.
const SAMPLE_FILES: usize = 200;
const SAMPLE_BYTES: u64 = 1 << 30;

#[derive(Default)]
pub struct Survey {
    pub patterns: Vec<String>,
    pub excluded: Vec<String>,
    pub files: usize,
    pub has_repeated_names: bool,
    pub has_type_conflicts: bool,
    /// As a recipe writes it.
    pub split: Option<String>,
}

/// With its dot, as a glob. What follows a dot in a name like `run.00123` is no extension.
fn extension(file: &SourceFile) -> String {
    let found = file.name().rsplit_once('.').map(|(_, extension)| extension);
    found
        .filter(|found| found.contains(char::is_alphabetic))
        .map_or_else(String::new, |found| format!(".{}", globset::escape(found)))
}

fn sample<'a>(files: &[&'a SourceFile]) -> Vec<&'a SourceFile> {
    let size = |file: &SourceFile| file.fingerprint.as_ref().map_or(0, |fingerprint| fingerprint.size);
    let largest = files.iter().copied().max_by_key(|file| size(file));
    let mut room = SAMPLE_BYTES;
    let spread = files.iter().copied().step_by(files.len().div_ceil(SAMPLE_FILES));
    largest
        .into_iter()
        .chain(spread.filter(|file| room.checked_sub(size(file)).map(|rest| room = rest).is_some()))
        .collect()
}

impl Survey {
    pub fn of(archive: &Archive, pool: &mut Pool) -> Result<Self> {
        let listing =
            archive.list(&Search { patterns: &[Pattern::new("**/*", &archive.root)?], ..Search::default() })?;
        let mut by_extension: BTreeMap<String, Vec<&SourceFile>> = BTreeMap::new();
        listing.files.iter().for_each(|file| by_extension.entry(extension(file)).or_default().push(file));
        let (mut survey, mut names, read) = (Self::default(), HashSet::new(), Read::default());
        let mut writer = Writer::new(
            &Table::unopened(Store::connect("memory://", &Default::default())?),
            TableOptions::default(),
            true,
        );
        for (extension, files) in &by_extension {
            let (sample, mut is_data) = (sample(files), false);
            let task = |job: usize| Ok(Task::Read { name: sample[job].name().into(), attributes: Vec::new() });
            pool.process((archive, &sample), (&read.shaping, read.timeout), task, |job, event| {
                match event {
                    Event::Part { dataset, .. } => {
                        is_data = true;
                        survey.has_type_conflicts |= writer
                            .add(job, dataset, None)?
                            .is_err_and(|failure| failure.kind == FailureKind::TypeConflict);
                    }
                    Event::End(Ending::Failed(failure)) if failure.kind == FailureKind::TooLarge => {
                        is_data = true;
                        let suggested =
                            failure.hint.split_once("`read.split: ").and_then(|(_, rest)| rest.split('`').next());
                        survey.split = survey.split.take().or(suggested.map(String::from));
                    }
                    Event::End(_) => {}
                }
                Ok(())
            })?;
            if is_data {
                survey.patterns.push(format!("**/*{extension}"));
                survey.files += files.len();
                survey.has_repeated_names |= !files.iter().all(|file| names.insert(file.name()));
            } else if !extension.is_empty() {
                survey.excluded.push(format!("*{extension}"));
            }
        }
        match survey.patterns.first().map(String::as_str) {
            None => Err(Error::stopped(format!(
                "none of the {} file(s) in {} can be read",
                listing.files.len(),
                archive.root.as_str()
            ))
            .hint("name the folder above the files or Zarr stores; `ndkeep inspect FILE` says what is wrong with one")),
            // Files without an extension need a pattern that takes everything else too.
            Some("**/*") => Ok(Self {
                patterns: vec!["**/*".into()],
                excluded: [survey.excluded, vec!["*.yaml".into(), "*.lance/".into()]].concat(),
                ..survey
            }),
            Some(_) => Ok(Self { excluded: Vec::new(), ..survey }),
        }
    }
}
