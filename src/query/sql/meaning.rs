//! Rewrites a plan where DataFusion would not do what a user of scientific data means.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, lit};

use crate::table::match_literals;

/// Matches constants with what they are compared to, and keeps -0.0 from arising. The columns keep their names.
pub fn mend(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mend_node = |node: LogicalPlan| {
        let types = merge_schema(&node.inputs());
        let names = NamePreserver::new(&node);
        let mend_expr = |expr: Expr| {
            let name = names.save(&expr);
            let mended = expr.transform_up(|expr| {
                match_literals(expr, &types)?.transform_data(|expr| Ok(without_negative_zero(expr, &types)))
            })?;
            Ok(mended.update_data(|expr| name.restore(expr)))
        };
        node.map_expressions(|expr| match expr {
            Expr::GroupingSet(_) => expr.map_children(mend_expr),
            _ => mend_expr(expr),
        })
    };
    Ok(plan.transform_up_with_subqueries(mend_node)?.data)
}

/// DataFusion tells -0.0 from 0, so `round(LATITUDE)` would make two groups at the equator. Adding 0 drops the sign.
fn without_negative_zero(expr: Expr, types: &DFSchema) -> Transformed<Expr> {
    let may_give_it = match &expr {
        Expr::Literal(ScalarValue::Float64(Some(number)), _) => *number == 0.0 && number.is_sign_negative(),
        Expr::Literal(ScalarValue::Float32(Some(number)), _) => *number == 0.0 && number.is_sign_negative(),
        Expr::Negative(_) => true,
        Expr::BinaryExpr(binary) => matches!(binary.op, Operator::Multiply | Operator::Divide | Operator::Modulo),
        Expr::ScalarFunction(call) => matches!(call.name(), "round" | "ceil" | "trunc"),
        _ => false,
    };
    match may_give_it.then(|| expr.get_type(types)) {
        Some(Ok(DataType::Float32)) => Transformed::yes(expr + lit(0.0f32)),
        Some(Ok(DataType::Float64)) => Transformed::yes(expr + lit(0.0f64)),
        _ => Transformed::no(expr),
    }
}
