//! The `read` options that a worker applies: which variables are read, and under which names.

use std::collections::BTreeMap;

use globset::{Glob, GlobSet};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::plans::Plans;
use super::recorder::Recorder;
use crate::cf::{self, Planned};
use crate::dataset::Dataset;
use crate::dataset::stored::Description;
use crate::failure::{Failure, FailureKind};
use crate::spelling::nearest;
use crate::tiles::Tiling;
use crate::warning::{Warning, WarningKind};

/// The options of a recipe's `read` that decide what a file's rows look like.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shaping {
    pub format: Option<String>,
    pub variables: Option<Vec<String>>,
    pub drop: Vec<String>,
    pub rename: BTreeMap<String, String>,
    pub require: Vec<String>,
    pub decode: cf::Options,
    pub split: BTreeMap<String, u64>,
    pub strict: bool,
    pub max_dataset_size: u64,
    /// It comes from the table, and changes no value.
    pub tiling: Option<Tiling>,
}

impl Default for Shaping {
    fn default() -> Self {
        Self {
            format: None,
            variables: None,
            drop: Vec::new(),
            rename: BTreeMap::new(),
            require: Vec::new(),
            decode: cf::Options::default(),
            split: BTreeMap::new(),
            strict: false,
            max_dataset_size: 1 << 30,
            tiling: None,
        }
    }
}

impl Shaping {
    /// Under `strict`, fails a file with the first of its warnings.
    pub fn refuse_if_strict(&self, warnings: &[Warning]) -> Result<(), Failure> {
        match warnings.first() {
            Some(warning) if self.strict => Err(Failure::strict(warning)),
            _ => Ok(()),
        }
    }
}

/// Names or globs. A name also stands for everything in the group or compound of that name.
#[derive(Clone)]
struct Names {
    exact: FxHashSet<String>,
    globs: GlobSet,
}

impl Names {
    fn new(patterns: &[String]) -> Self {
        let globs = GlobSet::new(patterns.iter().filter_map(|pattern| Glob::new(pattern).ok())).unwrap_or_default();
        Self { exact: patterns.iter().cloned().collect(), globs }
    }

    fn contains(&self, name: &str) -> bool {
        let mut whole_or_group = name.match_indices('/').map(|(slash, _)| &name[..slash]).chain([name]);
        !self.exact.is_empty() && whole_or_group.any(|name| self.exact.contains(name) || self.globs.is_match(name))
    }
}

fn lacks_required(name: &str) -> Failure {
    Failure::new(FailureKind::MissingVariable, format!("it lacks the required variable {name}"))
}

/// A `drop` and then a `rename`: those of `read`, or of one fix.
#[derive(Clone)]
pub struct Renaming {
    dropped: Names,
    new_names: BTreeMap<String, String>,
}

impl Renaming {
    /// Compiles the patterns of `drop`.
    pub fn new(drop: &[String], rename: &BTreeMap<String, String>) -> Self {
        Self { dropped: Names::new(drop), new_names: rename.clone() }
    }

    /// What a variable is called afterwards, unless it is dropped.
    pub fn of_variable<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        (!self.dropped.contains(name)).then(|| self.of_dimension(name))
    }

    /// What a dimension is called afterwards.
    pub fn of_dimension<'a>(&'a self, name: &'a str) -> &'a str {
        self.new_names.get(name).map_or(name, String::as_str)
    }
}

/// The variables of one file that are to be read.
pub struct Selection {
    /// The variables to read, each with its index in the plugin.
    pub variables: Vec<(usize, Planned)>,
    /// Those that a fix drops, after it may have computed with them.
    pub dropped_by_fixes: Vec<(usize, Planned)>,
    pub warnings: Vec<Warning>,
    /// Whether these are all that the file has.
    pub is_everything: bool,
}

/// A [`Shaping`] with its patterns compiled, for use on many files.
pub struct Selector {
    pub shaping: Shaping,
    /// Remembers the structures of files that were read with these options.
    pub(super) recorder: Recorder,
    pub(super) plans: Plans,
    wanted: Option<Names>,
    /// That of `read`, and then those of any fixes. The `rename` of `shaping` is all of them in one.
    renamings: Vec<Renaming>,
}

impl Selector {
    /// Compiles the patterns of `variables` and `drop`.
    pub fn new(shaping: Shaping) -> Self {
        let wanted = shaping.variables.as_deref().map(Names::new);
        let renamings = vec![Renaming::new(&shaping.drop, &shaping.rename)];
        Self { wanted, renamings, recorder: Recorder::default(), plans: Plans::default(), shaping }
    }

    /// A selector for the files that get these fixes. It leaves `require` to [`Self::check_made`].
    pub fn with_fixes(&self, fixes: Vec<Renaming>) -> Self {
        let renamings = [self.renamings.clone(), fixes].concat();
        let mut shaping = self.shaping.clone();
        for name in renamings.iter().flat_map(|renaming| renaming.new_names.keys()) {
            let last = renamings.iter().fold(name.as_str(), |name, renaming| renaming.of_dimension(name));
            shaping.rename.insert(name.clone(), last.into());
        }
        shaping.require.clear();
        Self { shaping, renamings, wanted: self.wanted.clone(), recorder: Recorder::default(), plans: Plans::default() }
    }

