//! `init`: tries a sample of a folder's files, to learn what a recipe for them needs.

use std::collections::{BTreeMap, HashSet};

use ndkeep_decode::dataset::Dataset;
use ndkeep_decode::extract::slabs::Split;
use ndkeep_decode::failure::FailureKind;
use ndkeep_decode::tiles::Tiling;

use super::load::is_large_grid;
use crate::error::{Error, Result};
use crate::recipe::Read;
use crate::sources::{Archive, Fingerprint, Pattern, Search, SourceFile};
use crate::table::{TableOptions, Trial};
use crate::workers::{Ending, Event, Pool, Subject};

/// The most that is read for each extension.
const SAMPLE_FILES: usize = 200;
const SAMPLE_BYTES: u64 = 1 << 30;
/// Where a listing does not tell the sizes, as on the web.
const UNMEASURED_SAMPLE_FILES: usize = 10;
const EVERYTHING: &str = "**/*";

/// What a first recipe for a folder has to say.
#[derive(Default)]
pub struct Survey {
    pub patterns: Vec<String>,
    pub excluded: Vec<String>,
    /// How many files the patterns find.
    pub files: usize,
    /// Whether the name is not enough as a key.
    pub has_repeated_names: bool,
    pub has_type_conflicts: bool,
    /// The `read.split` that the first file which is too large would need.
    pub split: Option<Split>,
    /// How many of the values that were read are in large grids, and how many are not.
    grid_values: usize,
    other_values: usize,
    has_large_row: bool,
}

impl Survey {
    /// Whether the files are mostly grids, or one is too large for a row.
    pub fn needs_tiles(&self) -> bool {
        self.grid_values > self.other_values || self.has_large_row
    }

    /// Surveys everything under the archive's root. It fails if nothing there can be read.
    pub fn of(archive: &Archive, pool: &mut Pool) -> Result<Self> {
        let patterns = [Pattern::new(EVERYTHING, &archive.root)?];
        let listing = archive.list(&Search { patterns: &patterns, ..Search::default() })?;
        let mut by_extension: BTreeMap<String, Vec<&SourceFile>> = BTreeMap::new();
        for file in &listing.files {
            by_extension.entry(extension_glob(file)).or_default().push(file);
        }

        let mut survey = Self::default();
        let mut trial = Trial::of_new_table(&TableOptions::default());
        let mut names = HashSet::new();
        let mut other_files = Vec::new();
        for (extension, files) in &by_extension {
            if survey.try_sample(&sample(files), archive, pool, &mut trial)? {
                survey.patterns.push(format!("{EVERYTHING}{extension}"));
                survey.files += files.len();
                survey.has_repeated_names |= !files.iter().all(|file| names.insert(file.name()));
            } else if !extension.is_empty() {
                other_files.push(format!("*{extension}"));
            }
        }

        if survey.patterns.is_empty() {
            let count = listing.files.len();
            return Err(Error::stopped(format!(
                "none of the {count} file(s) in {} can be read",
                archive.root.as_str()
            ))
            .hint(
                "name the folder above the files or Zarr stores; `ndkeep inspect FILE` says what is wrong with one",
            ));
        }
        // Files without an extension need a pattern that takes everything else too.
        if survey.patterns[0] == EVERYTHING {
            survey.patterns.truncate(1);
            survey.excluded = other_files;
            survey.excluded.extend(["*.yaml".into(), "*.lance/".into()]);
        }
        Ok(survey)
    }

    /// Reads the files, and returns whether any of them holds data.
    fn try_sample(
        &mut self,
        files: &[&SourceFile],
        archive: &Archive,
        pool: &mut Pool,
        trial: &mut Trial,
    ) -> Result<bool> {
        let mut has_data = false;
        let read = Read::default().with_tiling(Some(&Tiling::default()));
        let subjects: Vec<Subject> = files.iter().map(|file| Subject::plain(file)).collect();
        pool.read_files(archive, &subjects, &read, |job, event| {
            match event {
                Event::Part(part) => {
                    has_data = true;
                    self.count_values(&part.dataset, read.shaping.max_dataset_size);
                    let fit = trial.add(job, &part.dataset)?;
                    self.has_type_conflicts |= fit.is_err_and(|failure| failure.kind == FailureKind::TypeConflict);
                }
                Event::End { ending: Ending::Failed(failure), .. } if failure.kind == FailureKind::TooLarge => {
                    has_data = true;
                    self.has_large_row |= failure.suggested_split.is_some();
                    if self.split.is_none() {
                        self.split = failure.suggested_split;
                    }
                }
                Event::End { .. } => {}
            }
            Ok(())
        })?;
        Ok(has_data)
    }

    fn count_values(&mut self, row: &Dataset, row_limit: u64) {
        let mut decoded_bytes = 0;
        for variable in &row.variables {
            let count = if is_large_grid(variable) { &mut self.grid_values } else { &mut self.other_values };
            *count += variable.values.len();
            decoded_bytes += variable.values.len() * variable.values.data_type().primitive_width().unwrap_or(1);
        }
        self.has_large_row |= decoded_bytes as u64 > row_limit;
    }
}

/// The file's extension with its dot, or nothing. What follows the dot in a name like `run.00123` is no extension.
fn extension_glob(file: &SourceFile) -> String {
    match file.name().rsplit_once('.') {
        Some((_, extension)) if extension.contains(char::is_alphabetic) => format!(".{}", globset::escape(extension)),
        _ => String::new(),
    }
}

/// The largest file, and others at even distances for as long as they fit the limits.
fn sample<'a>(files: &[&'a SourceFile]) -> Vec<&'a SourceFile> {
    let size_of = |file: &SourceFile| file.fingerprint.as_ref().map_or(0, Fingerprint::bytes);
    let is_unmeasured = |file: &&SourceFile| file.fingerprint.as_ref().is_ok_and(|listed| listed.size.is_none());
    let most = if files.iter().any(is_unmeasured) { UNMEASURED_SAMPLE_FILES } else { SAMPLE_FILES };
    let largest = files.iter().copied().max_by_key(|file| size_of(file));
    let mut sample = Vec::from_iter(largest);
    let mut room = SAMPLE_BYTES;
    for file in files.iter().step_by(files.len().div_ceil(most)) {
        if size_of(file) <= room {
            room -= size_of(file);
            sample.push(file);
        }
    }
    sample
}
