//! Makes the constants of a condition mean what users see in their data.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Case, Expr, ExprSchemable, Operator};
use ndkeep_decode::dataset::time;

use super::sql;

/// Each gives one of its arguments.
const CHOOSING_FUNCTIONS: [&str; 5] = ["nullif", "coalesce", "nvl", "greatest", "least"];

/// Gives literals the type of the values that they are compared with. So `= 55.1` finds the float32 that shows as
/// 55.1, `'2300-01-01'` need not fit in nanoseconds, and `QC = 1` asks for the text `'1'`.
pub fn match_literals(expr: Expr, types: &DFSchema) -> datafusion::common::Result<Transformed<Expr>> {
    // As in `TIMESTAMP '2026-07-01 12:00'`.
    if let Expr::Cast(cast) = &expr
        && let Ok(kind @ DataType::Timestamp(..)) = expr.get_type(types)
        && let Some(time) = cast.expr.as_literal().and_then(|text| convert_literal(text, &kind))
    {
        return Ok(Transformed::yes(Expr::Literal(time, None)));
    }
    let item_type = |operand: &Expr, is_equality: bool| {
        let kind = match operand.get_type(types).ok()? {
            DataType::List(item) => item.data_type().clone(),
            kind => kind,
        };
        let is_text = kind == DataType::Utf8 && operand.as_literal().is_none();
        (matches!(kind, DataType::Float32 | DataType::Timestamp(..)) || is_text && is_equality).then_some(kind)
    };
    let compared = match &expr {
        Expr::BinaryExpr(binary) if !binary.op.is_numerical_operators() && !binary.op.is_logic_operator() => {
            let is_equality = matches!(binary.op, Operator::Eq | Operator::NotEq);
            item_type(&binary.left, is_equality).or_else(|| item_type(&binary.right, is_equality))
        }
        Expr::Between(between) => item_type(&between.expr, false),
        Expr::InList(list) => item_type(&list.expr, true),
        Expr::Case(Case { expr: Some(subject), .. }) => item_type(subject, true),
        Expr::ScalarFunction(call) if call.name().starts_with("array_has") => {
            call.args.iter().find_map(|argument| item_type(argument, false))
        }
        Expr::ScalarFunction(call) if CHOOSING_FUNCTIONS.contains(&call.name()) => {
            let mut computed = call.args.iter().filter(|argument| argument.as_literal().is_none());
            let kind = computed.next().and_then(|first| item_type(first, false));
            kind.filter(|kind| computed.all(|other| item_type(other, false).as_ref() == Some(kind)))
        }
        _ => None,
    };
    let Some(kind) = compared else { return Ok(Transformed::no(expr)) };
    let Expr::Case(mut case) = expr else { return expr.map_children(|operand| convert_operand(operand, &kind)) };
    for (when, _) in &mut case.when_then_expr {
        **when = convert_operand(std::mem::take(when), &kind)?.data;
    }
    Ok(Transformed::yes(Expr::Case(case)))
}

fn convert_operand(operand: Expr, kind: &DataType) -> datafusion::common::Result<Transformed<Expr>> {
    // `[1.5, 2.5]` is parsed as a call.
    if matches!(&operand, Expr::ScalarFunction(call) if call.name() == "make_array") {
        return operand.map_children(|item| convert_operand(item, kind));
    }
    let converted = match &operand {
        // With a `DATE`, DataFusion would compare nanoseconds.
        Expr::Cast(cast) if *cast.field.data_type() == DataType::Date32 && kind.is_temporal() => {
            cast.expr.as_literal().and_then(|text| text.cast_to(&DataType::Date32).ok()?.cast_to(kind).ok())
        }
        _ => operand.as_literal().and_then(|value| convert_literal(value, kind)),
    };
    Ok(converted.map_or(Transformed::no(operand), |value| Transformed::yes(Expr::Literal(value, None))))
}

fn convert_literal(value: &ScalarValue, kind: &DataType) -> Option<ScalarValue> {
    match (value, kind) {
        (ScalarValue::Float64(Some(number)), DataType::Float32) if (*number as f32).is_finite() => {
            value.cast_to(kind).ok()
        }
        (ScalarValue::Int64(Some(_)) | ScalarValue::UInt64(Some(_)), DataType::Utf8) => value.cast_to(kind).ok(),
        (ScalarValue::Utf8(Some(text)), DataType::Timestamp(unit, _)) => {
            let ticks = sql::instant(text)?.div_euclid(time::nanos_per(*unit));
            ScalarValue::Int64(Some(ticks.try_into().ok()?)).cast_to(kind).ok()
        }
        (ScalarValue::TimestampNanosecond(Some(nanos), None), DataType::Timestamp(unit, _))
            if i128::from(*nanos) % time::nanos_per(*unit) == 0 =>
        {
            value.cast_to(kind).ok()
        }
        _ => None,
    }
}
