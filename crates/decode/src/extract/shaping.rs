//! The `read` options that a worker applies: which variables are read, and under which names.

use std::collections::BTreeMap;

use globset::{Glob, GlobSet};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::recorder::Recorder;
use crate::cf::{self, Planned};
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

/// Names or globs. A name also stands for everything in the group or compound of that name.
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

/// The variables of one file that are to be read.
pub struct Selection {
    /// The variables to read, each with its index in the plugin.
    pub variables: Vec<(usize, Planned)>,
    pub warnings: Vec<Warning>,
    /// Whether these are all that the file has.
    pub is_everything: bool,
}

/// A [`Shaping`] with its patterns compiled, for use on many files.
pub struct Selector {
    pub shaping: Shaping,
    /// Remembers the structures of files that were read with these options.
    pub(super) recorder: Recorder,
    wanted: Option<Names>,
    dropped: Names,
}

impl Selector {
    /// Compiles the patterns of `variables` and `drop`.
    pub fn new(shaping: Shaping) -> Self {
        let wanted = shaping.variables.as_deref().map(Names::new);
        Self { wanted, dropped: Names::new(&shaping.drop), recorder: Recorder::default(), shaping }
    }

    /// `variables` may use a name from before or after `rename`.
    fn keeps(&self, name: &str) -> bool {
        let renamed = self.shaping.rename.get(name);
        let wanted = |names: &Names| names.contains(name) || renamed.is_some_and(|name| names.contains(name));
        self.wanted.as_ref().is_none_or(wanted) && !self.dropped.contains(name)
    }

    /// Plans a file's variables, and applies `require`, `variables`, `drop` and `rename`.
    pub fn select(&self, description: &mut Description) -> Result<Selection, Failure> {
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
        let mut selected: Vec<_> = all.into_iter().enumerate().filter(|(index, _)| kept[*index]).collect();
        if !self.shaping.rename.is_empty() {
            cf::rename_references(&mut description.attributes, &self.shaping.rename);
            self.rename_variables(&mut selected);
            self.rename_dimensions(&mut selected)?;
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
        Ok(Selection { variables: selected, warnings, is_everything })
    }

    fn rename_variables(&self, selected: &mut [(usize, Planned)]) {
        for (_, variable) in selected {
            // In a group, a bare name may mean the group's own variable.
            if !variable.name.contains('/') {
                cf::rename_references(&mut variable.attributes, &self.shaping.rename);
            }
            if let Some(name) = self.shaping.rename.get(&variable.name) {
                variable.name.clone_from(name);
            }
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

    fn check_required(&self, all: &[Planned], kept: &[bool]) -> Result<(), Failure> {
        let present = all.iter().zip(kept).filter(|(_, kept)| **kept).map(|(variable, _)| variable.name.as_str());
        let is_present = |required: &String| {
            present.clone().any(|name| name == required || self.shaping.rename.get(name) == Some(required))
        };
        let Some(missing) = self.shaping.require.iter().find(|required| !is_present(required)) else { return Ok(()) };
        let failure = Failure::new(FailureKind::MissingVariable, format!("it lacks the required variable {missing}"));
        Err(match nearest(missing, present).filter(|name| name.eq_ignore_ascii_case(missing)) {
            Some(name) => failure.hint(format!("it has {name}; `read.rename` can call that {missing}")),
            None => failure,
        })
    }
}
