//! From the text of a statement to its answer.
//!
//! `parse` makes a tree of it, with the `parameters` filled in. `names` finds what it uses of each relation, and
//! `relations` makes those with just that. The `engine` plans and runs it, after we have mended its `meaning`.
//! `errors` puts DataFusion's complaints in our words. `scan` does all this for the points of a scan.

mod engine;
mod errors;
mod meaning;
mod names;
mod parameters;
mod parse;
mod relations;
mod scan;
mod stars;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::sql::sqlparser::ast::{self, Expr, SelectItem, SetExpr};
use engine::Engine;
pub use parameters::Parameter;
use relations::Relations;
pub use scan::points_of;

use super::answer::Answer;
use super::text::Text;
use crate::error::Result;
use crate::table::{Query, Scan, Snapshot};

/// What sorts, groups and joins may hold in memory, unless a statement says otherwise.
pub const DEFAULT_MEMORY_BYTES: usize = 2 << 30;

/// A query in SQL.
pub struct Statement {
    pub text: String,
    /// The values of `$name`.
    pub parameters: BTreeMap<String, Parameter>,
    pub memory_bytes: usize,
}

impl Statement {
    /// Starts the query on one version.
    pub fn run(&self, snapshot: &Snapshot) -> Result<Answer> {
        let text = Arc::new(Text::new("query", &self.text));
        let mut statement = parse::statement(&text, parameters::fill_in(&text, &self.parameters)?)?;
        let titles = titles(&statement);
        let uses = names::find_uses(&mut statement, &text)?;
        let mut relations = Relations::new(&Scan::new(snapshot, &Query::default())?, &text)?;
        let named = relations.variables_named(&uses);
        let engine = Engine::new(self.memory_bytes, &text)?;
        for each in &uses {
            engine.register(&each.name, relations.make(each, &named)?)?;
        }
        stars::hide(&mut statement, &relations.not_in_star);

        let running = engine.start(statement, relations.known_names())?;
        let schema = Arc::new(titled(&running.schema, &titles));
        let mut answer = Answer::start(schema, running.batches)?;
        answer.units = relations.units;
        Ok(answer)
    }
}

/// The text of each selected expression that has no name. DataFusion's own names for them are hard to read.
fn titles(statement: &ast::Statement) -> Vec<Option<String>> {
    let ast::Statement::Query(query) = statement else { return Vec::new() };
    let mut body = &*query.body;
    let items = loop {
        match body {
            SetExpr::SetOperation { left, .. } => body = left,
            SetExpr::Query(inner) => body = &inner.body,
            SetExpr::Select(select) => break &select.projection,
            _ => return Vec::new(),
        }
    };
    let title = |item: &SelectItem| match item {
        SelectItem::UnnamedExpr(Expr::Identifier(_)) | SelectItem::ExprWithAlias { .. } => Some(None),
        SelectItem::UnnamedExpr(expr) => Some(Some(expr.to_string())),
        _ => None,
    };
    // After a `*`, the items no longer line up with the columns.
    items.iter().map_while(title).collect()
}

/// Gives each column its title, and a name that no other has.
fn titled(schema: &Schema, titles: &[Option<String>]) -> Schema {
    let mut taken = rustc_hash::FxHashSet::default();
    let field = |(position, field): (usize, &Arc<Field>)| {
        let is_computed = field.name().contains(['(', '[', ' ']);
        let title = titles.get(position).and_then(Option::as_ref).filter(|_| is_computed).unwrap_or(field.name());
        let candidates = std::iter::once(title.clone()).chain((2..).map(|number| format!("{title}_{number}")));
        let name = candidates.into_iter().find(|name| taken.insert(name.clone())).expect("there is no last number");
        field.as_ref().clone().with_name(name)
    };
    Schema::new(schema.fields().iter().enumerate().map(field).collect::<Vec<_>>())
}
