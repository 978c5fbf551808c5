//! Keeps an export away from the table, and from the files that it was loaded from.

use std::path::Path;

use ndkeep_decode::failure::{Failure, FailureKind};
use rustc_hash::FxHashMap;

use super::Permission;
use crate::sources::{Digest, Root};
use crate::table::{Snapshot, Source, StoredFile};

pub struct Guard<'a> {
    table: Root,
    /// By the last name in their paths.
    sources: FxHashMap<&'a str, Vec<&'a Source>>,
    is_listed: &'a dyn Fn(&str) -> bool,
}

fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn in_the_way(message: &str) -> Failure {
    Failure::new(FailureKind::InTheWay, message)
}

impl<'a> Guard<'a> {
    pub fn new(snapshot: &Snapshot, files: &'a [StoredFile], permission: Permission<'a>) -> Self {
        let mut sources: FxHashMap<&str, Vec<&Source>> = FxHashMap::default();
        for source in files.iter().filter_map(|file| file.source.as_ref()) {
            sources.entry(name_of(&source.path)).or_default().push(source);
        }
        Self { table: Root::new(&snapshot.store().uri).canonical(), sources, is_listed: permission.is_listed }
    }

    /// What the entries of this table have in a manifest.
    pub fn owner(&self) -> String {
        blake3::hash(self.table.as_str().as_bytes()).to_hex()[..16].into()
    }

    /// Whether a location without links in it is the table's, or inside it.
    pub fn is_in_table(&self, location: &str) -> bool {
        location == self.table.as_str() || self.table.relative(location) != location
    }

    /// Refuses a place at which nothing may be written, whether or not something is there.
    pub fn check_place(&self, given: &str, resolved: &str) -> Result<(), Failure> {
        if self.is_in_table(resolved) || Root::new(resolved).relative(self.table.as_str()) != self.table.as_str() {
            return Err(in_the_way("the table is at its place"));
        }
        if (self.is_listed)(given) || (self.is_listed)(resolved) {
            return Err(in_the_way("the recipe loads files from its place, so it would come back as a source")
                .hint("export to another folder, or add that one to `exclude`"));
        }
        Ok(())
    }

    /// Refuses to write over a source. One that has moved is known by its content, unless an export has written it.
    pub fn check_existing(&self, resolved: &str, is_from_export: bool) -> Result<(), Failure> {
        let real = Root::new(resolved).canonical();
        let is_at = |source: &&Source| {
            let location = source.root.as_ref().map(|root| Root::new(root).resolve(&source.path));
            location.is_some_and(|location| Root::new(&location).canonical().as_str() == real.as_str())
        };
        let has_content = |source: &&Source| {
            let path = Path::new(resolved);
            let is_candidate =
                path.metadata().is_ok_and(|found| found.is_dir() || found.len() == source.fingerprint.bytes());
            is_candidate && Digest::of(path, path.is_dir(), &mut || Ok(())).is_ok_and(|digest| digest == source.digest)
        };
        let namesakes = self.sources.get(name_of(resolved)).map_or(&[][..], Vec::as_slice);
        if namesakes.iter().any(|source| is_at(source) || !is_from_export && has_content(source)) {
            return Err(in_the_way("a source of the table is at its place, and is never written over"));
        }
        Ok(())
    }
}
