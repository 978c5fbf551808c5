//! A condition in Lance's SQL, over arrays that the caller supplies.
//!
//! We resolve the names ourselves and hand Lance stand-ins, because it picks among names regardless of case.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion::physical_expr::PhysicalExpr;
use lance_datafusion::planner::Planner;
use ndkeep_decode::dataset::time;

use super::sql::{self, Reference};
use crate::error::{Error, Result};

/// A condition that is ready to be evaluated.
pub struct Predicate {
    condition: Arc<dyn PhysicalExpr>,
    inputs: SchemaRef,
}

impl Predicate {
    /// The variables or columns that a condition names: the first part of each dotted name.
    pub fn names(text: &str) -> Result<Vec<String>> {
        let references = sql::references(text, &sql::parse(text, |_| false)?);
        Ok(references.into_iter().map(|mut reference| reference.parts.swap_remove(0)).collect())
    }

    /// Parses and plans a condition.
    ///
    /// `resolve` is called for each name in it, and gives its type. [`Self::evaluate`] takes an array for each of
    /// those calls, in the same order. `is_name` says which texts in double quotes were surely meant as names.
    pub fn compile(
        text: &str,
        is_name: impl Fn(&str) -> bool,
        mut resolve: impl FnMut(&Reference) -> Result<DataType>,
    ) -> Result<Self> {
        let references = sql::references(text, &sql::parse(text, is_name)?);
        let mut stand_ins = Vec::new();
        for (number, reference) in references.iter().enumerate() {
            stand_ins.push(Field::new(format!("ndkeep_{number}_"), resolve(reference)?, true));
        }
        let inputs = Arc::new(Schema::new(stand_ins));
        let rewritten = with_stand_ins(text, &references, &inputs);
        let condition = plan(&rewritten, &inputs).map_err(|error| {
            let mut message = Error::from(error).message.replace(&rewritten, text);
            for (stand_in, reference) in inputs.fields().iter().zip(&references) {
                message = message.replace(stand_in.name(), &text[reference.bytes.clone()]);
            }
            planning_error(&message)
        })?;
        Ok(Self { condition, inputs })
    }

    /// Says for each row whether the condition is true. Null counts as false.
    pub fn evaluate(&self, inputs: Vec<ArrayRef>, rows: usize) -> Result<BooleanArray> {
        let batch = RecordBatch::try_new_with_options(
            self.inputs.clone(),
            inputs,
            &RecordBatchOptions::new().with_row_count(Some(rows)),
        )?;
        let result = self.condition.evaluate(&batch).and_then(|value| value.into_array(rows));
        let result = result.map_err(|error| Error::stopped(format!("the condition cannot be evaluated: {error}")))?;
        let result = arrow::compute::cast(&result, &DataType::Boolean)?;
        Ok(if result.null_count() > 0 {
            arrow::compute::prep_null_mask_filter(result.as_boolean())
        } else {
            result.as_boolean().clone()
        })
    }
}

fn with_stand_ins(text: &str, references: &[Reference], stand_ins: &Schema) -> String {
    let mut rewritten = String::new();
    let mut copied = 0;
    for (reference, stand_in) in references.iter().zip(stand_ins.fields()) {
        rewritten += &text[copied..reference.bytes.start];
        // Lance refuses to compare a bare column with 14.5 or '2026-07-01', and leaves an expression to DataFusion.
        if stand_in.data_type().is_integer() || stand_in.data_type().is_temporal() {
            rewritten += &format!(" coalesce({})", stand_in.name());
        } else {
            rewritten += &format!(" {}", stand_in.name());
        }
        copied = reference.bytes.end;
    }
    rewritten + &text[copied..]
}

fn plan(text: &str, inputs: &SchemaRef) -> lance::Result<Arc<dyn PhysicalExpr>> {
    let planner = Planner::new(inputs.clone());
    let types = DFSchema::try_from(inputs.clone())?;
    let parsed = planner.parse_filter(text)?.transform_up(|expr| match_literals(expr, &types))?.data;
    let condition = planner.create_physical_expr(&planner.optimize_expr(parsed)?)?;
    match condition.data_type(inputs)? {
        DataType::Boolean | DataType::Null => Ok(condition),
        other => Err(lance::Error::invalid_input(format!("it gives {other}, not true or false"))),
    }
}

