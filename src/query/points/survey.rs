//! What the datasets' shapes tell about the columns of `points`, before any value is read.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::Points;
use super::grid::Grids;
use crate::error::Result;
use crate::query::columns::Variable;
use crate::query::reading::survey;
use crate::table::{Column, Outline, Portion, Shapes};

fn columns_of(variables: &[Variable]) -> Vec<Column> {
    variables.iter().flat_map(|variable| variable.columns.clone()).collect()
}

fn shapes_of(columns: &[Column], outline: &Outline) -> Vec<Shapes> {
    columns.iter().map(|column| outline.shapes(column)).collect()
}

fn dimensions_in(shapes: &[Shapes], row: usize) -> impl Iterator<Item = &str> {
    shapes.iter().filter(move |shapes| shapes.has(row)).flat_map(move |shapes| shapes.names(row))
}

/// Every dimension that these variables have in any of the rows.
pub fn dimensions(rows: &[Portion], variables: &[Variable]) -> Result<IndexSet<String>> {
    let columns = columns_of(variables);
    let in_portion = move |portion: Portion| {
        let shapes = shapes_of(&columns, &portion.outline(&columns, [])?);
        let found: IndexSet<&str> = (0..portion.len()).flat_map(|row| dimensions_in(&shapes, row)).collect();
        Ok(found.into_iter().map(String::from).collect::<Vec<_>>())
    };
    let mut all = IndexSet::new();
    survey(rows, in_portion, |found| all.extend(found))?;
    Ok(all)
}

impl Points {
    /// The dimensions of the points, in the order in which they turn up. It fails if any dataset does not broadcast.
    pub fn checked_dimensions(&self) -> Result<IndexSet<String>> {
        let points = self.clone();
        let in_portion = move |portion: Portion| {
            let grids = Grids::of(&points, &portion, &portion.outline(&columns_of(&points.variables), [])?)?;
            let found: IndexSet<&String> = grids.iter().flat_map(|grid| &grid.pattern.dimensions).collect();
            Ok(found.into_iter().cloned().collect::<Vec<_>>())
        };
        let mut all = IndexSet::new();
        survey(&self.rows, in_portion, |found| all.extend(found))?;
        Ok(all)
    }

    /// The variables that some dataset with points has, and that fit the points in each such dataset.
    pub fn fitting_variables(&self) -> Result<Vec<String>> {
        let spanning = columns_of(self.spanning());
        let in_portion = move |portion: Portion| {
            let columns = portion.snapshot().columns();
            let outline = portion.outline(columns, [])?;
            let spanning = shapes_of(&spanning, &outline);
            let with_points = (0..portion.len()).filter(|&row| spanning.iter().any(|shapes| shapes.has(row)));
            let grids: Vec<(usize, Vec<&str>)> =
                with_points.map(|row| (row, dimensions_in(&spanning, row).collect())).collect();
            let mut verdicts = Vec::new();
            for (column, shapes) in columns.iter().zip(shapes_of(columns, &outline)) {
                let mut having = grids.iter().filter(|(row, _)| shapes.has(*row)).peekable();
                if having.peek().is_some() {
                    let fits = having.all(|(row, all)| shapes.names(*row).all(|name| all.contains(&name)));
                    verdicts.push((column.name.clone(), fits));
                }
            }
            Ok(verdicts)
        };
        let mut fits: FxHashMap<String, bool> = FxHashMap::default();
        survey(&self.rows, in_portion, |verdicts| {
            verdicts.into_iter().for_each(|(name, verdict)| *fits.entry(name).or_insert(true) &= verdict)
        })?;
        let variables = self.snapshot.variables().into_iter();
        Ok(variables.filter(|name| fits.get(*name) == Some(&true)).map(String::from).collect())
    }
}
