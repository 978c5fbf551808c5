//! An index: a CSV file with a row for each file of an archive.

mod rows;

use std::sync::Mutex;

use ndkeep_decode::warning::{Warning, WarningKind};
use rows::Rows;
use rustc_hash::FxHashSet;

use super::fetching::Document;
use super::{Archive, Fingerprint, Listing, Named, Pattern, Presence, Root, Search};
use crate::error::{Error, Result};
use crate::query::expression::TextCondition;
use crate::runtime::check_interrupt;
use crate::storage::is_uri;

/// What a step says about its index.
#[derive(Clone)]
pub struct Index {
    pub document: Named,
    pub path_column: String,
    pub version_column: Option<String>,
    pub condition: Option<String>,
    /// The step's `files`. If there are any, a row's path must match one.
    pub narrowed_to: Vec<Pattern>,
}

/// The state in which a run has read an index, so that it can tell later whether a path has come into it.
#[derive(Default)]
pub struct IndexListing {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    fingerprint: Option<Fingerprint>,
    /// The locations that it has now, if it has changed since the run listed its files.
    newer: Option<FxHashSet<String>>,
    /// Whether it could be read when it was last asked about. `None` if it is to be asked about again.
    is_readable: Option<bool>,
}

impl Index {
    /// Whether the index could name this location.
    pub fn covers(&self, location: &str, root: &Root) -> bool {
        let is_wanted = || self.narrowed_to.iter().any(|pattern| pattern.covers(location));
        root.holds(location) && (self.narrowed_to.is_empty() || is_wanted())
    }

    /// Finds the files of the rows that count.
    pub fn list(&self, archive: &Archive, optional: bool) -> Result<(Listing, IndexListing)> {
        let document = match archive.document(&self.document, None, rows::MAX_BYTES)? {
            Document::Here(document) => document,
            Document::Missing(error) if !optional => return Err(error),
            Document::Missing(_) | Document::AsBefore => return Ok(Default::default()),
        };
        let (named, rows) = self.read(&document.path, &archive.root)?;
        let mut listing = archive.list(&Search { named: &named, ..Search::default() })?;
        if named.is_empty() && rows > 0 {
            let message = format!("`where` and `files` keep none of the {rows} row(s) of {}", self.document.location);
            listing.warnings.push(Warning::new(WarningKind::NoSuchFile, message));
        }
        let state = State { fingerprint: Some(document.fingerprint), ..State::default() };
        Ok((listing, IndexListing { state: state.into() }))
    }

    /// Gives the files that count, and the number of all rows.
    fn read(&self, file: &std::path::Path, root: &Root) -> Result<(Vec<Named>, u64)> {
        let mut rows = Rows::open(file, &self.document.location)?;
        let path = rows.column(&self.path_column, "path")?;
        let version = self.version_column.as_ref().map(|name| rows.column(name, "version")).transpose()?;
        let mut condition = self.condition.as_deref().map(TextCondition::parse).transpose()?;
        let names = condition.iter().flat_map(TextCondition::columns);
        let asked: Vec<usize> = names.map(|name| rows.column(name, "where")).collect::<Result<_>>()?;

        let mut named = Vec::new();
        while rows.read_batch()? {
            check_interrupt()?;
            let kept = match &mut condition {
                Some(condition) => condition
                    .test(rows.len(), |row, input| rows.field(row, asked[input]))
                    .map_err(|(row, error)| rows.about(row, error.context("`where`")))?,
                None => (0..rows.len()).collect(),
            };
            for row in kept {
                let text = |column| rows.text(row, column);
                let mut file = file_at(text(path)?, root).map_err(|error| rows.about(Some(row), error))?;
                let version = version.map(text).transpose()?.filter(|version| !version.is_empty());
                file.version = version.map(Fingerprint::version_in_index);
                if self.covers(&file.location, root) {
                    named.push(file);
                }
            }
        }
        Ok((named, rows.count))
    }
}

/// The file that a row names. Whoever writes the index must not choose what is read beyond the root.
fn file_at(path: &str, root: &Root) -> Result<Named> {
    let broken = |cause: &str| Error::stopped(cause).hint("have the index mended, or leave that row out with `where`");
    if path.is_empty() {
        return Err(broken("the row has no path"));
    }
    let file = Named::typed(path, root)?;
    let has_dots = path.split(['/', '\\']).any(|name| name == "..");
    if has_dots || !root.holds(&file.location) {
        let error = broken(&format!("the path {} leads outside the root {}", path.escape_debug(), root.as_str()));
        let is_absolute = path.starts_with('/') || is_uri(path);
        return Err(if is_absolute && !has_dots {
            error.hint("set `root` to the place above its files")
        } else {
            error
        });
    }
    Ok(file)
}

impl IndexListing {
    /// Whether the index names a location now. `was_listed` says whether it did when the run began.
    pub fn presence(&self, index: &Index, location: &str, was_listed: bool, archive: &Archive) -> Presence {
        let mut state = self.state.lock().expect("not poisoned");
        if state.is_readable.is_none() {
            let outcome = state.refresh(index, archive);
            state.is_readable = Some(outcome.inspect_err(|error| tracing::info!("{error}")).is_ok());
        }
        match state.newer.as_ref().map_or(was_listed, |locations| locations.contains(location)) {
            true => Presence::There,
            false if state.is_readable == Some(true) => Presence::Gone,
            false => Presence::Unknown,
        }
    }

    /// Has the next question look at the index again.
    pub fn look_afresh(&self) {
        self.state.lock().expect("not poisoned").is_readable = None;
    }
}

impl State {
    fn refresh(&mut self, index: &Index, archive: &Archive) -> Result<()> {
        match archive.document(&index.document, self.fingerprint.as_ref(), rows::MAX_BYTES)? {
            Document::AsBefore => {}
            Document::Missing(error) => return Err(error),
            Document::Here(document) => {
                let (named, _) = index.read(&document.path, &archive.root)?;
                self.newer = Some(named.into_iter().map(|file| file.location).collect());
                self.fingerprint = Some(document.fingerprint);
            }
        }
        Ok(())
    }
}
