//! Reads files with their fixes, and holds them against the expectations. A worker has one for each step.

use std::io::Write;

use ndkeep_decode::dataset::summary::{Summary, Wanted};
use ndkeep_decode::dataset::{Attributes, Dataset, Variable};
use ndkeep_decode::encoding::Rewriter;
use ndkeep_decode::extract::Extraction;
use ndkeep_decode::extract::glance::Glance;
use ndkeep_decode::extract::shaping::{Selector, Shaping};
use ndkeep_decode::failure::Failure;
use ndkeep_decode::formats::{Descriptions, OpenFile};
use ndkeep_decode::warning::Warning;
use rustc_hash::FxHashMap;

use super::Curation;
use super::assignment::Operand;
use super::expectation::Judge;
use super::facts::{Facts, SourceFacts, wanted_by};
use super::script::{Originals, ReadyFix, Script, fix_failure};
use crate::error::Result;

const REMEMBERED_SELECTORS: usize = 64;

/// A step's `read` options, ready for many files.
pub struct Curator {
    /// Of the files so far.
    pub descriptions: Descriptions,
    /// For a file whose fixes leave its variables' names as they are.
    pub selector: Selector,
    /// For the others, by the positions of their fixes.
    selectors: FxHashMap<Vec<usize>, Selector>,
    fixes: Vec<ReadyFix>,
    /// What the fixes' conditions ask.
    asked: Wanted,
    judge: Judge,
    rewriter: Rewriter,
}

/// A file whose fixes are known, and whose rows can be read.
pub struct CuratedFile<'a> {
    curator: &'a mut Curator,
    pub extraction: Extraction<'a>,
    /// The positions of the fixes that it gets.
    pub matched: Vec<usize>,
    script: Script,
    /// Of the fixed rows so far.
    summary: Summary,
}

impl Curator {
    /// Parses the expressions. They are planned when the first file shows their types.
    pub fn new(shaping: Shaping, curation: &Curation) -> Result<Self> {
        let fixes: Vec<ReadyFix> = curation.fixes.iter().map(|fix| ReadyFix::new(&fix.terms)).collect::<Result<_>>()?;
        Ok(Self {
            descriptions: Descriptions::new(shaping.decode.encoding()),
            selector: Selector::new(shaping),
            selectors: FxHashMap::default(),
            asked: wanted_by(fixes.iter().filter_map(|fix| fix.expressions.when.as_ref())),
            fixes,
            judge: Judge::new(&curation.expectations)?,
            rewriter: Rewriter::default(),
        })
    }

    /// Whether there is any fix, for which [`Self::open`] needs a file's source details.
    pub fn has_fixes(&self) -> bool {
        !self.fixes.is_empty()
    }

    /// Finds a file's fixes, and applies those parts of them that come before decoding.
    pub fn open<'a>(
        &'a mut self,
        mut file: OpenFile<'a>,
        name: &str,
        added: &Attributes,
        source: Option<SourceFacts>,
    ) -> Result<CuratedFile<'a>, Failure> {
        let mut description = file.describe(&mut self.descriptions)?;
        let Some(source) = source else {
            let extraction = Extraction::plan(file, description, &mut self.selector, name, added)?;
            let (matched, script, summary) = Default::default();
            return Ok(CuratedFile { curator: self, extraction, matched, script, summary });
        };
        let mut glance = Glance { file: &mut file, description: &description, selector: &self.selector };
        let summary = glance.summary(&self.asked, name, added)?;
        let facts = Facts { source, summary: &summary };
        let matched = self.match_fixes(facts)?;

        let selector = choose_selector(&mut self.selector, &mut self.selectors, &self.fixes, &matched);
        let names = description.variables.iter().map(|variable| selector.name_of(&variable.name)).collect();
        let script = Script::new(names, &self.fixes, &matched, facts, selector.shaping.max_dataset_size);
        for edit in script.edits_of_originals() {
            description.edit_variable_attribute(edit.slot, &edit.name, edit.value.as_ref());
        }
        let mut added = added.clone();
        for (name, value) in matched.iter().flat_map(|&position| &self.fixes[position].terms.global_attributes) {
            description.edit_attribute(name, value.as_ref());
            added.retain(|(own, _)| own != name);
        }
        let mut extraction = Extraction::plan(file, description, selector, name, &added)?;
        extraction.rewritten = script.rewritten();
        Ok(CuratedFile { curator: self, extraction, matched, script, summary: Summary::default() })
    }

    fn match_fixes(&mut self, facts: Facts) -> Result<Vec<usize>, Failure> {
        let mut matched = Vec::new();
        for (position, ReadyFix { terms, expressions, .. }) in self.fixes.iter_mut().enumerate() {
            let is_met = match &mut expressions.when {
                None => true,
                Some(when) => facts
                    .meet(when)
                    .map(|met| met == Some(true))
                    .map_err(|error| fix_failure(&terms.name, &format!("`when` ({})", facts.seen_by(when)), error))?,
            };
            matched.extend(is_met.then_some(position));
        }
        Ok(matched)
    }
}

