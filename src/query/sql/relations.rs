//! Makes a relation for each use in a statement, with the columns that it names.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::catalog::TableProvider;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashMap;

use super::errors;
use super::names::{Relation, Use};
use crate::error::{Error, Result};
use crate::query::columns::{OwnColumn, Units, Variable};
use crate::query::datasets::Datasets;
use crate::query::points::{Content, Points, survey, without_repeats};
use crate::query::text::Text;
use crate::runtime::cores;
use crate::table::{Portion, Scan, Snapshot};

/// Each portion takes time to open, but the shapes and attributes of its rows may all be in memory at once.
const MOST_PORTION_ROWS: usize = 16_384;
const MOST_PORTION_CELLS: usize = 16 << 20;

/// What the relations of one statement share.
pub struct Relations {
    snapshot: Snapshot,
    pub rows: Vec<Portion>,
    text: Arc<Text>,
    variables: FxHashMap<String, Variable>,
    /// The index columns, if any use has had to look for them.
    index_columns: IndexSet<String>,
    /// For the name of each use with a `*`, the columns that are no part of that.
    pub not_in_star: FxHashMap<String, Vec<String>>,
    pub units: Arc<Units>,
}

impl Relations {
    /// For the rows that a scan chooses.
    pub fn new(scan: &Scan, text: &Arc<Text>) -> Result<Self> {
        let snapshot = scan.snapshot();
        let most_rows = (MOST_PORTION_CELLS / snapshot.leaf_count()).clamp(1, MOST_PORTION_ROWS);
        // Even a few large datasets are to keep every core busy.
        let portion_rows = (snapshot.count_rows()? / cores()).clamp(1, most_rows);
        Ok(Self {
            snapshot: snapshot.clone(),
            rows: scan.portions(portion_rows)?,
            text: text.clone(),
            variables: FxHashMap::default(),
            index_columns: IndexSet::new(),
            not_in_star: FxHashMap::default(),
            units: Arc::default(),
        })
    }

    /// The variables that the statement names of `points` without brackets.
    pub fn variables_named(&self, uses: &[Use]) -> IndexSet<String> {
        let bare = uses.iter().filter(|each| each.relation == Relation::Points(Vec::new()));
        let names = bare.flat_map(|each| &each.wanted.parts).filter(|(_, wanted)| wanted.is_bare());
        names.map(|(name, _)| name.clone()).filter(|name| Variable::exists(&self.snapshot, name)).collect()
    }

    /// The names that a wrong one may have been meant as.
    pub fn known_names(&self) -> Vec<String> {
        let own = OwnColumn::ALL.map(|own| own.name(&self.snapshot));
        let variables = self.snapshot.variables().into_iter().map(String::from);
        let attributes = self.snapshot.global_attributes().into_iter().map(|leaf| format!("attrs.{}", leaf.name));
        variables.chain(own).chain(attributes).chain(self.index_columns.iter().cloned()).collect()
    }

