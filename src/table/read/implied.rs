//! What the conditions of a query imply for a dataset's stats, so that nobody has to write `--prune`.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use ndkeep_decode::dataset::numbers::Number;
use ndkeep_decode::dataset::time;

use super::prune::{Condition, Interval, Literal, Pruner};
use super::snapshot::Snapshot;
use crate::table::layout::Column;

/// Gives the columns whose values a name in a condition stands for, if it is a variable.
type Columns<'a> = &'a dyn Fn(&str) -> Option<&'a [Column]>;

impl Pruner {
    /// Keeps each row of which a point may meet all conditions. `None` if the stats can rule nothing out.
    pub fn implied_by<'a>(snapshot: &Snapshot, conditions: &[Expr], columns: Columns<'a>) -> Option<Self> {
        let parts: Vec<Condition> = conditions.iter().filter_map(|condition| implied(condition, columns)).collect();
        (!parts.is_empty()).then(|| Self::of(snapshot, Condition::All(parts)))
    }
}

/// What must hold for the stats if the condition is true at any point. DataFusion has moved `NOT` inwards already.
fn implied<'a>(condition: &Expr, columns: Columns<'a>) -> Option<Condition> {
    let within =
        |subject: &Expr, intervals: Vec<Interval>| Some(Condition::within(variable(subject, columns)?, &intervals));
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
            let parts: Vec<Condition> = [left, right].into_iter().filter_map(|part| implied(part, columns)).collect();
            (!parts.is_empty()).then_some(Condition::All(parts))
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            Some(Condition::Any(vec![implied(left, columns)?, implied(right, columns)?]))
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match left.as_literal() {
            Some(_) => within(right, intervals(op.swap()?, literal(left)?)?),
            None => within(left, intervals(*op, literal(right)?)?),
        },
        Expr::InList(list) if !list.negated => {
            let each = list.list.iter().map(|value| intervals(Operator::Eq, literal(value)?));
            within(&list.expr, each.collect::<Option<Vec<_>>>()?.concat())
        }
        Expr::IsNotNull(subject) => within(subject, vec![[None, None]]),
        _ => None,
    }
}

fn intervals(operator: Operator, value: Literal) -> Option<Vec<Interval>> {
    let end = |included| Some((value.clone(), included));
    Some(match operator {
        Operator::Eq => vec![[end(true), end(true)]],
        Operator::NotEq => vec![[None, end(false)], [end(false), None]],
        Operator::Gt | Operator::GtEq => vec![[end(operator == Operator::GtEq), None]],
        Operator::Lt | Operator::LtEq => vec![[None, end(operator == Operator::LtEq)]],
        _ => return None,
    })
}

/// The columns of a variable that stands alone, or within a cast whose rounding the stats allow for.
fn variable<'a>(subject: &Expr, columns: Columns<'a>) -> Option<&'a [Column]> {
    match subject {
        Expr::Column(column) => columns(&column.name),
        Expr::Cast(cast) => {
            let inner = columns(&cast.expr.try_as_col()?.name)?;
            let keeps_order = |column: &Column| match (column.kind(), cast.field.data_type()) {
                (from, DataType::Float64) => from.is_numeric(),
                (from, DataType::Int64) => from.is_integer(),
                (DataType::Timestamp(..), DataType::Timestamp(unit, _)) => time::nanos_per(*unit) == 1,
                _ => false,
            };
            inner.iter().all(keeps_order).then_some(inner)
        }
        _ => None,
    }
}

fn literal(expr: &Expr) -> Option<Literal> {
    let value = expr.as_literal().filter(|value| !value.is_null())?;
    match (value, value.data_type()) {
        (ScalarValue::Utf8(Some(text)), _) => Some(Literal::Text(text.clone(), None)),
        (_, DataType::Timestamp(unit, _)) => {
            let ticks = time::ticks(&value.to_array().ok()?).value(0);
            Some(Literal::Text(value.to_string(), Some(i128::from(ticks) * time::nanos_per(unit))))
        }
        (_, kind) if kind.is_integer() || kind.is_floating() => {
            Number::at(&value.to_array().ok()?, 0).map(Literal::Number)
        }
        _ => None,
    }
}