/// Shortens DataFusion's way of naming a list type.
fn planning_error(message: &str) -> Error {
    let list = regex::Regex::new(r"List\(Field \{ data_type: (\w+)(?:[^{}]|\{[^}]*\})*\}\)").expect("valid");
    Error::usage(list.replace_all(message, "a list of $1").replace("Invalid user input: ", "")).hint(
        "compare numbers with numbers and text with 'text'; `values` is a list, so use values[1] or array_max(values)",
    )
}

/// Gives literals the type of the values that they are compared with. So `= 55.1` finds the float32 that shows as
/// 55.1, and `'2300-01-01'` need not fit in nanoseconds.
fn match_literals(expr: Expr, types: &DFSchema) -> datafusion::common::Result<Transformed<Expr>> {
    // As in `TIMESTAMP '2026-07-01 12:00'`.
    if let Expr::Cast(cast) = &expr
        && let Ok(kind @ DataType::Timestamp(..)) = expr.get_type(types)
        && let Some(time) = cast.expr.as_literal().and_then(|text| convert_literal(text, &kind))
    {
        return Ok(Transformed::yes(Expr::Literal(time, None)));
    }
    let item_type = |operand: &Expr| {
        let kind = match operand.get_type(types).ok()? {
            DataType::List(item) => item.data_type().clone(),
            kind => kind,
        };
        matches!(kind, DataType::Float32 | DataType::Timestamp(..)).then_some(kind)
    };
    let compared = match &expr {
        Expr::BinaryExpr(binary) if !binary.op.is_numerical_operators() => {
            item_type(&binary.left).or_else(|| item_type(&binary.right))
        }
        Expr::Between(between) => item_type(&between.expr),
        Expr::InList(list) => item_type(&list.expr),
        Expr::ScalarFunction(call) if call.name().starts_with("array_has") => call.args.iter().find_map(item_type),
        _ => None,
    };
    let Some(kind) = compared else { return Ok(Transformed::no(expr)) };
    expr.map_children(|operand| convert_operand(operand, &kind))
}

fn convert_operand(operand: Expr, kind: &DataType) -> datafusion::common::Result<Transformed<Expr>> {
    // Among a function's arguments, `[1.5, 2.5]` is parsed as a call.
    if matches!(&operand, Expr::ScalarFunction(call) if call.name() == "make_array") {
        return operand.map_children(|item| convert_operand(item, kind));
    }
    let converted = operand.as_literal().and_then(|value| convert_literal(value, kind));
    Ok(converted.map_or(Transformed::no(operand), |value| Transformed::yes(Expr::Literal(value, None))))
}

fn convert_literal(value: &ScalarValue, kind: &DataType) -> Option<ScalarValue> {
    match (value, kind) {
        (ScalarValue::Float64(Some(number)), DataType::Float32) if (*number as f32).is_finite() => {
            value.cast_to(kind).ok()
        }
        (ScalarValue::Utf8(Some(text)), DataType::Timestamp(unit, _)) => {
            let ticks = sql::instant(text)?.div_euclid(time::nanos_per(*unit));
            ScalarValue::Int64(Some(ticks.try_into().ok()?)).cast_to(kind).ok()
        }
        (ScalarValue::TimestampNanosecond(Some(nanos), None), DataType::Timestamp(unit, _))
            if i128::from(*nanos) % time::nanos_per(*unit) == 0 =>
        {
            value.cast_to(kind).ok()
        }
        (ScalarValue::List(list), _) => {
            let convert = |at| convert_literal(&ScalarValue::try_from_array(list.values(), at).ok()?, kind);
            let items: Vec<_> = (0..list.values().len()).map(convert).collect::<Option<_>>()?;
            Some(ScalarValue::List(ScalarValue::new_list_nullable(&items, kind)))
        }
        _ => None,
    }
}
