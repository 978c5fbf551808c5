//! A condition over arrays that the caller supplies.
//!
//! We resolve the dotted names ourselves, and hand DataFusion a stand-in for each.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::prelude::SessionConfig;
use datafusion::sql::sqlparser::ast::ExprWithAlias;

use super::dialect;
use super::literals::match_literals;
use super::sql::{self, Reference};
use crate::error::{Error, Result};

/// A condition that is ready to be evaluated.
pub struct Predicate {
    condition: Arc<dyn PhysicalExpr>,
    inputs: SchemaRef,
}

impl Predicate {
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
        let names: Vec<&String> = inputs.fields().iter().map(|field| field.name()).collect();
        let rewritten = sql::with_stand_ins(text, &references, &names);
        let condition = plan(&rewritten, &inputs).map_err(|error| {
            let mut message = error.message.replace(&rewritten, text);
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

fn plan(text: &str, inputs: &SchemaRef) -> Result<Arc<dyn PhysicalExpr>> {
    let mut parsed = sql::parse(text, |_| false)?;
    dialect::respell_condition(&mut parsed);
    let types = DFSchema::try_from(inputs.clone())?;
    let state = dialect::session(SessionConfig::new(), Arc::default()).state();
    let logical = state.create_logical_expr_from_sql_expr(ExprWithAlias { expr: parsed, alias: None }, &types)?;
    let logical = logical.transform_up(|expr| match_literals(expr, &types))?.data;
    let condition = dialect::compile(logical, inputs)?;
    match condition.data_type(inputs)? {
        DataType::Boolean | DataType::Null => Ok(condition),
        other => Err(Error::usage(format!("it gives {other}, not true or false"))),
    }
}

/// Shortens DataFusion's way of naming a list type.
fn planning_error(message: &str) -> Error {
    let list = regex::Regex::new(r"List\((?:non-null )?(\w+(?:\([^()]*\))?)[^()]*\)").expect("valid");
    Error::usage(list.replace_all(message, "a list of $1").replace("Invalid user input: ", "")).hint(
        "compare numbers with numbers and text with 'text'; `values` is a list, so use values[1] or array_max(values)",
    )
}
