//! Which columns of an answer have the values of a variable, and so its units.

use datafusion::logical_expr::{Expr, LogicalPlan};

/// What these give is in the units of what they take.
const KEEP_UNITS: [&str; 7] = ["avg", "median", "min", "max", "first_value", "last_value", "approx_median"];

/// The name that a plan's column has in the relation that it comes from.
pub fn of_column(plan: &LogicalPlan, position: usize) -> Option<String> {
    match plan {
        LogicalPlan::TableScan(scan) => Some(scan.projected_schema.fields().get(position)?.name().clone()),
        LogicalPlan::Projection(projection) => of_expression(projection.expr.get(position)?, &projection.input),
        LogicalPlan::Aggregate(aggregate) => {
            let is_plain = !matches!(aggregate.group_expr.first(), Some(Expr::GroupingSet(_)));
            let expression = aggregate.group_expr.iter().chain(&aggregate.aggr_expr).nth(position);
            of_expression(expression.filter(|_| is_plain)?, &aggregate.input)
        }
        LogicalPlan::Union(union) => {
            let first = of_column(union.inputs.first()?, position)?;
            union.inputs[1..].iter().all(|input| of_column(input, position).as_ref() == Some(&first)).then_some(first)
        }
        LogicalPlan::SubqueryAlias(alias) => of_column(&alias.input, position),
        _ => {
            let column = plan.schema().columns().into_iter().nth(position)?;
            plan.inputs().into_iter().find_map(|input| of_column(input, input.schema().maybe_index_of_column(&column)?))
        }
    }
}

fn of_expression(expression: &Expr, input: &LogicalPlan) -> Option<String> {
    match expression {
        Expr::Column(column) => of_column(input, input.schema().maybe_index_of_column(column)?),
        Expr::Alias(alias) => of_expression(&alias.expr, input),
        Expr::Cast(cast) if cast.field.data_type().is_numeric() => of_expression(&cast.expr, input),
        Expr::AggregateFunction(call) if KEEP_UNITS.contains(&call.func.name()) => {
            of_expression(call.params.args.first()?, input)
        }
        _ => None,
    }
}