    /// What a stored variable is called before the first fix, unless `read` leaves it out.
    ///
    /// `variables` may use a name from before or after `rename`.
    pub fn name_of<'a>(&'a self, stored: &'a str) -> Option<&'a str> {
        let name = self.renamings[0].of_variable(stored)?;
        let last = self.shaping.rename.get(stored).map_or(stored, String::as_str);
        let is_wanted = |wanted: &Names| [stored, name, last].iter().any(|name| wanted.contains(name));
        self.wanted.as_ref().is_none_or(is_wanted).then_some(name)
    }

    fn keeps(&self, stored: &str) -> bool {
        let after = |name| self.renamings[1..].iter().try_fold(name, |name, fix| fix.of_variable(name));
        self.name_of(stored).and_then(after).is_some()
    }

    /// Plans a file's variables, and applies `require`, `variables`, `drop` and `rename`.
    pub(super) fn select(&self, description: &mut Description) -> Result<Selection, Failure> {
        let all = cf::plan(description, &self.shaping.decode);
        let kept: Vec<bool> = all.iter().map(|variable| self.keeps(&variable.name)).collect();
        self.check_required(&all, &kept)?;
        let omitted = description.omitted.iter().filter(|(name, reason)| !reason.is_empty() && self.keeps(name));
        let mut warnings: Vec<Warning> = omitted
            .map(|(name, reason)| Warning::new(WarningKind::LeftOut, format!("{name} is left out because {reason}")))
            .collect();
        if !kept.contains(&true)
            && let Some(first) = warnings.first()
        {
            return Err(Failure::new(
                FailureKind::Unsupported,
                format!("no variable can be stored: {}", first.message),
            ));
        }
        if !kept.contains(&true) && !all.is_empty() {
            return Err(Failure::new(
                FailureKind::MissingVariable,
                "`read.variables` and `read.drop` leave none of its variables",
            ));
        }
        let relevant = description.warnings.drain(..).filter(|(owner, _)| owner.is_none_or(|owner| kept[owner]));
        warnings.extend(relevant.map(|(_, warning)| warning));
        let (mut selected, mut dropped_by_fixes): (Vec<_>, Vec<_>) =
            all.into_iter().enumerate().partition(|(index, _)| kept[*index]);
        dropped_by_fixes.retain(|(_, variable)| self.name_of(&variable.name).is_some());
        if !self.shaping.rename.is_empty() {
            selected.iter_mut().for_each(|(_, variable)| self.rename_variable(variable));
            self.rename_dimensions(&mut selected)?;
            self.rename_dimensions(&mut dropped_by_fixes)?;
        }
        let mut names = FxHashSet::default();
        for (_, variable) in &mut selected {
            warnings.append(&mut variable.warnings);
            if !names.insert(&variable.name) {
                let message = format!("two of its variables would be called {}", variable.name);
                return Err(
                    Failure::new(FailureKind::TypeConflict, message).hint("correct `read.rename`, or `read.drop` one")
                );
            }
        }
        let is_everything = !kept.contains(&false) && description.omitted.is_empty();
        Ok(Selection { variables: selected, dropped_by_fixes, warnings, is_everything })
    }

    pub(super) fn rename_variable(&self, variable: &mut Planned) {
        // In a group, a bare name may mean the group's own variable.
        if !variable.name.contains('/') {
            cf::rename_references(&mut variable.attributes, &self.shaping.rename);
        }
        if let Some(name) = self.shaping.rename.get(&variable.name) {
            variable.name.clone_from(name);
        }
    }

    /// A dimension follows `rename` too, so that a renamed coordinate stays one.
    fn rename_dimensions(&self, selected: &mut [(usize, Planned)]) -> Result<(), Failure> {
        let mut origins: BTreeMap<String, String> = BTreeMap::new();
        for (name, _) in selected.iter_mut().flat_map(|(_, variable)| &mut variable.dimensions) {
            let new = self.shaping.rename.get(name).unwrap_or(name).clone();
            if origins.entry(new.clone()).or_insert_with(|| name.clone()) != name {
                let message = format!("two of its dimensions would be called {new}");
                return Err(Failure::new(FailureKind::TypeConflict, message).hint("correct `read.rename`"));
            }
            *name = new;
        }
        Ok(())
    }

    /// Fails if a row lacks a required variable after all, though a fix might have made it.
    pub fn check_made(&self, row: &Dataset) -> Result<(), Failure> {
        let is_there =
            |name: &&String| row.variable(name).or_else(|| row.variable(self.shaping.rename.get(*name)?)).is_some();
        self.shaping.require.iter().find(|name| !is_there(name)).map_or(Ok(()), |name| Err(lacks_required(name)))
    }

    fn check_required(&self, all: &[Planned], kept: &[bool]) -> Result<(), Failure> {
        let present = all.iter().zip(kept).filter(|(_, kept)| **kept).map(|(variable, _)| variable.name.as_str());
        let is_present = |required: &String| {
            present.clone().any(|name| name == required || self.shaping.rename.get(name) == Some(required))
        };
        let Some(missing) = self.shaping.require.iter().find(|required| !is_present(required)) else { return Ok(()) };
        let failure = lacks_required(missing);
        Err(match nearest(missing, present).filter(|name| name.eq_ignore_ascii_case(missing)) {
            Some(name) => failure.hint(format!("it has {name}; `read.rename` can call that {missing}")),
            None => failure,
        })
    }
}
