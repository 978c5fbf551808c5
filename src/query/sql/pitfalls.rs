//! Refuses, or spells out, what DataFusion would accept and then get wrong.

use std::ops::ControlFlow;

use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, Query, Select, SelectItem, SetExpr, SetOperator, SetQuantifier, Statement, TableFactor, VisitMut,
    VisitorMut, visit_expressions, visit_expressions_mut,
};
use rustc_hash::FxHashSet;

use crate::error::{Error, Result};
use crate::query::text::Text;

/// Checks and mends every query within a statement.
pub fn avoid(statement: &mut Statement, text: &Text) -> Result<()> {
    match statement.visit(&mut Avoider(text)) {
        ControlFlow::Break(error) => Err(error),
        ControlFlow::Continue(()) => Ok(()),
    }
}

struct Avoider<'a>(&'a Text);

impl Avoider<'_> {
    fn refuse(&self, word: &str, what: &str, hint: &str) -> ControlFlow<Error> {
        ControlFlow::Break(self.0.at_word(Error::usage(format!("{what} is not supported")).hint(hint), word))
    }

    /// DataFusion does not count repeated rows in these.
    fn refuse_counted_sets(&self, body: &SetExpr) -> ControlFlow<Error> {
        let SetExpr::SetOperation { op, set_quantifier, left, right } = body else { return ControlFlow::Continue(()) };
        if *op != SetOperator::Union && *set_quantifier == SetQuantifier::All {
            return self.refuse(&op.to_string(), &format!("{op} ALL"), "leave out ALL, or compare counts with a join");
        }
        self.refuse_counted_sets(left)?;
        self.refuse_counted_sets(right)
    }
}

impl VisitorMut for Avoider<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        if let SetExpr::Select(select) = &*query.body {
            qualify_within_aggregates(select, &mut query.order_by);
        }
        self.refuse_counted_sets(&query.body)
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        let mut conditions = vec![select.having.take(), select.qualify.take()];
        qualify_within_aggregates(select, &mut conditions);
        (select.qualify, select.having) = (conditions.remove(1), conditions.remove(0));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        match table {
            // DataFusion would give every row.
            TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. } => {
                self.refuse("TABLESAMPLE", "sampling a relation", "write WHERE random() < 0.1")
            }
            _ => ControlFlow::Continue(()),
        }
    }
}

/// In `SELECT avg(x) AS x ... ORDER BY max(x)`, the last `x` is the column, as aggregates do not nest.
fn qualify_within_aggregates(select: &Select, clause: &mut impl VisitMut) {
    let Some(relation) = only_relation(select) else { return };
    let has_aggregate = |expr: &Expr| {
        let stop_at_one =
            |part: &Expr| if is_aggregate(part) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
        visit_expressions(expr, stop_at_one).is_break()
    };
    let aliases = select.projection.iter().filter_map(|item| match item {
        SelectItem::ExprWithAlias { expr, alias } if has_aggregate(expr) => Some(&alias.value),
        _ => None,
    });
    let aliases: FxHashSet<&String> = aliases.collect();
    let qualify = |expr: &mut Expr| {
        if let Expr::Identifier(name) = expr
            && aliases.contains(&name.value)
        {
            *expr = Expr::CompoundIdentifier(vec![Ident { span: name.span, ..relation.clone() }, name.clone()]);
        }
        ControlFlow::<()>::Continue(())
    };
    let _ = visit_expressions_mut(clause, |expr| {
        if is_aggregate(expr) { visit_expressions_mut(expr, qualify) } else { ControlFlow::Continue(()) }
    });
}

/// The name by which a `SELECT` knows what it reads, if that is one thing.
fn only_relation(select: &Select) -> Option<&Ident> {
    let [from] = &select.from[..] else { return None };
    match &from.relation {
        _ if !from.joins.is_empty() => None,
        TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } => {
            Some(&alias.name)
        }
        TableFactor::Table { name, .. } => name.0.last()?.as_ident(),
        _ => None,
    }
}

fn is_aggregate(expr: &Expr) -> bool {
    let Expr::Function(call) = expr else { return false };
    let name = call.name.to_string().to_lowercase();
    let mut known = all_default_aggregate_functions().into_iter();
    call.over.is_none() && known.any(|each| each.name() == name || each.aliases().contains(&name))
}