    /// The variables with these names.
    pub fn variables<'a>(&mut self, names: impl IntoIterator<Item = &'a String>) -> Result<Vec<Variable>> {
        let each_once: IndexSet<&String> = names.into_iter().collect();
        each_once.into_iter().map(|name| self.variable(name)).collect()
    }

    fn variable(&mut self, name: &str) -> Result<Variable> {
        if !Variable::exists(&self.snapshot, name) {
            return Err(self.unknown_variable(name));
        }
        if !self.variables.contains_key(name) {
            self.variables.insert(name.into(), Variable::new(&self.snapshot, name, &self.rows)?);
        }
        Ok(self.variables[name].clone())
    }

    fn unknown_variable(&self, name: &str) -> Error {
        self.text.at_name(self.snapshot.unknown_variable(name), name)
    }

    /// The relation for one use. `named` makes the points where the use does not say which variables do.
    pub fn make(&mut self, each: &Use, named: &IndexSet<String>) -> Result<Arc<dyn TableProvider>> {
        let Relation::Points(in_brackets) = &each.relation else {
            return Ok(Arc::new(Datasets::new(&self.snapshot, &self.rows, &each.wanted, &self.text, &self.units)?));
        };
        let mut points = match (in_brackets.is_empty(), named.is_empty()) {
            (false, _) => self.points(in_brackets)?,
            (true, false) => self.points(named)?,
            (true, true) => return Err(self.no_variable(each)),
        };
        points.units = Some(self.units.clone());
        let in_star = if each.has_star { self.add_star(&mut points)? } else { 0 };
        self.add_named(&mut points, each, None)?;
        let hidden = points.names().skip(in_star).filter(|name| !each.handed_on.contains(*name));
        self.not_in_star.insert(each.name.clone(), hidden.cloned().collect());
        Ok(Arc::new(points))
    }

    /// The points of these variables, so far without any column.
    pub fn points<'a>(&mut self, names: impl IntoIterator<Item = &'a String>) -> Result<Points> {
        let variables = self.variables(names)?;
        Ok(Points::new(&self.snapshot, without_repeats(&self.rows, &variables)?, variables, &self.text))
    }

    fn no_variable(&self, each: &Use) -> Error {
        let variables = self.snapshot.variables();
        let is_misspelled = |name: &&String| {
            let nearest = ndkeep_decode::spelling::nearest(name, variables.iter().copied());
            nearest.is_some_and(|nearest| nearest != *name) && OwnColumn::called(&self.snapshot, name).is_none()
        };
        if let Some(name) = each.wanted.parts.keys().find(is_misspelled) {
            return self.unknown_variable(name);
        }
        let example = variables.iter().find(|name| **name == "TEMP").or(variables.first()).unwrap_or(&"TEMP");
        let error = Error::usage("the statement names no variable of the table, so `points` has no rows");
        let hint = format!("say whose points you mean, as in points('{example}'); `ndkeep info` lists the variables");
        self.text.at(error.hint(hint), each.place)
    }

    /// Adds the columns of `*`, and says how many they are.
    fn add_star(&mut self, points: &mut Points) -> Result<usize> {
        let spanning = points.spanning().iter().map(|variable| variable.name.clone());
        let names: IndexSet<String> = spanning.chain(points.fitting_variables()?).collect();
        for variable in self.variables(&names)? {
            let (name, kind) = (variable.name.clone(), variable.common_type().unwrap_or(DataType::Utf8));
            let position = points.position_of(variable);
            points.add(&name, kind, Content::Values(position));
        }
        Ok(names.len())
    }

    /// Adds the columns that a use names. Any other name is an alias or a mistake, as DataFusion will find.
    ///
    /// Finding the `dimensions` reads every dataset's shapes, so that waits until a name is nothing else.
    pub fn add_named(&mut self, points: &mut Points, each: &Use, dimensions: Option<&IndexSet<String>>) -> Result<()> {
        let mut index_columns = dimensions.map(|dimensions| self.index_columns_for(dimensions));
        for (name, wanted) in &each.wanted.parts {
            let own = OwnColumn::called(&self.snapshot, name);
            if Variable::exists(&self.snapshot, name) {
                if wanted.is_bare() {
                    if let Some(part) = wanted.parts.keys().next().filter(|_| !each.handed_on.contains(name)) {
                        return Err(self.text.at_name(errors::part_of_point(name, part), name));
                    }
                    self.add_variable(points, name)?;
                }
                continue;
            }
            if index_columns.is_none() && wanted.parts.is_empty() && own != Some(OwnColumn::SourceFile) {
                index_columns = Some(self.index_columns_for(&survey::dimensions(&self.rows, points.spanning())?));
            }
            let dimension = index_columns.as_ref().and_then(|columns| columns.get(name));
            match (dimension.filter(|_| wanted.parts.is_empty()), own) {
                _ if points.names().any(|known| known == name) => {}
                (Some(dimension), _) => points.add(name, DataType::Int64, Content::Index(dimension.clone())),
                (None, Some(own)) => {
                    let detail = own.detail(&self.snapshot, wanted, &self.text)?;
                    points.add(name, detail.kind(), Content::Detail(detail));
                }
                (None, None) => {}
            }
        }
        Ok(())
    }

    fn add_variable(&mut self, points: &mut Points, name: &str) -> Result<()> {
        let variable = self.variable(name)?;
        let kind = variable.require_common_type().map_err(|error| self.text.at_name(error, name))?;
        if !points.names().any(|known| known == name) {
            let position = points.position_of(variable);
            points.add(name, kind, Content::Values(position));
        }
        Ok(())
    }

    /// The name of each dimension's index column, and the dimension.
    pub fn index_columns_for(&mut self, dimensions: &IndexSet<String>) -> IndexMap<String, String> {
        let mut columns = IndexMap::new();
        for dimension in dimensions {
            let mut name = dimension.clone();
            let is_file_name = |name: &str| OwnColumn::called(&self.snapshot, name) == Some(OwnColumn::SourceFile);
            while Variable::exists(&self.snapshot, &name) || is_file_name(&name) || columns.contains_key(&name) {
                name += "_index";
            }
            columns.insert(name, dimension.clone());
        }
        self.index_columns.extend(columns.keys().cloned());
        columns
    }
}
