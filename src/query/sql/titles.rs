//! The names of an answer's columns. DataFusion's own names for expressions are hard to read.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::sql::sqlparser::ast::{Expr, Ident, SelectItem, SetExpr, Statement};
use rustc_hash::FxHashSet;

fn selected(body: &mut SetExpr) -> &mut [SelectItem] {
    match body {
        SetExpr::SetOperation { left, .. } => selected(left),
        SetExpr::Query(inner) => selected(&mut inner.body),
        SetExpr::Select(select) => &mut select.projection,
        _ => &mut [],
    }
}

/// The text of each selected expression that has no name. Those whose names would clash are given one.
pub fn find(statement: &mut Statement) -> Vec<Option<String>> {
    let query = match statement {
        Statement::Query(query) => query,
        // The query must get its names here too, but the one column of a plan has no title.
        Statement::Explain { statement, .. } => {
            find(statement);
            return Vec::new();
        }
        _ => return Vec::new(),
    };
    let items = selected(&mut query.body);
    name_clashes(items);
    let title = |item: &SelectItem| match item {
        SelectItem::UnnamedExpr(Expr::Identifier(_)) | SelectItem::ExprWithAlias { .. } => Some(None),
        SelectItem::UnnamedExpr(expr) => Some(Some(expr.to_string())),
        _ => None,
    };
    // After a `*`, the items no longer line up with the columns.
    items.iter().map_while(title).collect()
}

/// DataFusion refuses an expression twice, as two parameters of one value are. It names a cast after its operand.
fn name_clashes(items: &mut [SelectItem]) {
    let mut seen = FxHashSet::default();
    for item in items {
        let SelectItem::UnnamedExpr(expr) = item else { continue };
        let text = match &expr {
            Expr::Identifier(name) => name.value.clone(),
            other => other.to_string(),
        };
        let name = unused_name(&text, &mut seen);
        if name != text || matches!(expr, Expr::Cast { .. }) {
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::with_quote('"', name) };
        }
    }
}

/// Gives each column its title, and a name that no other has.
pub fn apply(schema: &Schema, titles: &[Option<String>]) -> Schema {
    let mut taken = FxHashSet::default();
    let field = |(position, field): (usize, &Arc<Field>)| {
        let is_computed = field.name().contains(['(', '[', ' ']);
        let title = titles.get(position).and_then(Option::as_ref).filter(|_| is_computed).unwrap_or(field.name());
        field.as_ref().clone().with_name(unused_name(title, &mut taken))
    };
    Schema::new(schema.fields().iter().enumerate().map(field).collect::<Vec<_>>())
}

fn unused_name(title: &str, taken: &mut FxHashSet<String>) -> String {
    let mut candidates = std::iter::once(title.into()).chain((2..).map(|number| format!("{title}_{number}")));
    candidates.find(|name| taken.insert(name.clone())).expect("there is no last number")
}