fn choose_selector<'a>(
    plain: &'a mut Selector,
    others: &'a mut FxHashMap<Vec<usize>, Selector>,
    fixes: &[ReadyFix],
    matched: &[usize],
) -> &'a mut Selector {
    let makes = |position: usize, name: &str| fixes[position].terms.set.iter().any(|(own, _)| own == name);
    let matters = |&position: &usize| {
        fixes[position].renaming.is_some() || plain.shaping.require.iter().any(|name| makes(position, name))
    };
    let relevant: Vec<usize> = matched.iter().copied().filter(matters).collect();
    if relevant.is_empty() {
        return plain;
    }
    if others.len() >= REMEMBERED_SELECTORS {
        others.clear();
    }
    others.entry(relevant).or_insert_with_key(|relevant| {
        let renamings = relevant.iter().filter_map(|&position| fixes[position].renaming.clone()).collect();
        plain.with_fixes(renamings)
    })
}

impl CuratedFile<'_> {
    /// Reads and fixes the row with this number. The shards of its tiles are written to `shards`.
    pub fn read(&mut self, part: u64, shards: &mut dyn Write) -> Result<Dataset, Failure> {
        let Curator { selector, fixes, rewriter, judge, .. } = self.curator;
        let mut row = self.extraction.read(part, shards)?;
        if !self.matched.is_empty() {
            let mut warnings = std::mem::take(&mut self.extraction.warnings);
            let mut originals = InFile { extraction: &mut self.extraction, part };
            self.script.run(&mut row, fixes, &mut originals, rewriter, &mut warnings)?;
            self.extraction.warnings = warnings;
            selector.check_made(&row)?;
        }
        if judge.has_expectations() {
            self.summary.add_row(&row, &judge.wanted)?;
        }
        selector.shaping.refuse_if_strict(&self.extraction.warnings).map(|()| row)
    }

    /// Judges the file once all its rows have been read, and gives its warnings.
    pub fn finish(self, source: SourceFacts) -> Result<Vec<Warning>, Failure> {
        let mut warnings = self.extraction.warnings;
        warnings.extend(self.curator.judge.judge(Facts { source, summary: &self.summary })?);
        self.curator.selector.shaping.refuse_if_strict(&warnings).map(|()| warnings)
    }
}

struct InFile<'a, 'b> {
    extraction: &'a mut Extraction<'b>,
    part: u64,
}

impl Originals for InFile<'_, '_> {
    fn read(&mut self, slot: usize, row: &Dataset) -> Result<Variable, Failure> {
        self.extraction.decoded(slot, self.part, row)
    }

    fn can_store(&self, slot: usize, new: &Operand) -> bool {
        self.extraction.can_store(slot, &new.values)
    }

    fn split_dimensions(&self) -> Vec<String> {
        self.extraction.split_dimensions()
    }
}
