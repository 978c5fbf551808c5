//! Rewrites a plan where DataFusion would not do what a user of scientific data means.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, ScalarUDF, Volatility, cast, create_udf,
};

use crate::query::columns::fold;
use crate::table::match_literals;

/// These make no NaN or -0.0 of numbers that are neither.
const HARMLESS_FUNCTIONS: [&str; 8] = ["floor", "abs", "coalesce", "nullif", "nvl", "greatest", "least", "get_field"];

/// Matches constants with what they are compared to, and mends arithmetic. The columns keep their names.
pub fn mend(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mend_node = |node: LogicalPlan| {
        let types = merge_schema(&node.inputs());
        let names = NamePreserver::new(&node);
        let mend_expr = |expr: Expr| {
            let name = names.save(&expr);
            Ok(mend_expression(expr, &types)?.update_data(|expr| name.restore(expr)))
        };
        let mended = node.map_expressions(|expr| match expr {
            Expr::GroupingSet(_) => expr.map_children(mend_expr),
            _ => mend_expr(expr),
        })?;
        mended.data.recompute_schema().map(Transformed::yes)
    };
    Ok(plan.transform_up_with_subqueries(mend_node)?.data)
}

/// The same for one expression, over columns of these types.
pub fn mend_expression(expr: Expr, types: &DFSchema) -> Result<Transformed<Expr>> {
    expr.transform_up(|expr| {
        let matched = match_literals(nan_as_null(expr), types)?.data;
        Ok(Transformed::yes(with_tidy_floats(with_wide_integers(matched, types), types)))
    })
}

/// What was NaN in a file is null here, so the functions that look for NaN look for null.
fn nan_as_null(expr: Expr) -> Expr {
    match expr {
        Expr::ScalarFunction(mut call) if call.name() == "isnan" && call.args.len() == 1 => {
            call.args.remove(0).is_null()
        }
        Expr::ScalarFunction(call) if call.name() == "nanvl" => coalesce(call.args),
        other => other,
    }
}

/// The sum or product of two small integers would wrap around in their own type.
fn with_wide_integers(expr: Expr, types: &DFSchema) -> Expr {
    let is_narrow =
        |expr: &Expr| expr.get_type(types).is_ok_and(|kind| kind.is_integer() && kind.primitive_width() < Some(8));
    match expr {
        Expr::BinaryExpr(mut binary)
            if matches!(binary.op, Operator::Plus | Operator::Minus | Operator::Multiply)
                && is_narrow(&binary.left)
                && is_narrow(&binary.right) =>
        {
            *binary.left = cast(*binary.left, DataType::Int64);
            Expr::BinaryExpr(binary)
        }
        Expr::Negative(operand) if is_narrow(&operand) => -cast(*operand, DataType::Int64),
        other => other,
    }
}

/// Treats computed floats as stored ones. Else `sqrt(-1)` would be less than zero, and `round(LATITUDE)` would make
/// two groups at the equator.
fn with_tidy_floats(expr: Expr, types: &DFSchema) -> Expr {
    static FOR_FLOAT32: LazyLock<ScalarUDF> = LazyLock::new(|| tidying(DataType::Float32));
    static FOR_FLOAT64: LazyLock<ScalarUDF> = LazyLock::new(|| tidying(DataType::Float64));
    let may_be_untidy = match &expr {
        Expr::Literal(ScalarValue::Float64(Some(number)), _) => *number == 0.0 && number.is_sign_negative(),
        Expr::Literal(ScalarValue::Float32(Some(number)), _) => *number == 0.0 && number.is_sign_negative(),
        Expr::Negative(_) => true,
        Expr::BinaryExpr(binary) => matches!(binary.op, Operator::Multiply | Operator::Divide | Operator::Modulo),
        Expr::ScalarFunction(call) => !HARMLESS_FUNCTIONS.contains(&call.name()),
        _ => false,
    };
    match may_be_untidy.then(|| expr.get_type(types)) {
        Some(Ok(DataType::Float32)) => FOR_FLOAT32.call(vec![expr]),
        Some(Ok(DataType::Float64)) => FOR_FLOAT64.call(vec![expr]),
        _ => expr,
    }
}

fn tidying(kind: DataType) -> ScalarUDF {
    let tidy = |arguments: &[ColumnarValue]| {
        Ok(match &arguments[0] {
            ColumnarValue::Array(values) => ColumnarValue::Array(fold::for_sql(values.clone())),
            ColumnarValue::Scalar(value) => ScalarValue::try_from_array(&fold::for_sql(value.to_array()?), 0)?.into(),
        })
    };
    create_udf("nan_to_null", vec![kind.clone()], kind, Volatility::Immutable, Arc::new(tidy))
}
