//! `inspect`: reads one file as a run would, and stores nothing.

use ndkeep_decode::dataset::Dataset;
use ndkeep_decode::failure::Failure;
use ndkeep_decode::tiles::Tiling;
use ndkeep_decode::warning::Warning;

use crate::error::{Error, Result};
use crate::recipe::{Load, Read, Recipe};
use crate::sources::{Archive, Named, Search, SourceFile};
use crate::table::AppliedFix;
use crate::workers::{Ending, Event, Pool, Subject};

/// A file as it would be stored.
pub struct Inspection {
    /// The name of the plugin that has read it.
    pub format: String,
    pub key: String,
    pub rank: i64,
    /// How many rows it would take.
    pub rows: usize,
    pub first_row: Dataset,
    /// Each of the step's fixes, and whether the file gets it.
    pub fixes: Vec<(AppliedFix, bool)>,
    pub warnings: Vec<Warning>,
}

impl Inspection {
    /// Reads a file. Errors call it `shown_name`.
    ///
    /// With a recipe, it gets the `read` options of the step that takes it, or else those of the first.
    pub fn of(
        named: Named,
        shown_name: &str,
        archive: &Archive,
        recipe: Option<&Recipe>,
        pool: &mut Pool,
    ) -> Result<Self> {
        let file = archive.list(&Search { named: &[named], ..Search::default() })?.files.remove(0);
        // Without a recipe, a file that only a table of tiles would take is still shown.
        let tiles = Tiling::default();
        let tiling = recipe.map_or(Some(&tiles), |recipe| recipe.table.options.tiling_for(None));
        let read = read_options(&file, archive, recipe).with_tiling(tiling);
        let as_error = |failure: Failure| {
            Error::stopped(format!("{shown_name}: {}: {}", failure.kind, failure.message)).hint(failure.hint)
        };

        let unfinished = |ending| match ending {
            Some(Ending::Failed(failure)) => as_error(failure),
            _ => Error::stopped(format!("{shown_name} changed while it was read")).hint("try again"),
        };

        let mut last_ending = None;
        if !read.question.is_empty() {
            pool.look_into_files(archive, &[&file], &read, |_, ending| last_ending = Some(ending))?;
        }
        let content = match last_ending.take() {
            None => Vec::new(),
            Some(Ending::Done { content, .. }) => content,
            other => return Err(unfinished(other)),
        };
        let (key, rank) = read.identify(&file.path, file.name(), &content).map_err(as_error)?;

        let mut first_part = None;
        let mut rows = 0;
        pool.read_files(archive, &[Subject { file: &file, key: &key, rank, content: &content }], &read, |_, event| {
            match event {
                Event::Part(part) => {
                    first_part.get_or_insert(part);
                    rows += 1;
                }
                Event::End { ending, .. } => last_ending = Some(ending),
            }
            Ok(())
        })?;

        match (first_part, last_ending) {
            (Some(part), Some(Ending::Done { format, warnings, .. })) => {
                let fixes = read.curation.fixes.iter().enumerate();
                let fixes = fixes.map(|(position, fix)| (fix.record.clone(), part.fixes.contains(&position))).collect();
                Ok(Self { format, key, rank, rows, first_row: part.dataset, fixes, warnings })
            }
            (_, ending) => Err(unfinished(ending)),
        }
    }
}

fn read_options(file: &SourceFile, archive: &Archive, recipe: Option<&Recipe>) -> Read {
    let loads: Vec<&Load> = recipe.into_iter().flat_map(Recipe::loading_steps).map(|(_, load)| load).collect();
    let taker = loads.iter().find(|load| load.covers(&file.path, archive));
    taker.or(loads.first()).map_or_else(Read::default, |load| load.read.clone())
}
