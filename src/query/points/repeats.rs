//! The rows of a split file repeat each variable that lacks a split dimension. Its points count once.

use rustc_hash::FxHashSet;

use crate::error::Result;
use crate::query::columns::{SplitLeaves, Variable};
use crate::table::{Portion, Shapes};

/// The rows without those that have, for these variables, the same points as an earlier row of their file.
pub fn without_repeats(rows: &[Portion], variables: &[Variable]) -> Result<Vec<Portion>> {
    let splits = rows.first().map(|portion| SplitLeaves::of(portion.snapshot()));
    let Some(splits) = splits.filter(|splits| !splits.0.is_empty()) else { return Ok(rows.to_vec()) };
    let columns = || variables.iter().flat_map(|variable| &variable.columns);
    // Keys, each with the offsets that make a difference to the points.
    let mut seen = FxHashSet::default();
    let mut kept = Vec::new();
    for portion in rows {
        let outline = portion.outline(columns(), &splits.0)?;
        let offsets = splits.read(&outline)?;
        let shapes: Vec<Shapes> = columns().map(|column| outline.shapes(column)).collect();
        let mut keys = Vec::new();
        let mut new_rows = Vec::new();
        for row in 0..portion.len() {
            let is_spanned = |dimension: &str| {
                shapes.iter().any(|shapes| shapes.has(row) && shapes.names(row).any(|name| name == dimension))
            };
            let (telling, others): (Vec<_>, Vec<_>) = offsets.of_row(row).partition(|(along, _)| is_spanned(along));
            if !others.is_empty() && keys.is_empty() {
                keys = portion.labels()?;
            }
            let telling: Vec<i64> = telling.into_iter().map(|(_, offset)| offset).collect();
            if others.is_empty() || seen.insert((keys[row].clone(), telling)) {
                new_rows.push(row);
            }
        }
        kept.push(portion.part(new_rows));
    }
    Ok(kept)
}
