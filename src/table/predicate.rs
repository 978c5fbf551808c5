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

use super::sql::{self, Reference};
use crate::error::{Error, Result};

pub struct Predicate {
    condition: Arc<dyn PhysicalExpr>,
    inputs: SchemaRef,
}

impl Predicate {
    /// The first part of each name in a condition.
    pub fn names(text: &str) -> Result<Vec<String>> {
        Ok(sql::references(text, &sql::parse(text, |_| false)?)
            .into_iter()
            .map(|mut found| found.parts.swap_remove(0))
            .collect())
    }

    /// `resolve` gives the type of each name. `evaluate` takes an array for each call, in the same order.
    pub fn compile(
        text: &str,
        is_name: impl Fn(&str) -> bool,
        mut resolve: impl FnMut(&Reference) -> Result<DataType>,
    ) -> Result<Self> {
        let references = sql::references(text, &sql::parse(text, is_name)?);
        let (mut rewritten, mut copied, mut fields) = (String::new(), 0, Vec::new());
        for (number, reference) in references.iter().enumerate() {
            let (kind, stand_in) = (resolve(reference)?, format!("ndkeep_{number}_"));
            rewritten += &text[copied..reference.bytes.start];
            // Lance refuses to compare a bare column with 14.5 or '2026-07-01', and leaves an expression to DataFusion.
            rewritten += &if kind.is_integer() || kind.is_temporal() {
                format!(" coalesce({stand_in})")
            } else {
                format!(" {stand_in}")
            };
            copied = reference.bytes.end;
            fields.push(Field::new(stand_in, kind, true));
        }
        rewritten += &text[copied..];
        let inputs = Arc::new(Schema::new(fields));
        let plan = || {
            let (planner, types) = (Planner::new(inputs.clone()), DFSchema::try_from(inputs.clone())?);
            let parsed = planner.parse_filter(&rewritten)?.transform_up(|expr| match_float32(expr, &types))?.data;
            let condition = planner.create_physical_expr(&planner.optimize_expr(parsed)?)?;
            match condition.data_type(&inputs)? {
                DataType::Boolean | DataType::Null => Ok(condition),
                other => Err(lance::Error::invalid_input(format!("it gives {other}, not true or false"))),
            }
        };
        let condition = plan().map_err(|error| {
            let named = |message: String, (field, reference): (&Arc<Field>, &Reference)| message.replace(field.name(), &text[reference.bytes.clone()]);
            let message = inputs.fields().iter().zip(&references).fold(Error::from(error).message.replace(&rewritten, text), named);
            let list = regex::Regex::new(r"List\(Field \{ data_type: (\w+)(?:[^{}]|\{[^}]*\})*\}\)").expect("valid");
            Error::usage(list.replace_all(&message, "a list of $1").replace("Invalid user input: ", ""))
                .hint("compare numbers with numbers and text with 'text'; `values` is a list, so use values[1] or array_max(values)")
        })?;
        Ok(Self { condition, inputs })
    }

    /// Null counts as false.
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

/// Rounds a decimal that is compared with float32 values to float32, so that `= 55.1` finds what shows as 55.1.
fn match_float32(expr: Expr, types: &DFSchema) -> datafusion::common::Result<Transformed<Expr>> {
    let subject = |operand: &Expr| match operand.get_type(types) {
        Ok(DataType::List(item)) => *item.data_type() == DataType::Float32,
        kind => kind.is_ok_and(|kind| kind == DataType::Float32),
    };
    let compares_float32 = match &expr {
        Expr::BinaryExpr(binary) => {
            !binary.op.is_numerical_operators() && (subject(&binary.left) || subject(&binary.right))
        }
        Expr::Between(between) => subject(&between.expr),
        Expr::InList(list) => subject(&list.expr),
        Expr::ScalarFunction(call) => call.name() == "array_has" && call.args.first().is_some_and(subject),
        _ => false,
    };
    if !compares_float32 {
        return Ok(Transformed::no(expr));
    }
    expr.map_children(|operand| {
        Ok(match operand {
            Expr::Literal(ScalarValue::Float64(Some(value)), metadata) if (value as f32).is_finite() => {
                Transformed::yes(Expr::Literal(ScalarValue::Float32(Some(value as f32)), metadata))
            }
            other => Transformed::no(other),
        })
    })
}
